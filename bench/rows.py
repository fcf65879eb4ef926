"""Every row of the benchmarks: its section, its sizes and its target."""

import functools

import decoder
import library
import models
import number_formats
import variations
from attention_rows import (
    attention,
    attention_backward,
    latent_decode,
    linear_attention,
    masked_attention,
    paged_decode,
    sm_80_attention,
)
from memory_rows import (
    add,
    biased_relu,
    column_sum,
    cross_entropy,
    layer_norm,
    pack,
    rms_norm,
    row_cumsum,
    row_softmax,
    swiglu,
    transpose,
    unpack,
)
from problem import Case, Group, Row, Target
from product_rows import (
    conv2d,
    fp8_matmul,
    gated_mlp,
    grouped_matmul,
    int4_matmul,
    linear,
    matmul,
    sm_80_matmul,
    widening_matmul,
)

ORIENTATIONS, MASKS = ("nn", "nt", "tn", "tt"), ("plain", "causal")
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
        (sm_80_matmul, Target(0.6), [(4096, 4096, 4096)]),
        (sm_80_attention, Target(1), [(*LONG, mask) for mask in MASKS]),
        (linear_attention, Target(), [(128, 4096, 128)]),
        (attention, Target(), [(4, 32, 4096, d, mask) for d in (80, 96, 192, 256) for mask in MASKS]),
        (attention_backward, Target(0.8), [(*sizes, mask) for sizes in (LONG, NARROW) for mask in MASKS]),
        (latent_decode, Target(), [(64, 128, 4096), (128, 16, 4096)]),
    ],
    "library": library.GROUPS,
    "variations": variations.GROUPS,
    "models": [(make, Target(0.9), cases) for make, cases in models.drawn_cases().items()],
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
