"""Times the samples beside their peers on a GPU, after checking their results.

A card under load lowers its clock, so the contenders take turns in shuffled order, each for a burst of 4 ms after a
rest. A figure is the median burst, and a ratio is the best peer's time over tilec's.
"""

import argparse
import functools
import math
import multiprocessing
import random
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.connection import Connection

import tilec
import torch
from rows import ROWS, SAMPLES, Problem
from torch import Tensor

BURST_SECONDS = 0.004
REST_SECONDS = 0.025
SHORT_SECONDS = 100e-6  # below this, Python's own time and the L2 cache would show
CACHE_FLUSHING_BYTES = 256 << 20

Contender = Callable[..., Tensor]


def check(result: Tensor, reference: Tensor) -> float:
    """Returns the relative error. The bounds allow for both sides' roundings to bf16, and no wrong element."""
    if result.shape != reference.shape:
        raise ValueError(
            f"the result is {list(result.shape)}, not {list(reference.shape)}"
        )
    if not result.is_floating_point():
        if not torch.equal(result, reference):
            raise ValueError(f"{(result != reference).sum().item()} elements are wrong")
        return 0
    expected = reference.float()
    error = result.float() - expected
    overall = float(error.norm() / expected.norm())
    worst = float(error.abs().max() / expected.abs().max())
    if not (overall < 1e-2 and worst < 2e-2):
        raise ValueError(
            f"wrong result: relative error {overall:.1e}, worst {worst:.1e}"
        )
    return overall


