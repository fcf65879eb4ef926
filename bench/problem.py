"""What a row of the benchmarks is made of."""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tilec
import torch
from torch import Tensor

BENCH = Path(__file__).resolve().parent

Peer = Callable[..., Any]  # returns a tensor, or a tuple of them


def path_of(file: str) -> Path:
    """In bench/, or else in samples/."""
    own = BENCH / f"{file}.tile"
    return own if own.exists() else BENCH.parent / "samples" / own.name


@functools.cache
def kernels_of(file: str) -> tilec.Module:
    return tilec.load(path_of(file))


@dataclass
class Problem:
    file: str
    kernel: str
    inputs: list[Tensor]
    peers: dict[str, Peer]  # each takes the inputs; the first one's result is the reference
    operations: float = 0  # none: the row is rated by the bytes that must move
    parameters: dict[str, Any] = field(default_factory=dict)
    fusable: bool = False  # whether torch.compile may speed up the first peer
    peer_only: int = 0  # how many of the last inputs are others again, in the peer's own layout
    exact: Peer | None = None  # the result in f32 or better, for the errors of rows that multiply
    reference: Peer | None = None  # where no peer gives the kernel's result; it is not timed
    target: str = ""  # if not the card's own
    present: tuple[str, ...] = ()  # the optional tensors among the inputs
    program: Peer | None = None  # several launches in place of the kernel, which are timed as a graph, like its peers
    peers_search: bool = False  # whether they time their own choices at their first call, and so need the card alone

    @property
    def own_inputs(self) -> list[Tensor]:
        return self.inputs[: len(self.inputs) - self.peer_only]


def in_triton(name: str, **options: object) -> Peer:
    """Triton is imported at the first call, so that the rows can be listed without it."""
    return lambda *inputs: getattr(importlib.import_module("triton_kernels"), name)(*inputs, **options)


def widened(peer: Peer, dtype: torch.dtype = torch.float32) -> Peer:
    """The same function on wider copies of its floating-point inputs."""
    return lambda *inputs: peer(*(x.to(dtype) if x.is_floating_point() else x for x in inputs))


def normal(*shape: int, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    return torch.randn(shape, dtype=dtype if dtype.itemsize > 1 else torch.bfloat16).to(dtype)


@dataclass(frozen=True)
class Target:
    """A ratio to the best peer, or a bandwidth on a card that copies 3 TB/s, or neither."""

    ratio: float = 0
    terabytes: float = 0


@dataclass
class Row:
    section: str
    make: Callable[[], Problem]
    target: Target

    def problem(self, device: str = "cuda") -> Problem:
        torch.manual_seed(0)
        with torch.device(device):
            return self.make()


Case = tuple[int | str, ...]
Group = tuple[Callable[..., Problem], Target, list[Case]]
