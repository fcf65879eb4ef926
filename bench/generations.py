"""Code for an earlier generation, beside a peer that uses the same instructions if there is one."""

import torch
import torch.nn.functional as F
from problem import Group, Problem, Target, normal
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel


def sm_80_matmul(m: int, n: int, k: int) -> Problem:
    inputs = [normal(m, k), normal(k, n)]
    return Problem("matmul", "matmul", inputs, {"cuBLAS": torch.matmul}, 2 * m * n * k, target="sm_80")


def sm_80_attention(b: int, h: int, s: int, d: int, mask: str) -> Problem:
    causal = mask == "causal"

    def peer(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return F.scaled_dot_product_attention(q, k, v, is_causal=causal)

    inputs = [normal(b, h, s, d) for _ in range(3)]
    operations = 4 * b * h * s * s * d / (1 + causal)
    peers = {"FlashAttention-2": peer}
    return Problem("attention", "attention", inputs, peers, operations, {"CAUSAL": causal}, target="sm_80")


GROUPS: list[Group] = [
    (sm_80_matmul, Target(0.6), [(4096, 4096, 4096)]),
    (sm_80_attention, Target(1), [(4, 32, 4096, 128, mask) for mask in ("plain", "causal")]),
]
