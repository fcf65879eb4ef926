"""The samples that memory bounds, with their inputs and peers."""

import functools

import torch
import torch.nn.functional as F
from problem import Peer, Problem, in_triton, normal
from torch import Tensor


def streaming(file: str, kernel: str, peer: Peer, *inputs: Tensor) -> Problem:
    return Problem(file, kernel, list(inputs), {"torch": peer}, fusable=True)


def add(n: int) -> Problem:
    return streaming("elementwise", "add", torch.add, *(normal(n, dtype=torch.float32) for _ in range(2)))


def swiglu(m: int, n: int) -> Problem:
    return streaming("elementwise", "swiglu", lambda gate, up: F.silu(gate) * up, normal(m, n), normal(m, n))


def transpose(m: int, n: int) -> Problem:
    return streaming("elementwise", "transpose", lambda x: x.T.contiguous(), normal(m, n))


def row_softmax(m: int, n: int) -> Problem:
    problem = streaming("rows", "row_softmax", lambda x: x.softmax(-1), normal(m, n))
    if n <= 65536:
        problem.peers["Triton"] = in_triton("softmax", warps=4 if n <= 4096 else 32)
    return problem


def rms_norm(m: int, n: int) -> Problem:
    return streaming("rows", "rms_norm", lambda x, w: F.rms_norm(x, (n,), w, 1e-6), normal(m, n), normal(n))


def layer_norm(m: int, n: int) -> Problem:
    inputs = normal(m, n), normal(n), normal(n)
    return streaming("rows", "layer_norm", lambda x, w, b: F.layer_norm(x, (n,), w, b), *inputs)


def cross_entropy(m: int, v: int) -> Problem:
    peer = functools.partial(F.cross_entropy, reduction="none")
    return streaming("rows", "cross_entropy", peer, normal(m, v), torch.randint(v, (m,)))


def column_sum(m: int, n: int) -> Problem:
    return streaming("rows", "column_sum", lambda x: x.sum(0, dtype=torch.float32), normal(m, n))


def row_cumsum(m: int, n: int) -> Problem:
    return streaming("rows", "row_cumsum", lambda x: x.cumsum(-1), normal(m, n, dtype=torch.float32))


def pack(m: int, n: int) -> Problem:
    def peer(x: Tensor) -> Tensor:
        padded = F.pad(x, (0, -n % 16, 0, -m % 32), value=42)
        return padded.view(-1, 32, padded.shape[1] // 16, 16).permute(2, 0, 3, 1).contiguous()

    return streaming("packed", "pack", peer, torch.randint(99, (m, n), dtype=torch.int32))


def unpack(m: int, n: int) -> Problem:
    def peer(x: Tensor) -> Tensor:
        return x.permute(1, 3, 0, 2).flatten(2).flatten(0, 1)[:m, :n].contiguous()

    x = torch.randint(99, (-(-n // 16), -(-m // 32), 16, 32), dtype=torch.int32)
    return Problem("packed", "unpack", [x], {"torch": peer}, 0, {"M": m, "N": n}, fusable=True)


def biased_relu(m: int, n: int) -> Problem:
    """The peer also works on the tiles where they lie, with broadcast indices."""
    i = torch.arange(m).view(-1, 16, 8).mT[:, None, :, None, :, None]
    j = torch.arange(n).view(-1, 4, 4).mT[None, :, None, :, None, :]

    def peer(x: Tensor, bias: Tensor) -> Tensor:
        return torch.where(j <= i, F.relu(x + bias[j]), 0)

    inputs = [normal(*shape, dtype=torch.float32) for shape in [(m // 128, n // 16, 8, 4, 16, 4), (n,)]]
    return Problem("packed", "biased_relu", inputs, {"torch": peer}, 0, {"M": m}, fusable=True)
