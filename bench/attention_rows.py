"""The samples of attention, with their inputs and peers."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
import torch.nn.functional as F
from problem import Peer, Problem, in_triton, kernels_of, normal, widened
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention


def attend_by(backend: SDPBackend, **options: bool) -> Callable[..., Tensor]:
    def peer(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, **options)

    return peer


def exact_attention(q: Tensor, k: Tensor, v: Tensor, *others: Tensor, change: Peer) -> Tensor:
    """Of the first batch alone. `change` takes the scores, and the indices of heads, queries and keys."""
    q, k, v = (x[0].float() for x in (q, k, v))
    h, m, n = (torch.arange(size, device=q.device) for size in (*q.shape[:2], k.shape[1]))
    scores: Tensor = change(q @ k.mT / q.shape[-1] ** 0.5, h[:, None, None], m[:, None], n)
    return (scores.softmax(-1) @ v)[None]


def attention(b: int, h: int, s: int, d: int, mask: str) -> Problem:
    causal = mask == "causal"

    def change(scores: Tensor, h: Tensor, m: Tensor, n: Tensor) -> Tensor:
        return scores.where(n <= m, -torch.inf) if causal else scores

    inputs = [normal(b, h, s, d) for _ in range(3)]
    operations = 4 * b * h * s * s * d / (1 + causal)
    peers: dict[str, Peer] = {"cuDNN": attend_by(SDPBackend.CUDNN_ATTENTION, is_causal=causal)}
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


def sm_80_attention(b: int, h: int, s: int, d: int, mask: str) -> Problem:
    """The peer uses the same instructions."""
    peers = {"FlashAttention-2": attend_by(SDPBackend.FLASH_ATTENTION, is_causal=mask == "causal")}
    return replace(attention(b, h, s, d, mask), peers=peers, target="sm_80")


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
        return attend_by(SDPBackend.CUDNN_ATTENTION, enable_gqa=True)(q[:, :, None], *others[-2:])[:, :, 0]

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


def attention_backward(b: int, h: int, s: int, d: int, mask: str) -> Problem:
    """Operations are counted for five products, though the sample makes seven."""
    causal = mask == "causal"
    q, k, v, grad = (normal(b, h, s, d) for _ in range(4))
    o, lse = kernels_of("attention").attention(q, k, v, CAUSAL=causal, lse=True)
    leaves = [x.detach().requires_grad_() for x in (q, k, v)]
    recorded = attend_by(SDPBackend.CUDNN_ATTENTION, is_causal=causal)(*leaves)

    def peer(*inputs: Tensor) -> object:
        return torch.autograd.grad(recorded, leaves, inputs[-1], retain_graph=True)

    def exact(*inputs: Tensor) -> object:
        wide = [x.float().requires_grad_() for x in inputs[:3]]
        return torch.autograd.grad(F.scaled_dot_product_attention(*wide, is_causal=causal), wide, inputs[-1].float())

    inputs = [q, k, v, o, lse, grad]
    operations = 10 * b * h * s * s * d / (1 + causal)
    return Problem(
        "attention_backward", "attention_backward", inputs, {"cuDNN": peer}, operations, {"CAUSAL": causal}, exact=exact
    )


def latent_decode(b: int, h: int, keys: int) -> Problem:
    """Pages of 64 keys in shuffled order. The peer's keys are not paged."""
    latent, rotary, scale = 512, 64, 192**-0.5

    def peer(q: Tensor, *others: Tensor) -> Tensor:
        dense = others[-1]
        return (q @ dense.mT * scale).softmax(-1) @ dense[..., :latent]

    pages = torch.randperm(b * keys // 64, dtype=torch.int32).view(b, -1)
    cache = normal(pages.numel(), 64, latent + rotary)
    length = torch.full((b,), keys, dtype=torch.int32)
    inputs = [normal(b, h, latent + rotary) / 2, cache, pages, length, cache[pages].flatten(1, 2)]
    operations = 2 * b * h * keys * (2 * latent + rotary)
    return Problem(
        "attention_latent", "latent_decode", inputs, {"torch": peer}, operations, {"scale": scale}, True, peer_only=1
    )
