"""Plain Triton versions of four samples, as peers."""

# mypy: allow-untyped-decorators

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor


@triton.jit
def add_kernel(x: tl.tensor, y: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)


@triton.jit
def softmax_kernel(x: tl.tensor, out: tl.tensor, n: tl.tensor, BLOCK: tl.constexpr) -> None:
    column = tl.arange(0, BLOCK)
    at = tl.program_id(0).to(tl.int64) * n + column
    v = tl.load(x + at, column < n, other=float("-inf")).to(tl.float32)
    e = tl.exp(v - tl.max(v))
    tl.store(out + at, e / tl.sum(e), column < n)


@triton.jit
def matmul_kernel(a: tl.tensor, b: tl.tensor, c: tl.tensor, M: tl.tensor, N: tl.tensor, K: tl.tensor) -> None:
    rows, columns = tl.cdiv(M, 128), tl.cdiv(N, 256)
    for tile in tl.range(tl.program_id(0), rows * columns, tl.num_programs(0), flatten=True):
        first = tile // (8 * columns) * 8
        band = min(rows - first, 8)
        m, n = (first + tile % band) * 128, tile % (8 * columns) // band * 256
        acc = tl.zeros((128, 256), tl.float32)
        for k in range(0, K, 64):
            acc = tl.dot(a.load([m, k]), b.load([k, n]), acc)
        c.store([m, n], acc.to(tl.bfloat16))


@triton.jit
def attention_kernel(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    o: tl.tensor,
    S: tl.tensor,
    scale: tl.tensor,
    D: tl.constexpr,
    CAUSAL: tl.constexpr,
) -> None:
    """S is a multiple of 128. If causal, it has a second part, on the diagonal, which alone is masked."""
    m, base = (tl.num_programs(0) - 1 - tl.program_id(0)) * 128, tl.program_id(1) * S
    rows = q.load([base + m, 0])
    acc, total = tl.zeros((128, D), tl.float32), tl.zeros((128,), tl.float32)
    top = tl.full((128,), float("-inf"), tl.float32)
    for part in tl.static_range(2 if CAUSAL else 1):
        for n in range(part * m, m + part * 128 if CAUSAL else S, 128):
            s = tl.dot(rows, k.load([base + n, 0]).T)
            if part == 1:
                s = tl.where(m + tl.arange(0, 128)[:, None] >= n + tl.arange(0, 128), s, float("-inf"))
            peak = tl.maximum(top, tl.max(s, 1) * scale)
            p, fade = tl.exp2(s * scale - peak[:, None]), tl.exp2(top - peak)
            total = total * fade + tl.sum(p, 1)
            acc = tl.dot(p.to(tl.bfloat16), v.load([base + n, 0]), acc * fade[:, None])
            top = peak
    o.store([base + m, 0], (acc / total[:, None]).to(tl.bfloat16))


def add(x: Tensor, y: Tensor, out: Tensor) -> Tensor:
    n = x.numel()
    add_kernel[((n + 1023) // 1024,)](x, y, out, n, 1024)
    return out


def softmax(x: Tensor, warps: int = 4) -> Tensor:
    out = torch.empty_like(x)
    softmax_kernel[(x.shape[0],)](x, out, x.shape[1], triton.next_power_of_2(x.shape[1]), num_warps=warps)
    return out


def matmul(a: Tensor, b: Tensor) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty((m, n))
    describe = TensorDescriptor.from_tensor
    grid = (min(132, -(-m // 128) * -(-n // 256)),)
    views = describe(a, [128, 64]), describe(b, [64, 256]), describe(c, [128, 256])
    matmul_kernel[grid](*views, m, n, k, num_warps=8, num_stages=3)
    return c


def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool = True) -> Tensor:
    b, h, s, d = q.shape
    o = torch.empty_like(q)
    views = [TensorDescriptor.from_tensor(x.view(-1, d), [128, d]) for x in (q, k, v, o)]
    attention_kernel[(s // 128, b * h)](*views, s, d**-0.5 * 1.44269504, d, causal, num_warps=8, num_stages=3)
    return o


def other(x: Tensor) -> Tensor:
    """A kernel that is none of the four, to pay what only a process's first one pays."""
    out = torch.empty_like(x)
    add_kernel[(1,)](x, x, out, 8, 32)
    return out
