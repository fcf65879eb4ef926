"""Times what a user waits for: translating, the first result, one more kernel, a warm cache, and a launch.

The GPU's rows run in fresh processes, beside Triton, with every cache empty. Their clock starts once the library is
imported and PyTorch has opened the GPU, and stops when the result is ready; it includes reading the source.
"""

import argparse
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from score import Score

SAMPLES = Path(__file__).resolve().parent.parent / "samples"
KERNELS = ["add", "softmax", "matmul", "attention"]
LIBRARIES = ["tilec", "triton"]

Call = Callable[[], Any]


def calls_of(library: str) -> dict[str, tuple[Call, Call]]:
    """For each kernel: one that prepares a call, and one that gives PyTorch's result."""
    import torch

    x, z, a, q = (
        torch.randn(shape, dtype=torch.bfloat16).cuda() for shape in [1024, 1024, (1024, 1024), (4, 16, 1024, 128)]
    )
    references: dict[str, Call] = {
        "add": lambda: x + x,
        "softmax": lambda: a.softmax(-1),
        "matmul": lambda: a @ a,
        "attention": lambda: torch.nn.functional.scaled_dot_product_attention(q, q, q, is_causal=True),
        "other": lambda: a.T,
    }
    inputs = {"add": (x, x), "softmax": (a,), "matmul": (a, a), "attention": (q, q, q), "other": (a,)}
    named: dict[str, dict[str, Any]] = {"add": {"out": z}}
    if library == "tilec":
        import tilec

        named["attention"] = {"CAUSAL": True}
        places = {"add": "elementwise.add", "softmax": "rows.row_softmax", "other": "elementwise.transpose"}

        def find(name: str) -> Any:
            file, kernel = places.get(name, f"{name}.{name}").split(".")
            return getattr(tilec.load(SAMPLES / f"{file}.tile"), kernel)
    else:
        import triton_kernels

        def find(name: str) -> Any:
            return getattr(triton_kernels, name)

    def prepare(name: str) -> Call:
        return functools.partial(find(name), *inputs[name], **named.get(name, {}))

    return {name: (functools.partial(prepare, name), references[name]) for name in inputs}


def in_this_process(library: str, names: list[str]) -> dict[str, dict[str, float]]:
    """Seconds to each kernel's first result, in turn, and then the host's seconds for each further launch."""
    import torch
    from measure import check

    calls, ready, first, launch = calls_of(library), {}, {}, {}
    torch.empty(64 << 20, dtype=torch.uint8, device="cuda")  # so that no output waits for PyTorch's pool to grow
    print(flush=True)  # set up; now wait for this process's turn
    input()
    for name in names:
        torch.cuda.synchronize()
        start = time.perf_counter()
        ready[name] = calls[name][0]()
        ready[name]()
        torch.cuda.synchronize()
        first[name] = time.perf_counter() - start
    for name in (name for name in names if name in KERNELS):
        call, batches = ready[name], []
        check(call(), calls[name][1]())
        for _ in range(25):
            torch.cuda.synchronize()
            start = time.perf_counter()
            for _ in range(200):  # too few to fill the driver's queue
                call()
            batches.append((time.perf_counter() - start) / 200)
        launch[name] = statistics.median(batches)
    return {"first": first, "launch": launch}


