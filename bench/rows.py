"""The workloads, each a sample kernel with its inputs and its peers."""

import functools
import importlib
from dataclasses import replace
from typing import Any

import attention_rows
import decoder
import generations
import library
import models
import number_formats
import torch
import torch.nn.functional as F
import variations
from problem import Case, Group, Peer, Problem, Row, Target, normal, widened
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def in_triton(name: str, **options: object) -> Peer:
    """Triton is imported at the first call, so that the rows can be listed without it."""
    return lambda *inputs: getattr(importlib.import_module("triton_kernels"), name)(*inputs, **options)


def matmul(m: int, n: int, k: int, orientation: str) -> Problem:
    """The orientation has a letter for each operand: n for row-major, t for a transposed view."""
    a = normal(m, k) if orientation[0] == "n" else normal(k, m).T
    b = normal(k, n) if orientation[1] == "n" else normal(n, k).T
    return Problem("matmul", "matmul", [a, b], {"cuBLAS": torch.matmul}, 2 * m * n * k, exact=widened(torch.matmul))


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
    inputs = [
        normal(m, k),
        normal(experts, n, k),
        (filled / filled[-1] * m).round().int(),
    ]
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


def exact_attention(q: Tensor, k: Tensor, v: Tensor, *others: Tensor, change: Peer) -> Tensor:
    """Of the first batch alone. `change` takes the scores, and the indices of heads, queries and keys."""
    q, k, v = (x[0].float() for x in (q, k, v))
    h, m, n = (torch.arange(size, device=q.device) for size in (*q.shape[:2], k.shape[1]))
    scores: Tensor = change(q @ k.mT / q.shape[-1] ** 0.5, h[:, None, None], m[:, None], n)
    return (scores.softmax(-1) @ v)[None]


