"""Measures the tuner, and how near the untuned schedules come to what it finds.

Every ratio comes from timing the schedules again, in turns, once their searches are over.
"""

import argparse
import functools
import itertools
import math
import multiprocessing
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any

import attention_rows
import library
import memory_rows
import number_formats
import product_rows
import tilec
import torch
from problem import Problem, kernels_of
from score import Score

Schedule = list[str]
Draw = Callable[[random.Random], Any]
Case = tuple[Callable[..., Problem], tuple[Any, ...]]

UNLIMITED_SECONDS = 3600
UNFITTED_SEED = 914207  # no shape that it draws was timed to fit the cost model


def size(least: int, most: int, step: int = 1) -> Draw:
    return lambda draw: step * max(1, round(math.exp(draw.uniform(math.log(least), math.log(most))) / step))


def one_of(*values: object) -> Draw:
    return lambda draw: draw.choice(values)


TOKENS, WIDTH, ROWS, ROW = size(16, 8192), size(768, 8192, 128), size(256, 16384), size(256, 16384, 8)
HEADS = (size(1, 4), size(8, 32, 4), size(512, 4096, 64))

# By the file of samples that they are in.
FAMILIES: dict[str, dict[Callable[..., Problem], tuple[Draw, ...]]] = {
    "matmul": {
        product_rows.matmul: (TOKENS, size(512, 8192, 8), size(512, 8192, 8), one_of("nn", "nt")),
        product_rows.linear: (TOKENS, WIDTH, WIDTH),
        product_rows.gated_mlp: (TOKENS, WIDTH, WIDTH),
        product_rows.grouped_matmul: (size(4, 32), size(1024, 8192), size(768, 4096, 128), size(768, 4096, 128)),
        number_formats.batched_matmul: (size(4, 64), size(128, 1024, 8), size(128, 1024, 8), size(64, 1024, 8)),
    },
    "quantized": {
        product_rows.fp8_matmul: (size(64, 8192, 16), WIDTH, WIDTH),
        product_rows.int4_matmul: (size(1, 64), size(2048, 14336, 128), size(2048, 8192, 128)),
        library.quantize: (ROWS, WIDTH, one_of("activations")),
    },
    "conv": {product_rows.conv2d: (size(8, 128), size(7, 56), size(64, 512, 64))},
    "attention": {
        attention_rows.attention: (*HEADS, one_of(64, 128), one_of("plain", "causal")),
        attention_rows.paged_decode: (size(1, 32), size(1024, 16384, 64)),
        attention_rows.linear_attention: (size(16, 128), size(512, 4096, 64), one_of(64, 128)),
    },
    "masked_attention": {attention_rows.masked_attention: (*HEADS, one_of(64, 128), one_of("window", "alibi", "cap"))},
    "elementwise": {
        memory_rows.add: (size(1 << 20, 1 << 26),),
        memory_rows.swiglu: (ROWS, ROW),
        memory_rows.transpose: (ROWS, ROW),
    },
    "rows": {
        memory_rows.row_softmax: (size(32, 4096), size(512, 65536)),
        memory_rows.rms_norm: (ROWS, WIDTH),
        memory_rows.layer_norm: (ROWS, WIDTH),
        memory_rows.cross_entropy: (size(32, 2048), size(16384, 131072)),
        memory_rows.column_sum: (ROWS, ROW),
        memory_rows.row_cumsum: (size(256, 4096), ROW),
    },
    "packed": {
        memory_rows.pack: (ROWS, ROW),
        memory_rows.unpack: (ROWS, ROW),
        memory_rows.biased_relu: (size(256, 16384, 128), size(256, 16384, 16)),
    },
    "training": {library.layer_norm_backward: (ROWS, WIDTH), library.dropout: (size(1 << 20, 1 << 26),)},
    "routing": {
        library.top_k_routing: (ROWS, one_of(32, 64, 128, 256), one_of(2, 4, 8)),
        library.combine_tokens: (size(256, 4096), WIDTH, one_of(2, 4, 8)),
    },
    "scan": {library.selective_scan: (size(1, 8), size(256, 2048), size(1024, 4096, 128))},
}

SEARCHED: list[Case] = [
    (product_rows.matmul, (1536, 2560, 3072, "nt")),
    (product_rows.matmul, (200, 6144, 4096, "nt")),
    (product_rows.matmul, (5000, 3000, 1024, "nt")),
    (product_rows.gated_mlp, (700, 4864, 1536)),
    (attention_rows.attention, (2, 16, 2048, 64, "causal")),
]


def draw_cases(count: int, seed: int) -> list[Case]:
    """One kernel of each family, and then any of the kernels."""
    draw = random.Random(seed)
    everything = [entry for family in FAMILIES.values() for entry in family.items()]
    chosen = [draw.choice(list(family.items())) for family in FAMILIES.values()]
    chosen += draw.choices(everything, k=max(0, count - len(chosen)))
    return [(make, tuple(each(draw) for each in sizes)) for make, sizes in chosen[:count]]


