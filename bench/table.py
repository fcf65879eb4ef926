"""Runs every row that has a speed target beside its peers, and prints each figure against its target.

The rows are first rehearsed in many processes at once, which compiles tilec's kernels and the peers'. Each is then
checked and timed with the card to itself. `--out` keeps the figures of sections that this run leaves out.
"""

import argparse
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import report
import torch
import tuning
from contest import hold, peers_of, through_python
from interfaces import Emitted, other_interfaces
from measure import median_seconds
from problem import BENCH, Problem
from rows import ROWS
from score import Score

OF_ROWS = ("products", "attention", "memory", "decoder", "models")
OF_WAITING = ("emit", "gpu", "amd")
OF_TUNING = ("untuned", "long")
GROUPS = {"kernels": OF_ROWS[:-1], "waiting": OF_WAITING, "tuning": OF_TUNING}
USUAL_COPY_RATE = 3e12  # of the card that the targets in TB/s were set for


def new_worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("forkserver"))


def rehearse(name: str) -> None:
    problem = ROWS[name].problem()
    for peer in () if problem.peers_search else peers_of(problem, compiles=True).values():
        peer(*problem.inputs)
    through_python(problem)(*problem.own_inputs)
    del problem
    torch.cuda.empty_cache()


def bandwidth_scale() -> float:
    """Only another model of card gives a figure other than 1."""
    x = torch.empty(1 << 29, dtype=torch.uint8, device="cuda")
    rate: float = 2 * x.nbytes / median_seconds({"": torch.clone}, [x], 5, 0)[""]
    return round(rate / USUAL_COPY_RATE, 1)


def scores_of(name: str, options: argparse.Namespace, folder: Path, scale: float) -> list[Score]:
    row, problem = ROWS[name], ROWS[name].problem()
    contenders = {"Python": through_python(problem)}
    if row.section == "models":
        result = contenders["Python"](*problem.own_inputs)
        assert isinstance(result, torch.Tensor)
        contenders |= other_interfaces(problem, result, options.program, folder)
    outcome = hold(problem, peers_of(problem, compiles=True), contenders, options.rounds)
    target = replace(row.target, terabytes=round(row.target.terabytes * scale, 2))
    return [outcome.score(f"{name}, {way}" if len(contenders) > 1 else name, way, target) for way in contenders]


def build_libraries(names: list[str], program: Path, folder: Path) -> None:
    libraries: dict[Path, tuple[Emitted, list[Problem]]] = {}
    for problem in (ROWS[name].problem("meta") for name in names if ROWS[name].section == "models"):
        for emitted in (Emitted(problem, folder, has_shapes) for has_shapes in (False, True)):
            libraries.setdefault(emitted.stem, (emitted, []))[1].append(problem)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda library: library[0].build(program, library[1]), libraries.values()))


def rehearse_all(names: list[str], options: argparse.Namespace, folder: Path) -> dict[str, ProcessPoolExecutor]:
    """Gives each row the worker that has its kernels. A failure is left for the row's own turn to report."""
    slowest = ("decoder_layer", "masked_attention")
    pending = iter(sorted(names, key=lambda name: not name.startswith(slowest)))
    workers = {}

    def keep_busy(worker: ProcessPoolExecutor) -> None:
        for name in pending:
            if worker.submit(rehearse, name).exception():
                workers[name] = new_worker()
                return keep_busy(new_worker())
            workers[name] = worker

    with ThreadPoolExecutor(options.jobs) as pool:
        busy = [pool.submit(keep_busy, new_worker()) for _ in range(options.jobs)]
        build_libraries(names, options.program, folder)
        for each in busy:
            each.result()
    return workers


def time_all(
    workers: dict[str, ProcessPoolExecutor], options: argparse.Namespace, folder: Path
) -> Iterator[tuple[str, Score]]:
    scale = next(iter(workers.values())).submit(bandwidth_scale).result()
    for name in (name for name in ROWS if name in workers):
        try:
            scores = workers[name].submit(scores_of, name, options, folder, scale).result()
            workers[name].submit(torch.cuda.empty_cache).result()
        except Exception as failure:  # noqa: BLE001
            scores = [Score(name, 0, 1, figures=f"FAILED: {type(failure).__name__}: {failure}")]
            # The failure may have left the worker's GPU unusable.
            spoilt, fresh = workers[name], new_worker()
            workers = {other: fresh if worker is spoilt else worker for other, worker in workers.items()}
        yield from ((ROWS[name].section, score) for score in scores)


