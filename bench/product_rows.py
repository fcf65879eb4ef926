"""The samples that are a matrix product or two, with their inputs and peers."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from problem import Problem, normal, widened
from torch import Tensor


def matmul(m: int, n: int, k: int, orientation: str) -> Problem:
    """The orientation has a letter for each operand: n for row-major, t for a transposed view."""
    a = normal(m, k) if orientation[0] == "n" else normal(k, m).T
    b = normal(k, n) if orientation[1] == "n" else normal(n, k).T
    return Problem("matmul", "matmul", [a, b], {"cuBLAS": torch.matmul}, 2 * m * n * k, exact=widened(torch.matmul))


def sm_80_matmul(m: int, n: int, k: int) -> Problem:
    return replace(matmul(m, n, k, "nn"), target="sm_80")


def gated_mlp(m: int, n: int, k: int) -> Problem:
    def peer(x: Tensor, gate: Tensor, up: Tensor) -> Tensor:
        return F.silu(F.linear(x, gate)) * F.linear(x, up)

    inputs = [normal(m, k), normal(n, k), normal(n, k)]
    return Problem("matmul", "gated_mlp", inputs, {"torch": peer}, 4 * m * n * k, fusable=True, exact=widened(peer))


def linear(m: int, n: int, k: int) -> Problem:
    def peer(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return F.gelu(F.linear(x, w, bias))

    inputs = [normal(m, k), normal(n, k), normal(n)]
    problem = Problem("matmul", "linear", inputs, {"torch": peer}, 2 * m * n * k, fusable=True, exact=widened(peer))
    return replace(problem, present=("bias",))


def grouped_matmul(experts: int, m: int, n: int, k: int) -> Problem:
    def peer(x: Tensor, w: Tensor, at: Tensor) -> Tensor:
        return torch._grouped_mm(x, w.mT, at[1:])

    def exact(x: Tensor, w: Tensor, at: Tensor) -> Tensor:
        return torch.cat([F.linear(rows.float(), w[e].float()) for e, rows in enumerate(x.split(at.diff().tolist()))])

    filled = F.pad((torch.rand(experts) + 0.1).cumsum(0), (1, 0))
    inputs = [normal(m, k), normal(experts, n, k), (filled / filled[-1] * m).round().int()]
    return Problem("matmul", "grouped_matmul", inputs, {"torch": peer}, 2 * m * n * k, exact=exact)


def fp8_matmul(m: int, n: int, k: int) -> Problem:
    """The peer has one scale a tensor, so every block's scale is 1."""
    one = torch.ones(())

    def peer(x: Tensor, x_scale: Tensor, w: Tensor, w_scale: Tensor) -> Tensor:
        return torch._scaled_mm(x, w.T, one, one, out_dtype=torch.bfloat16)

    x, w = (normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    inputs = [x, torch.ones(m, k // 128), w, torch.ones(n // 128, k // 128)]
    exact = widened(lambda x, x_scale, w, w_scale: F.linear(x, w))
    return Problem("quantized", "fp8_matmul", inputs, {"cuBLAS": peer}, 2 * m * n * k, exact=exact)


def widening_matmul(m: int, n: int, k: int) -> Problem:
    one = torch.ones(())

    def peer(a: Tensor, b: Tensor) -> Tensor:
        return torch._scaled_mm(a, b, one, one, out_dtype=torch.bfloat16)

    a, b = (normal(rows, k, dtype=torch.float8_e4m3fn) for rows in (m, n))
    return Problem(
        "variations", "widening_matmul", [a, b.T], {"cuBLAS": peer}, 2 * m * n * k, exact=widened(torch.matmul)
    )


def int4_matmul(m: int, n: int, k: int) -> Problem:
    """PyTorch has the first of two weights in a byte's high half, and an offset beside each scale."""

    def peer(x: Tensor, w: Tensor, scale: Tensor, packed: Tensor, pairs: Tensor) -> Tensor:
        return torch._weight_int4pack_mm(x, packed, 128, pairs)

    def exact(x: Tensor, w: Tensor, scale: Tensor, *others: Tensor) -> Tensor:
        weights = torch.stack([w & 15, w >> 4], -1).view(n, -1, 128).float() - 8
        return F.linear(x.float(), (weights * scale[..., None]).flatten(1))

    w, scale = torch.randint(256, (n, k // 2), dtype=torch.uint8), normal(n, k // 128)
    packed = torch._convert_weight_to_int4pack(w << 4 | w >> 4, 8)
    inputs = [normal(m, k), w, scale, packed, torch.stack([scale.T, torch.zeros_like(scale.T)], -1).contiguous()]
    return Problem("quantized", "int4_matmul", inputs, {"torch": peer}, peer_only=2, exact=exact)


def conv2d(batch: int, side: int, channels: int) -> Problem:
    def peer(x: Tensor, w: Tensor) -> Tensor:
        return F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)

    torch.backends.cudnn.benchmark = True
    x, w = normal(batch, side, side, channels), normal(channels, 3, 3, channels)
    operations = 2 * x.numel() * 9 * channels
    return Problem("conv", "conv2d", [x, w], {"cuDNN": peer}, operations, exact=widened(peer), peers_search=True)
