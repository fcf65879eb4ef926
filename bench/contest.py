"""Checks the contenders for one problem, and times them beside its peers.

A card under load lowers its clock, so the contenders take turns in shuffled order, each for a burst of 4 ms after a
rest. A figure is the median burst, and a ratio is the best peer's time over tilec's.
"""

import functools
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from measure import Contender, Result, as_graph, check, median_seconds, relative_error, spoil, tensors_of
from problem import Problem, Target, kernels_of
from score import Score
from torch import Tensor

REST_SECONDS = 0.025  # only the matrix units draw enough power to need it
MOST_ERROR = 1.5  # times the peer's


def peers_of(problem: Problem, compiles: bool) -> dict[str, Contender]:
    torch._dynamo.config.recompile_limit = 1000  # rows share functions, and past the limit those would run eagerly
    peers = dict(problem.peers)
    if compiles and problem.fusable:
        peers["torch.compile"] = torch.compile(next(iter(peers.values())), dynamic=False)
    return peers


def through_python(problem: Problem, schedule: Sequence[str] = (), target: str = "") -> Contender:
    """Like every contender, it takes tilec's own inputs and perhaps `out`."""
    if problem.program:
        return problem.program
    kernel = getattr(kernels_of(problem.file), problem.kernel).using(list(schedule), target=target or problem.target)
    return functools.partial(kernel, **problem.parameters)


@dataclass
class Outcome:
    problem: Problem
    peers: dict[str, float]  # seconds
    ours: dict[str, float]
    errors: dict[str, float]  # against a reference in f32 or better if there is one, and else against the first peer
    failures: dict[str, str]
    moved: int  # bytes that must move

    def figure(self, seconds: float) -> str:
        if self.problem.operations / seconds > 1e14:
            return f"{seconds * 1e6:.1f} us, {self.problem.operations / seconds / 1e12:.0f} TFLOP/s"
        return f"{seconds * 1e6:.1f} us" + (f", {self.moved / seconds / 1e12:.2f} TB/s" if self.moved else "")

    def is_inexact(self, name: str) -> bool:
        return bool(self.problem.exact) and self.errors[name] > MOST_ERROR * self.errors[next(iter(self.peers))]

    def score(self, row: str, name: str, target: Target) -> Score:
        if name in self.failures:
            return Score(row, 0, target.ratio or target.terabytes, figures=f"FAILED: {self.failures[name]}")
        seconds, (peer, theirs) = self.ours[name], min(self.peers.items(), key=lambda item: item[1])
        figures = f"{self.figure(seconds)}; {peer} {self.figure(theirs)}" + "; LESS EXACT" * self.is_inexact(name)
        if target.terabytes:
            return Score(row, self.moved / seconds / 1e12, target.terabytes, "TB/s", figures, theirs / seconds)
        return Score(row, theirs / seconds, target.ratio, figures=figures)


def hold(problem: Problem, peers: dict[str, Contender], contenders: dict[str, Contender], rounds: int) -> Outcome:
    first_peer = next(iter(peers))
    reference = (problem.reference or peers[first_peer])(*problem.inputs)
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        exact = problem.exact(*problem.inputs) if problem.exact else reference

    def verify(contender: Contender) -> tuple[float, int]:
        result = contender(*problem.own_inputs)
        if not problem.program:
            result = contender(*problem.own_inputs, out=spoil(result))
        check(result, reference)
        return relative_error(result, exact), sum(x.nbytes for x in (*problem.own_inputs, *tensors_of(result)))

    def on_own_inputs(contender: Contender, *inputs: Tensor) -> Result:
        return contender(*inputs[: len(problem.own_inputs)])

    with ThreadPoolExecutor(8) as pool:  # they compile side by side
        verdicts = {name: pool.submit(verify, contender) for name, contender in contenders.items()}
    failures = {name: str(verdict.exception()).strip() for name, verdict in verdicts.items() if verdict.exception()}
    right = {name: verdict.result() for name, verdict in verdicts.items() if name not in failures}
    errors = {first_peer: relative_error(reference, exact)} | {name: error for name, (error, _) in right.items()}
    moved = 0 if problem.program else max((size for _, size in right.values()), default=0)

    racing = peers | {name: functools.partial(on_own_inputs, contenders[name]) for name in right}
    inputs = problem.inputs
    if problem.program:
        for peer in peers.values():
            peer(*inputs)  # no compile may be captured
        racing, inputs = {name: as_graph(each, [inputs]) for name, each in racing.items()}, []
    seconds = median_seconds(racing, inputs, rounds, REST_SECONDS if problem.operations else 0)
    theirs, ours = ({name: seconds[name] for name in names} for names in (peers, right))
    return Outcome(problem, theirs, ours, errors, failures, moved)