class Subject:
    def __init__(self, case: Case) -> None:
        make, sizes = case
        self.name = f"{make.__name__} {'x'.join(map(str, sizes))}"
        with torch.device("cuda"):
            self.problem = make(*sizes)

    def tune(self, seconds: float = UNLIMITED_SECONDS, **options: Any) -> tilec.Tuning:
        problem = self.problem
        kernel = getattr(kernels_of(problem.file), problem.kernel)
        tuning: tilec.Tuning = kernel.tune(problem.own_inputs, problem.parameters, seconds=seconds, **options)
        print(*tuning.faults, sep="", end="")
        return tuning

    def race(self, schedules: Sequence[Schedule]) -> tilec.Tuning:
        return self.tune(trials=0, guided=False, schedules=schedules)

    def seconds_of(self, schedules: Sequence[Schedule]) -> list[float]:
        finalists = self.race(schedules).finalists
        return [next(each.seconds for each in finalists if each.schedule == schedule) for schedule in schedules]


def changes(before: Schedule, after: Schedule) -> str:
    old, new = set(before), set(after)
    return f"{', '.join(sorted(old - new))} -> {', '.join(sorted(new - old))}" if old != new else "the best"


def untuned_against_tuned(options: argparse.Namespace) -> Iterator[Score]:
    subjects = [Subject(case) for case in draw_cases(options.count, options.seed)]
    with ThreadPoolExecutor(3) as pool:  # one search's last compiles overlap the next one's first
        searches = list(pool.map(lambda subject: subject.tune(trials=options.trials), subjects))
    ratios = []
    for subject, found in zip(subjects, searches, strict=True):
        race = subject.race([trial.schedule for trial in found.finalists[:3]])
        ratios.append(100 * race.finalists[0].seconds / race.untuned.seconds)
        figures = f"{race.untuned.seconds * 1e6:.1f} us; {changes(race.untuned.schedule, race.best.schedule)}"
        yield Score(subject.name, ratios[-1], 0, "%", figures)
    yield Score("untuned against tuned, geometric mean", statistics.geometric_mean(ratios), 97, "%")
    yield Score("untuned against tuned, at worst", min(ratios), 90, "%")


def long_search(case: Case, trials: int, seed: int) -> tuple[int, list[Schedule]]:
    tuning = Subject(case).tune(trials=trials, seed=seed)
    return len(tuning.trials), [trial.schedule for trial in tuning.finalists[:4]]


def short_against_long(options: argparse.Namespace) -> Iterator[Score]:
    """Each short search has the machine to itself, and an empty cache."""
    cases = [SEARCHED[case] for case in options.cases]
    subjects, shorts = [Subject(case) for case in cases], []
    for subject in subjects:
        shutil.rmtree(options.cache, ignore_errors=True)
        shorts.append(subject.tune(seconds=15, seed=options.seed))
    # NVRTC runs part of each compile under one lock, so processes get more from many cores than threads do.
    with ProcessPoolExecutor(len(cases), multiprocessing.get_context("spawn")) as pool:
        longs = list(pool.map(functools.partial(long_search, trials=options.trials, seed=options.seed + 1), cases))
    for subject, short, (count, finalists) in zip(subjects, shorts, longs, strict=True):
        untuned, quick, *thorough = subject.seconds_of([short.untuned.schedule, short.best.schedule, *finalists])
        figures = (
            f"untuned {untuned * 1e6:.1f} us; {len(short.trials)} schedules {quick * 1e6:.1f} us;"
            f" {count} schedules {min(thorough) * 1e6:.1f} us"
        )
        yield Score(f"15 s of tuning, {subject.name}", 100 * min(thorough) / quick, 98, "%", figures)


def evolution_against_random(options: argparse.Namespace) -> Iterator[Score]:
    """Neither has the cost model's help, nor may keep the untuned schedule."""
    subjects = [Subject(SEARCHED[case]) for case in options.cases]
    for subject, seed in itertools.product(subjects, range(options.seed, options.seed + options.count)):
        searches = [subject.tune(trials=options.trials, seed=seed, guided=False, random=way) for way in (False, True)]
        bests = [min(search.trials[1:], key=lambda trial: trial.seconds).schedule for search in searches]
        evolved, drawn = subject.seconds_of(bests)
        figures = f"evolution {evolved * 1e6:.1f} us; random {drawn * 1e6:.1f} us"
        yield Score(f"{subject.name}, seed {seed}", drawn / evolved, 0, figures=figures)


def scores(*words: str) -> Iterator[Score]:
    """Of a command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    measures = parser.add_subparsers(required=True)
    for name, measure, trials, count in (
        ("untuned", untuned_against_tuned, 64, 30),
        ("long", short_against_long, 2000, 1),
        ("random", evolution_against_random, 256, 3),
    ):
        command = measures.add_parser(name, help=measure.__name__.replace("_", " "))
        command.set_defaults(measure=measure)
        command.add_argument("--seed", type=int, default=UNFITTED_SEED)
        command.add_argument("--trials", type=int, default=trials)
        if name != "long":
            command.add_argument("--count", type=int, default=count, help="of pairs, or of seeds")
        if name != "untuned":
            command.add_argument("cases", nargs="*", type=int, default=[0, 4], help=f"0 to {len(SEARCHED) - 1}")
    options = parser.parse_args(words)
    with tempfile.TemporaryDirectory() as folder:
        options.cache = os.environ["TILEC_CACHE_DIR"] = f"{folder}/cache"
        os.environ.pop("TILEC_CACHE_URL", None)
        yield from options.measure(options)


if __name__ == "__main__":
    for score in scores(*sys.argv[1:]):
        print(score, flush=True)
