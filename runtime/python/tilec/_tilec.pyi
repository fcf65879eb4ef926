from collections.abc import Sequence
from os import PathLike
from typing import Any

class Error(Exception): ...

class Kernel:
    def __call__(self, *inputs: Any, out: Any = None, stream: int | None = None, **named: Any) -> Any: ...
    def using(
        self,
        schedule: Sequence[str] = (),
        *,
        target: str = "",
        precise: bool = False,
        fma: bool = True,
    ) -> Kernel: ...
    @property
    def schedules(self) -> list[str]: ...

class Module:
    def __getattr__(self, name: str) -> Kernel: ...

def load(path: str | PathLike[str], include: Sequence[str | PathLike[str]] = ()) -> Module: ...
def compile(source: str, include: Sequence[str | PathLike[str]] = ()) -> Module: ...
