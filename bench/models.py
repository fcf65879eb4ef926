"""Shapes that nobody tuned for: the layers of public models, at token counts drawn at random."""

import math
import os
import random
from collections.abc import Callable
from dataclasses import dataclass

from attention_rows import attention
from memory_rows import cross_entropy, layer_norm, rms_norm, swiglu
from problem import Case, Problem
from product_rows import gated_mlp, linear, matmul

SEED = int(os.environ.get("TILEC_BENCH_SEED", "2027"))
DRAWS = 3  # for each kind of layer


@dataclass(frozen=True)
class Model:
    width: int
    hidden: int
    heads: int
    vocabulary: int


MODELS = {
    "GPT-2": Model(768, 3072, 12, 50257),
    "GPT-2 XL": Model(1600, 6400, 25, 50257),
    "Llama 3 8B": Model(4096, 14336, 32, 128256),
    "Llama 3 70B": Model(8192, 28672, 64, 128256),
    "Qwen2.5 1.5B": Model(1536, 8960, 12, 151936),
    "Qwen2.5 7B": Model(3584, 18944, 28, 152064),
    "DeepSeek-V3, one expert": Model(7168, 2048, 56, 129280),
}


def drawn_cases() -> dict[Callable[..., Problem], list[Case]]:
    draw = random.Random(SEED)

    def tokens(least: int = 1, most: int = 16384) -> int:
        return round(math.exp(draw.uniform(math.log(least), math.log(most))))

    def models(count: int) -> list[Model]:
        return draw.choices(list(MODELS.values()), k=count)

    products: list[Case] = [(tokens(), m.width, m.width, "nt") for m in models(2 * DRAWS)]
    products += [(tokens(), m.width, m.hidden, "nt") for m in models(2 * DRAWS)]
    products += [(tokens(most=2048), m.vocabulary, m.width, "nt") for m in models(DRAWS)]
    cases: dict[Callable[..., Problem], list[Case]] = {
        matmul: products,
        gated_mlp: [(tokens(), m.hidden, m.width) for m in models(DRAWS)],
        linear: [(tokens(), m.hidden, m.width) for m in models(DRAWS)],
        attention: [(1, m.heads, tokens(16), m.width // m.heads, "causal") for m in models(2 * DRAWS)],
        rms_norm: [(tokens(), m.width) for m in models(DRAWS)],
        layer_norm: [(tokens(), m.width) for m in models(DRAWS)],
        swiglu: [(tokens(), m.hidden) for m in models(DRAWS)],
        cross_entropy: [(tokens(most=4096), m.vocabulary) for m in models(DRAWS)],
    }
    # A draw seldom meets either end of the range.
    products += [(count, m.hidden, m.width, "nt") for count in (1, 16384) for m in models(1)]
    return cases
