"""Contenders that reach a kernel through the C++ interface, or through a generated .cu that nvcc has compiled."""

import ctypes
import functools
import re
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from measure import Contender
from problem import Problem, path_of
from torch import Tensor

Launch = Callable[[Sequence[Tensor | float], int], None]  # takes every argument in order, and a stream


def defines_of(problem: Problem) -> dict[str, str]:
    return {name: str(value).lower() for name, value in problem.parameters.items()}


class Emitted:
    """The files of one instance of a kernel in a folder: made with no options, or with a --shape for each problem."""

    def __init__(self, problem: Problem, folder: Path, has_shapes: bool) -> None:
        self.options = [f"-D{name}={value}" for name, value in defines_of(problem).items()]
        self.options += [f"{name}=on" for name in problem.present]
        self.stem = folder / "".join([problem.kernel, *self.options, "-shapes" * has_shapes]).replace("=", "")
        self.file, self.kernel, self.has_shapes = path_of(problem.file), problem.kernel, has_shapes

    def arguments(self) -> list[tuple[str, str]]:
        """From the header: each one's shape if it is a tensor, and else its default."""
        return re.findall(r"///   \w+: \w+(?:\[(.*)\]|, usually (.*))", Path(f"{self.stem}.h").read_text())

    def shape_of(self, problem: Problem) -> str:
        shapes = [shape.split(", ") for shape, _ in self.arguments() if shape]
        sizes = {name: size for names, x in zip(shapes, problem.own_inputs) for name, size in zip(names, x.shape)}
        return ",".join(f"{name}={size}" for name, size in sizes.items() if name.isidentifier())

    def build(self, program: Path, problems: Sequence[Problem]) -> None:
        emit = [f"{program}", "emit", f"{self.file}", "-k", self.kernel, *self.options, "-o", f"{self.stem}.cu"]
        emit += ["--header", f"{self.stem}.h", "--flags", f"{self.stem}.flags"]
        subprocess.run(emit, check=True)
        if self.has_shapes:
            subprocess.run([*emit, *(f"--shape={self.shape_of(problem)}" for problem in problems)], check=True)
        nvcc = ["nvcc", "-shared", "-Xcompiler=-fPIC", "--options-file", f"{self.stem}.flags", f"{self.stem}.cu"]
        subprocess.run([*nvcc, "-o", f"{self.stem}.so"], check=True)

    def launcher(self) -> Launch:
        function = getattr(ctypes.CDLL(f"{self.stem}.so"), f"{self.kernel}_launch")
        function.restype = Status

        def passed(x: Tensor | float) -> object:
            if isinstance(x, float):
                return ctypes.c_float(x)
            return tensor_type(x.dim())(x.data_ptr(), tuple(x.shape), x.stride())

        def launch(arguments: Sequence[Tensor | float], stream: int) -> None:
            status = function(*map(passed, arguments), ctypes.c_void_p(stream))
            if status.code != 0:
                raise RuntimeError(status.message.decode())

        return launch


class Status(ctypes.Structure):
    _fields_ = (("code", ctypes.c_int), ("message", ctypes.c_char * 512))


@functools.cache
def tensor_type(rank: int) -> Any:
    fields = [("data", ctypes.c_void_p), ("sizes", ctypes.c_int64 * rank), ("strides", ctypes.c_int64 * rank)]
    return type(f"tilec_tensor{rank}", (ctypes.Structure,), {"_fields_": fields})


class Argument(ctypes.Structure):
    """As interface.cpp has it."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("element_bytes", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * 4),
        ("strides", ctypes.c_int64 * 4),
    )


def cpp_launcher(problem: Problem, program: Path) -> Launch:
    library = ctypes.CDLL(str(program.parent / "bench_interface.so"))
    library.open_kernel.restype, library.launch_kernel.restype = ctypes.c_void_p, ctypes.c_bool
    defines = [word.encode() for pair in defines_of(problem).items() for word in pair]
    words, count = (ctypes.c_char_p * len(defines))(*defines), ctypes.c_size_t(len(defines))
    function = ctypes.c_void_p(library.open_kernel(bytes(path_of(problem.file)), problem.kernel.encode(), words, count))
    if not function:
        raise RuntimeError("the C++ interface refused the kernel")

    def passed(x: Tensor | float) -> Argument:
        if isinstance(x, float):
            return Argument()
        return Argument(x.data_ptr(), x.element_size(), x.dim(), tuple(x.shape), x.stride())

    def launch(arguments: Sequence[Tensor | float], stream: int) -> None:
        array = (Argument * len(arguments))(*map(passed, arguments))
        if not library.launch_kernel(function, array, ctypes.c_size_t(len(array)), ctypes.c_void_p(stream)):
            raise RuntimeError("the C++ interface refused the launch")

    return launch


def other_interfaces(problem: Problem, result: Tensor, program: Path, folder: Path) -> dict[str, Contender]:
    """For a kernel whose scalars follow its tensors, and whose one output is like `result`."""
    plain, shaped = (Emitted(problem, folder, has_shapes) for has_shapes in (False, True))
    scalars = [float(default) for _, default in plain.arguments() if default]

    def call(launch: Launch, *inputs: Tensor, out: Tensor | None = None) -> Tensor:
        out = torch.empty_like(result) if out is None else out
        launch([*inputs, *scalars, out], torch.cuda.current_stream().cuda_stream)
        return out

    launchers = {"C++": cpp_launcher(problem, program), ".cu --shape": shaped.launcher(), ".cu": plain.launcher()}
    return {name: functools.partial(call, launch) for name, launch in launchers.items()}
