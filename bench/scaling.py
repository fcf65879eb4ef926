"""How tilec's time and memory grow with a program's size, and how soon it refuses one that is past a limit.

python3 bench/scaling.py [PROGRAM]    # by default, build/bin/tilec
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path


def each(pattern: str, count: int) -> str:
    """The pattern so many times, with its `#` numbered from 1 and its `$` from 0."""
    return "\n".join(pattern.replace("#", str(i + 1)).replace("$", str(i)) for i in range(count))


def kernel(statements: str, items: str = "", head: str = "m in tiles(M), n in tiles(N) {") -> str:
    body = f"parallel {head} var v = x[m, n];\n{statements}\ny[m, n] = v; }}"
    return f"{items}\nkernel k(x: f32[M, N]) -> (y: f32[M, N]) {{ {body} }}"


def calls(body: str, depth: int) -> str:
    return kernel(f"v = g{depth}(v);", "fn g0(v) { return v; }" + each(f"fn g#(v) {{ return {body}; }}", depth))


GROWING: dict[str, Callable[[int], str]] = {
    "values": lambda n: kernel("let v0 = v;" + each("let v# = v$ * v$ + 1;", n) + f"v = v{n};"),
    "library calls": lambda n: kernel(each("v = sigmoid(v);", n)),
    "loads": lambda n: kernel(each("v += x[m, n + #];", n)),
    "stores": lambda n: kernel(each("y[m, n] += #;", n)),
    "branches": lambda n: kernel(each("if M > # { v *= v; }", n)),
    "loops": lambda n: kernel(each("for i in M { v *= v; }", n)),
    "reductions": lambda n: kernel(each("v = sum[j in N](x[m, j] - max[n](v));", n), head="m in M, n in tiles(N, 8) {"),
    "blocks": lambda n: f"kernel k(inout y: f32[N]) {{ {each('parallel n in tiles(N) { y[n] += 1; }', n)} }}",
    "kernels": lambda n: each("kernel k#() -> (y: f32[]) { parallel { y[] = 1; } }", n),
    "schedules": lambda n: kernel("", each("schedule k when M == # { warps = 4; }", n)),
}
EXCESSIVE = {
    "bytes": " " * 2**21,
    "tokens": ";" * 2**20,
    "nesting": kernel("v = " + "(" * 100_000),
    "operators": kernel("v = v" + " + v" * 90_000 + ";"),
    "inlined size": calls("g$(v) + g$(v)", 40),
    "inlined depth": calls("g$(v)", 5000),
    "endless constant": "fn f() { while true { } return 1; } kernel k<A = f()>() { }",
}


def cost(source: str, options: list[str], status: int) -> str:
    """The processor time and the peak memory of `tilec check`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.tile")
        path.write_text(source)
        program = sys.argv[1] if len(sys.argv) > 1 else "build/bin/tilec"
        process = subprocess.Popen([program, "check", path, *options], stderr=subprocess.DEVNULL)
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status:
        sys.exit(f"tilec did not exit with {status} on:\n{source[:300]}")
    return f"{usage.ru_utime + usage.ru_stime:8.2f} s {usage.ru_maxrss // 1024:5} MB"


if __name__ == "__main__":
    print(f"{'':18}{'check, 500':>19}{'check, 5,000':>19}{'translate, 300':>19}{'translate, 3,000':>19}")
    for name, make in GROWING.items():
        checking = [cost(make(count), [], 0) for count in (500, 5000)]
        translating = [cost(make(count), ["--target", "sm_90"], 0) for count in (300, 3000)]
        print(f"{name:18}" + "".join(checking + translating), flush=True)
    print("\nRefusals")
    for name, source in EXCESSIVE.items():
        print(f"{name:18}{cost(source, [], 1)}", flush=True)