def start_process(library: str, names: list[str], cache: Path) -> subprocess.Popen[str]:
    """It sets itself up at once, beside the others, and measures when `finish` gives it the machine."""
    caches = {"TILEC_CACHE_DIR": str(cache), "TRITON_CACHE_DIR": str(cache), "CUDA_CACHE_DISABLE": "1"}
    environment = {key: value for key, value in os.environ.items() if key != "TILEC_CACHE_URL"} | caches
    command = [sys.executable, __file__, "--child", library, *names]
    return subprocess.Popen(command, env=environment, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def finish(process: subprocess.Popen[str]) -> Any:
    printed = process.communicate("\n")[0]
    if process.returncode != 0:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return json.loads(printed)


def versus(row: str, ours: float, theirs: float, unit: str, target: float = 0) -> Score:
    scale = {"ms": 1e3, "us": 1e6}[unit]
    return Score(row, theirs / ours, target, "x", f"{ours * scale:.1f} {unit}; Triton {theirs * scale:.1f} {unit}")


def gpu_scores(program: Path, folder: Path) -> Iterator[Score]:
    def start(library: str, cache: str, *names: str) -> subprocess.Popen[str]:
        return start_process(library, list(names), folder / f"{library}-{cache}")

    cold = {(library, name): start(library, name, name) for name in KERNELS for library in LIBRARIES}
    warm = {name: start("tilec", name, name) for name in KERNELS}
    later = {library: start(library, "all", "other", *KERNELS) for library in LIBRARIES}
    for process in *cold.values(), *warm.values(), *later.values():
        assert process.stdout
        process.stdout.readline()

    for name in KERNELS:
        ours, theirs = (finish(cold[library, name])["first"][name] for library in LIBRARIES)
        yield versus(f"first result, {name}", ours, theirs, "ms", 5)
    for name in KERNELS:
        seconds = finish(warm[name])["first"][name]
        yield Score(f"warm disk cache, {name}", seconds * 1e3, 2, "ms")
    ours, theirs = (finish(later[library]) for library in LIBRARIES)
    for name in KERNELS:
        yield versus(f"one more kernel, {name}", ours["first"][name], theirs["first"][name], "ms")
    ours_mean, theirs_mean = (statistics.geometric_mean(each["first"][k] for k in KERNELS) for each in (ours, theirs))
    yield versus("one more kernel, geometric mean", ours_mean, theirs_mean, "ms", 2)
    for name, target in ("add", 3), ("matmul", 5):  # the first is given its output, and the second allocates one
        yield versus(f"host time a launch, Python, {name}", ours["launch"][name], theirs["launch"][name], "us", target)
    for name in "add", "matmul", "attention":
        printed = subprocess.check_output([program.parent / "bench_launch", name], cwd=SAMPLES.parent, text=True)
        alone, same, moved = map(float, re.findall(r"(\S+) us", printed))
        figures = f"over cuLaunchKernel's {alone:.2f} us; {moved:+.2f} us on new addresses"
        yield Score(f"host time a launch, C++, {name}", same, 1, "us", figures)


def run_program(*command: str | Path) -> tuple[float, float, str]:
    """The median seconds and the peak megabytes of the whole process, and what it printed."""
    seconds, peak = [], 0
    for _ in range(5):
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            assert process.stdout
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss)
        if status != 0:
            raise RuntimeError(printed)
    return statistics.median(seconds), peak * 1024 / 1e6, printed


def emit_scores(program: Path, folder: Path) -> Iterator[Score]:
    seconds, peaks = {}, {}
    for file in sorted(SAMPLES.rglob("*.tile")):
        name = file.name
        seconds[name], peaks[name], _ = run_program(program, "emit", file, "--target", "sm_90", "-o", folder / "k.cu")
        variants = (folder / "k.cu").read_text().count("\n// ---- ")
        yield Score(f"emit {name}", seconds[name] * 1e3, 0, "ms", f"{peaks[name]:.0f} MB, {variants} variants")
    slowest, largest = max(seconds, key=seconds.__getitem__), max(peaks, key=peaks.__getitem__)
    cores = len(os.sched_getaffinity(0))
    yield Score("emit, slowest sample", seconds[slowest] * 1e3, 30, "ms", f"{slowest}, on {cores} cores")
    yield Score("emit, most memory", peaks[largest], 50, "MB", largest)
    subprocess.run(["strip", "-o", folder / "stripped", program], check=True)  # as it is packaged
    yield Score("size of the program", (folder / "stripped").stat().st_size / 1e6, 10, "MB")


def amd_scores(program: Path, folder: Path) -> Iterator[Score]:
    os.environ.update(TILEC_CACHE_SIZE="0", TILEC_CACHE_URL="")
    for target in "gfx942", "gfx1100":
        sample = SAMPLES / "packed.tile", "-k", "pack", "M=100", "N=250"
        seconds, _, printed = run_program(program, "compile", *sample, "--target", target, "-o", folder / "k.hsaco")
        spilled = sum(map(int, re.findall(r"(\d+) bytes spilled", printed)))
        yield Score(f"compile pack for {target}", seconds * 1e3, 300, "ms", f"{spilled} bytes spilled")


SECTIONS = {"emit": emit_scores, "gpu": gpu_scores, "amd": amd_scores}


def scores(section: str, program: Path) -> Iterator[Score]:
    with tempfile.TemporaryDirectory() as folder:
        yield from SECTIONS[section](program.resolve(), Path(folder))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help="gpu, emit or amd; by default, all")
    parser.add_argument("--program", type=Path, default=SAMPLES.parent / "build/bin/tilec", help="the tilec command")
    parser.add_argument("--json", action="store_true", help="print each figure as a line of JSON")
    parser.add_argument("--child", nargs="+", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(in_this_process(options.child[0], options.child[1:])), flush=True)
        return
    if unknown := set(options.sections) - SECTIONS.keys():
        parser.error(f"there is no section {min(unknown)}")
    for section in options.sections or SECTIONS:
        for score in scores(section, options.program):
            print(json.dumps(vars(score)) if options.json else score, flush=True)


if __name__ == "__main__":
    main()