def seconds_per_call(call: Callable[[], object], count: int) -> float:
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    call()  # keeps the card busy while the first timed call is queued
    start.record()
    for _ in range(count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3 / count


def as_graph(contender: Contender, copies: list[list[Tensor]]) -> Callable[[], object]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for inputs in copies:
            contender(*inputs)
    replay: Callable[[], object] = graph.replay
    return replay


def median_seconds(
    contenders: dict[str, Contender], inputs: list[Tensor], rounds: int
) -> dict[str, float]:
    calls: dict[str, Callable[[], object]] = {
        name: functools.partial(contender, *inputs)
        for name, contender in contenders.items()
    }
    launches = 1
    if min(seconds_per_call(call, 3) for call in calls.values()) < SHORT_SECONDS:
        launches = min(
            64, max(4, CACHE_FLUSHING_BYTES // sum(x.nbytes for x in inputs))
        )
        copies = [[x.clone() for x in inputs] for _ in range(launches)]
        calls = {
            name: as_graph(contender, copies) for name, contender in contenders.items()
        }
    times = {name: [seconds_per_call(call, 1)] for name, call in calls.items()}
    # One that is far behind keeps its first time.
    racing = [name for name in calls if times[name][0] < 10 * BURST_SECONDS]
    for _ in range(rounds):
        for name in random.sample(racing, len(racing)):
            time.sleep(REST_SECONDS)
            times[name].append(
                seconds_per_call(
                    calls[name], math.ceil(BURST_SECONDS / times[name][-1])
                )
            )
    return {
        name: statistics.median(samples[1:] or samples) / launches
        for name, samples in times.items()
    }


def settings(*groups: str) -> list[str]:
    return [
        line.strip() for group in groups for line in group.split(";") if line.strip()
    ]


def compare(problem: Problem, options: argparse.Namespace) -> bool:
    """Prints a line for each contender, and returns whether all of tilec's were right."""
    peers = dict(problem.peers)
    first_peer = next(iter(peers.values()))
    if options.compile and problem.fusable:
        torch.compiler.reset()
        peers["torch.compile"] = torch.compile(first_peer, dynamic=False)
    reference = first_peer(*problem.inputs)

    sample = getattr(tilec.load(SAMPLES / f"{problem.file}.tile"), problem.kernel)
    kernels = {
        f"tilec {schedule}".strip(): sample.using(
            settings(*options.set, schedule), target=options.target
        )
        for schedule in options.schedule or [""]
    }
    contenders: dict[str, Contender] = {
        name: functools.partial(kernel, **problem.parameters)
        for name, kernel in kernels.items()
    }

    def verify(contender: Contender) -> tuple[float, int]:
        result = contender(*problem.inputs)
        result.fill_(math.nan if result.is_floating_point() else -1)
        return check(contender(*problem.inputs, out=result), reference), result.nbytes

    with ThreadPoolExecutor(8) as pool:  # the schedules compile side by side
        verdicts = {
            name: pool.submit(verify, contender)
            for name, contender in contenders.items()
        }
    for name, verdict in verdicts.items():
        if failure := verdict.exception():
            print(f"  FAILED {name}: {str(failure).strip()}")
            del contenders[name]
    if not contenders:
        return False

    seconds = median_seconds(peers | contenders, problem.inputs, options.rounds)
    moved = (
        sum(x.nbytes for x in problem.inputs)
        + verdicts[next(iter(contenders))].result()[1]
    )
    best_peer = min(seconds[name] for name in peers)
    for name, taken in seconds.items():
        rate = (
            f"{problem.operations / taken / 1e12:7.1f} TFLOP/s"
            if problem.operations
            else ""
        )
        line = f"  {taken * 1e6:9.1f} us {rate or f'{moved / taken / 1e12:5.2f} TB/s'} {best_peer / taken:6.3f}x  {name}"
        print(
            f"{line}  (error {verdicts[name].result()[0]:.1e})"
            if name in contenders
            else line
        )
        if options.verbose and name in contenders:
            print(
                *(
                    f"      {' '.join(chosen.split())}"
                    for chosen in kernels[name].schedules
                ),
                sep="\n",
            )
    return len(contenders) == len(kernels)


def work(names: Sequence[str], options: argparse.Namespace, parent: Connection) -> None:
    """Reports on each row in turn, and stops after a failure, which may have left the GPU unusable."""
    for name in names:
        print(name, flush=True)
        try:
            torch.manual_seed(0)
            with torch.device("cuda"):
                problem = ROWS[name]()
            passed = compare(problem, options)
        except Exception as failure:  # noqa: BLE001
            print(f"  FAILED: {type(failure).__name__}: {failure}")
            passed = False
        sys.stdout.flush()
        parent.send(passed)
        if not passed:
            return


def run_rows(names: list[str], options: argparse.Namespace) -> list[str]:
    """Returns the rows that failed. They run in a child process, so that a crash or a hang costs only one."""
    context = multiprocessing.get_context("fork")
    pending, failed = list(names), []
    while pending:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(list(pending), options, writer))
        child.start()
        writer.close()
        passed = True
        while pending and passed:
            try:
                if not reader.poll(options.timeout):
                    raise TimeoutError
                passed = reader.recv()
            except (EOFError, TimeoutError) as failure:
                print(
                    "  FAILED:",
                    "crashed" if isinstance(failure, EOFError) else "timed out",
                    flush=True,
                )
                passed = False
            name = pending.pop(0)
            if not passed:
                failed.append(name)
        child.kill()
        child.join()
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="REGEX",
        help="run the rows that match any; by default, all",
    )
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        metavar="KNOB=VALUE",
        help="a line of every schedule",
    )
    parser.add_argument(
        "--schedule",
        action="append",
        metavar="'KNOB=VALUE; ...'",
        help="one contender; may be empty",
    )
    parser.add_argument(
        "--target", default="", help="such as sm_80; by default, the card's own"
    )
    parser.add_argument(
        "--compile",
        action="store_true",
        help="add torch.compile as a peer, which takes some seconds",
    )
    parser.add_argument(
        "--rounds", type=int, default=15, help="bursts for each contender"
    )
    parser.add_argument(
        "--timeout", type=float, default=60, metavar="SECONDS", help="for each row"
    )
    parser.add_argument(
        "-v", "--verbose", action="store_true", help="print the schedules chosen"
    )
    options = parser.parse_args()

    names = [
        name
        for name in ROWS
        if any(re.search(pattern, name) for pattern in options.rows or [""])
    ]
    if not names:
        parser.error("no row matches; --list names them")
    if options.list:
        print(*names, sep="\n")
        return 0
    failed = run_rows(names, options)
    if failed:
        print("Failed:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