def attention(b: int, h: int, s: int, d: int, mask: str) -> Problem:
    causal = mask == "causal"

    def peer(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    def change(scores: Tensor, h: Tensor, m: Tensor, n: Tensor) -> Tensor:
        return scores.where(n <= m, -torch.inf) if causal else scores

    inputs = [normal(b, h, s, d) for _ in range(3)]
    operations = 4 * b * h * s * s * d / (1 + causal)
    peers: dict[str, Peer] = {"cuDNN": peer}
    if s % 128 == 0 and d in (64, 128):
        peers["Triton"] = in_triton("attention", causal=causal)
    return Problem(
        "attention",
        "attention",
        inputs,
        peers,
        operations,
        {"CAUSAL": causal, "D": d},
        exact=functools.partial(exact_attention, change=change),
    )


def masked_attention(b: int, h: int, s: int, d: int, kind: str) -> Problem:
    """Operations are counted for the pairs that the mask leaves."""
    window, cap = 1024, 50
    index, slope = torch.arange(s), 2 ** (-8 * torch.arange(1, h + 1) / h)
    starts = torch.tensor([0, 300, 1700, 1811, 3000]) * s // 4096
    first = starts[torch.bucketize(index, starts, right=True) - 1]
    masks: dict[str, Peer] = {
        "causal": lambda b, h, m, n: n <= m,
        "window": lambda b, h, m, n: (n <= m) & (m - n < window),
        "packed": lambda b, h, m, n: (n <= m) & (n >= first[m]),
    }
    changes: dict[str, Peer] = {
        "cap": lambda score, b, h, m, n: cap * torch.tanh(score / cap),
        "alibi": lambda score, b, h, m, n: score + slope[h] * (n - m),
    }
    named: dict[str, dict[str, Any]] = {
        "window": {"WINDOW": window},
        "cap": {"CAP": cap},
        "alibi": {"slope": slope},
        "packed": {"first": first.int().expand(b, s)},
    }
    visible = masks.get(kind, masks["causal"])

    def change(scores: Tensor, h: Tensor, m: Tensor, n: Tensor) -> Tensor:
        changed = changes[kind](scores, 0, h, m, n) if kind in changes else scores
        return changed.where(visible(0, h, m, n), -torch.inf)

    exact = functools.partial(exact_attention, change=change)
    blocks = create_block_mask(visible, None, None, s, s, index.device)
    peer = functools.partial(torch.compile(flex_attention), score_mod=changes.get(kind), block_mask=blocks)
    operations = 4 * b * h * d * int(visible(0, 0, index[:, None], index).sum())
    inputs = [normal(b, h, s, d) for _ in range(3)]
    return Problem(
        "masked_attention", "masked_attention", inputs, {"FlexAttention": peer}, operations, named[kind], exact=exact
    )


def paged_decode(b: int, keys: int) -> Problem:
    """Pages of 64 keys in shuffled order, for 32 query heads and 8 key heads. The peer's keys are not paged."""

    def peer(q: Tensor, *others: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return F.scaled_dot_product_attention(q[:, :, None], *others[-2:], enable_gqa=True)[:, :, 0]

    def exact(q: Tensor, *others: Tensor) -> Tensor:
        return exact_attention(q.view(b, 8, 4, 128), *others[-2:], change=lambda scores, *_: scores).flatten(1, 2)

    pages = torch.randperm(b * keys // 64, dtype=torch.int32).view(b, -1)
    paged = [normal(pages.numel(), 64, 8, 128) for _ in range(2)]
    dense = [x[pages].flatten(1, 2).transpose(1, 2).contiguous() for x in paged]
    inputs = [normal(b, 32, 128), *paged, pages, torch.full((b,), keys, dtype=torch.int32), *dense]
    return Problem("attention", "paged_decode", inputs, {"cuDNN": peer}, peer_only=2, exact=exact)


def linear_attention(b: int, s: int, d: int) -> Problem:
    """Operations are counted for chunks of 64, whatever the schedule."""
    chunk = 64

    def peer(*inputs: Tensor) -> Tensor:
        q, k, v = (x.view(b, s // chunk, chunk, d) for x in inputs)
        states = (k.mT @ v).float()
        earlier = (states.cumsum(1) - states).to(q.dtype)
        return ((q @ k.mT).tril() @ v + q @ earlier).view(b, s, d)

    inputs = [normal(b, s, d) for _ in range(3)]
    return Problem(
        "attention",
        "linear_attention",
        inputs,
        {"torch": peer},
        4 * b * s * d * (chunk + d),
        fusable=True,
        exact=widened(peer),
    )


def streaming(file: str, kernel: str, peer: Peer, *inputs: Tensor) -> Problem:
    return Problem(file, kernel, list(inputs), {"torch": peer}, fusable=True)


def add(n: int) -> Problem:
    return streaming(
        "elementwise",
        "add",
        torch.add,
        *(normal(n, dtype=torch.float32) for _ in range(2)),
    )


def swiglu(m: int, n: int) -> Problem:
    return streaming(
        "elementwise",
        "swiglu",
        lambda gate, up: F.silu(gate) * up,
        normal(m, n),
        normal(m, n),
    )


def transpose(m: int, n: int) -> Problem:
    return streaming("elementwise", "transpose", lambda x: x.T.contiguous(), normal(m, n))


def row_softmax(m: int, n: int) -> Problem:
    problem = streaming("rows", "row_softmax", lambda x: x.softmax(-1), normal(m, n))
    if n <= 65536:
        problem.peers["Triton"] = in_triton("softmax", warps=4 if n <= 4096 else 32)
    return problem


def rms_norm(m: int, n: int) -> Problem:
    return streaming(
        "rows",
        "rms_norm",
        lambda x, w: F.rms_norm(x, (n,), w, 1e-6),
        normal(m, n),
        normal(n),
    )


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


ORIENTATIONS = ("nn", "nt", "tn", "tt")
LONG, SHORT, NARROW = (4, 32, 4096, 128), (16, 32, 1024, 128), (4, 32, 4096, 64)

SECTIONS: dict[str, list[Group]] = {
    "products": [
        (matmul, Target(1), [(n, n, n, o) for n in (4096, 8192) for o in ORIENTATIONS]),
        (matmul, Target(1), [(4096, 14336, 4096, o) for o in ORIENTATIONS]),
        (matmul, Target(1), [(n, n, n, "nt") for n in (1024, 2048)]),
        (matmul, Target(1.05), [(8192, 8192, 512, "nt"), (3000, 5000, 1000, "nt")]),
        (matmul, Target(1.1), [(16, 4096, 14336, "nt"), (128, 4096, 4096, "nt")]),
        (matmul, Target(3), [(4095, 4097, 4099, "nt")]),
        (gated_mlp, Target(1.08), [(4096, 14336, 4096)]),
        (linear, Target(1.25), [(8192, 4096, 1024)]),
        (grouped_matmul, Target(1.05), [(8, 8192, 14336, 4096)]),
        (grouped_matmul, Target(1.1), [(128, 32768, 1536, 2048)]),
        (conv2d, Target(0.9), [(128, 56 >> i, 64 << i) for i in range(4)]),
        (widening_matmul, Target(1), [(8192, 8192, 8192)]),
        (fp8_matmul, Target(0.9), [(8192, 8192, 8192)]),
        (int4_matmul, Target(1.3), [(1, 14336, 4096)]),
        (int4_matmul, Target(4), [(16, 14336, 4096)]),
    ],
    "attention": [
        (attention, Target(1.05), [(*LONG, "plain"), (*SHORT, "plain")]),
        (attention, Target(1.1), [(*LONG, "causal"), (*SHORT, "causal")]),
        (attention, Target(1), [(*NARROW, "plain"), (*NARROW, "causal")]),
        (masked_attention, Target(1.5), [(*LONG, kind) for kind in ("window", "alibi", "packed")]),
        (masked_attention, Target(2), [(*LONG, "cap")]),
        (paged_decode, Target(1), [(1, 32768)]),
        (paged_decode, Target(0.95), [(32, 4096)]),
    ],
    "memory": [
        (add, Target(terabytes=2.9), [(8192 * 14336,)]),
        (swiglu, Target(terabytes=2.9), [(8192, 14336)]),
        (rms_norm, Target(terabytes=2.9), [(32768, 4096)]),
        (row_softmax, Target(terabytes=2.9), [(32768, 4096)]),
        (transpose, Target(terabytes=2.8), [(16384, 16384)]),
        (layer_norm, Target(terabytes=2.8), [(32768, 5120)]),
        (column_sum, Target(terabytes=2.8), [(32768, 4096)]),
        (row_cumsum, Target(terabytes=2.8), [(4096, 32768)]),
        (row_softmax, Target(terabytes=2.8), [(4096, 50257), (2048, 131072)]),
        (row_softmax, Target(2), [(8, 131072)]),
        (cross_entropy, Target(terabytes=2.9), [(4096, 128256)]),
        (pack, Target(terabytes=2.8), [(10000, 25000)]),
        (unpack, Target(terabytes=2.8), [(10000, 25000)]),
        (biased_relu, Target(terabytes=2.8), [(8192, 14336)]),
    ],
    "decoder": decoder.GROUPS,
    "formats": number_formats.GROUPS,
    "heads": [
        *generations.GROUPS,
        (linear_attention, Target(), [(128, 4096, 128)]),
        (attention, Target(), [(4, 32, 4096, d, mask) for d in (80, 96, 192, 256) for mask in ("plain", "causal")]),
        *attention_rows.GROUPS,
    ],
    "library": library.GROUPS,
    "variations": variations.GROUPS,
    "models": [(globals()[name], Target(0.9), cases) for name, cases in models.drawn_cases().items()],
}


def row_name(kernel: str, case: Case) -> str:
    sizes = "x".join(str(part) for part in case if isinstance(part, int))
    return "-".join([kernel, sizes, *(part for part in case if isinstance(part, str))])


ROWS = {
    row_name(make.__name__, case): Row(section, functools.partial(make, *case), target)
    for section, groups in SECTIONS.items()
    for make, target, cases in groups
    for case in cases
}
