from collections.abc import Sequence
from os import PathLike
from typing import Any

class Error(Exception):
    """A fault of the program or of its arguments."""

class Argument:
    @property
    def name(self) -> str: ...
    @property
    def is_tensor(self) -> bool: ...
    @property
    def is_output(self) -> bool: ...
    @property
    def is_inout(self) -> bool: ...
    @property
    def is_optional(self) -> bool: ...

class Kernel:
    def __call__(self, *inputs: Any, out: Any = None, stream: int | None = None, **named: Any) -> Any:
        """Runs the kernel and returns its outputs. Keywords name arguments or compile-time parameters."""
    def using(
        self, schedule: Sequence[str] = (), *, target: str = "", precise: bool = False, fma: bool = True
    ) -> Kernel:
        """The same kernel with other options. The schedule is a list of lines such as 'm.tile=128'."""
    @property
    def name(self) -> str: ...
    @property
    def arguments(self) -> list[Argument]:
        """Inputs, then outputs."""
    @property
    def parameters(self) -> list[str]:
        """The names of the compile-time parameters."""
    @property
    def schedules(self) -> list[str]:
        """The schedule of each variant compiled so far."""
    def _output_shapes(self, _gpu: int | None, *inputs: Any, **named: Any) -> list[tuple[list[Any], str]]: ...

class Module:
    def __getattr__(self, name: str) -> Kernel: ...

def load(path: str | PathLike[str], include: Sequence[str | PathLike[str]] = ()) -> Module:
    """The kernels of a .tile file, as attributes."""

def compile(source: str, include: Sequence[str | PathLike[str]] = ()) -> Module:
    """The kernels of some source text, as attributes."""