def with_convolutions_as_one(scores: Iterator[tuple[str, Score]]) -> Iterator[tuple[str, Score]]:
    """Their target is for their geometric mean."""
    count, ratios = sum(name.startswith("conv2d") for name in ROWS), []
    for section, score in scores:
        if not score.row.startswith("conv2d") or not score.value:
            yield section, score
            continue
        ratios.append(score.value)
        yield section, replace(score, target=0)
        if len(ratios) == count:
            yield section, Score("conv2d, geometric mean", statistics.geometric_mean(ratios), score.target)


def scores_of_script(section: str, program: Path) -> list[Score]:
    if section in OF_WAITING:
        # A program's peak memory counts that of the process which started it, so that one must not hold PyTorch.
        command = [sys.executable, str(BENCH / "waiting.py"), section, "--program", str(program), "--json"]
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return [score for line in printed.splitlines() if (score := Score(**json.loads(line))).target]
    return list(tuning.scores(section))


def all_scores(sections: list[str], options: argparse.Namespace) -> Iterator[tuple[str, Score]]:
    names = [name for name, row in ROWS.items() if row.section in sections and options.only.search(name)]
    if names:
        with tempfile.TemporaryDirectory() as folder:
            workers = rehearse_all(names, options, Path(folder))
            yield from with_convolutions_as_one(time_all(workers, options, Path(folder)))
        with ThreadPoolExecutor(options.jobs) as pool:
            list(pool.map(ProcessPoolExecutor.shutdown, set(workers.values())))
    for section in (section for section in sections if section not in OF_ROWS):
        with new_worker() as worker:
            scores = worker.submit(scores_of_script, section, options.program)
        if failure := scores.exception():
            yield section, Score(section, 0, 1, figures=f"FAILED: {type(failure).__name__}: {failure}")
        else:
            yield from ((section, score) for score in scores.result())


def main() -> int:
    every = [*OF_ROWS, *OF_WAITING, *OF_TUNING]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    groups = "; ".join(f"{group} ({', '.join(sections)})" for group, sections in GROUPS.items())
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=f"{groups}; models. By default, all")
    parser.add_argument("--only", type=re.compile, default="", metavar="REGEX", help="of the kernels' rows")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="for table.json, table.md and table.svg")
    parser.add_argument("--redraw", action="store_true", help="run nothing, and write the files from table.json")
    parser.add_argument("--rounds", type=int, default=9, help="bursts for each contender")
    parser.add_argument("--jobs", type=int, default=min(16, len(os.sched_getaffinity(0))), help="that rehearse")
    parser.add_argument("--program", type=Path, default=BENCH.parent / "build/bin/tilec", help="the tilec command")
    options = parser.parse_args()
    asked = {section for word in options.sections or every for section in GROUPS.get(word, [word])}
    if unknown := asked.difference(every):
        parser.error(f"there is no section '{min(unknown)}'")
    if options.redraw and not options.out:
        parser.error("--redraw needs --out")

    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"  # the workers already fill the cores
    multiprocessing.set_forkserver_preload(["rows"])
    earlier = report.load(options.out) if options.out else {}
    table: report.Table = {}
    for section, score in () if options.redraw else all_scores([each for each in every if each in asked], options):
        if section not in table:
            print(f"\n{section}")
        table.setdefault(section, []).append(score)
        print(f"  {score}", flush=True)
        if options.out:
            report.save(earlier | table, options.out)
    if options.out:
        report.write(earlier | table, options.out)
    scores = [score for section in (table or earlier).values() for score in section if score.target]
    print(f"\n{sum(score.is_met for score in scores)} of {len(scores)} targets are met")
    return 1 if any(score.figures.startswith("FAILED") for score in scores) else 0


if __name__ == "__main__":
    sys.exit(main())
