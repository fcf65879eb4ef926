"""Times the samples beside their peers on a GPU, after checking their results, and prints every contender's figures."""

import argparse
import multiprocessing
import re
import sys
from collections.abc import Sequence
from multiprocessing.connection import Connection
from typing import Any

from contest import hold, peers_of, through_python
from measure import settings
from problem import Problem, Target
from rows import ROWS


def compare(problem: Problem, target: Target, options: argparse.Namespace) -> bool:
    """Prints a line for each contender, and returns whether all of tilec's were right."""
    contenders: dict[str, Any] = {
        f"tilec {schedule}".strip(): through_python(problem, settings(*options.set, schedule), options.target)
        for schedule in options.schedule or [""]
    }
    outcome = hold(problem, peers_of(problem, options.compile), contenders, options.rounds)
    for name, failure in outcome.failures.items():
        print(f"  FAILED {name}: {failure}")
    for name, seconds in (outcome.peers | outcome.ours).items():
        line = f"  {outcome.figure(seconds):>26} {min(outcome.peers.values()) / seconds:6.3f}x  {name}"
        if name in outcome.ours:
            line += f"  (error {outcome.errors[name]:.2e}{', WORSE' * outcome.is_inexact(name)})"
            line += f"  {outcome.score('', name, target).verdict}"
        elif problem.exact and name in outcome.errors:
            line += f"  (error {outcome.errors[name]:.2e})"
        print(line)
        if options.verbose and name in outcome.ours and not problem.program:
            print(*(f"      {' '.join(chosen.split())}" for chosen in contenders[name].func.schedules), sep="\n")
    return not outcome.failures


def work(names: Sequence[str], options: argparse.Namespace, parent: Connection) -> None:
    """Reports on each row in turn, and stops after a failure, which may have left the GPU unusable."""
    for name in names:
        print(name, flush=True)
        try:
            passed = compare(ROWS[name].problem(), ROWS[name].target, options)
        except Exception as failure:  # noqa: BLE001
            print(f"  FAILED: {type(failure).__name__}: {failure}")
            passed = False
        sys.stdout.flush()
        parent.send(passed)
        if not passed:
            return


def run_rows(names: list[str], options: argparse.Namespace) -> list[str]:
    """Returns the rows that failed. They run in a child process, so that a crash or a hang costs only one."""
    context = multiprocessing.get_context("fork")
    pending, failed = list(names), []
    while pending:
        reader, writer = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(list(pending), options, writer))
        child.start()
        writer.close()
        passed = True
        while pending and passed:
            try:
                if not reader.poll(options.timeout):
                    raise TimeoutError
                passed = reader.recv()
            except (EOFError, TimeoutError) as failure:
                print("  FAILED:", "crashed" if isinstance(failure, EOFError) else "timed out", flush=True)
                passed = False
            name = pending.pop(0)
            if not passed:
                failed.append(name)
        child.kill()
        child.join()
    return failed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument(
        "rows",
        nargs="*",
        metavar="REGEX",
        help="run the rows that match any, or a section such as products; by default, all",
    )
    parser.add_argument("--list", action="store_true", help="only name the rows")
    parser.add_argument("--set", action="append", default=[], metavar="KNOB=VALUE", help="a line of every schedule")
    parser.add_argument("--schedule", action="append", metavar="'KNOB=VALUE; ...'", help="one contender; may be empty")
    parser.add_argument("--target", default="", help="such as sm_80; by default, the card's own")
    parser.add_argument("--compile", action="store_true", help="add torch.compile as a peer, which takes some seconds")
    parser.add_argument("--rounds", type=int, default=15, help="bursts for each contender")
    parser.add_argument("--timeout", type=float, default=60, metavar="SECONDS", help="for each row")
    parser.add_argument("-v", "--verbose", action="store_true", help="print the schedules chosen")
    options = parser.parse_args()

    names = [
        name
        for name, row in ROWS.items()
        if row.section in options.rows or any(re.search(pattern, name) for pattern in options.rows or [""])
    ]
    if not names:
        parser.error("no row matches; --list names them")
    if options.list:
        print(*names, sep="\n")
        return 0
    failed = run_rows(names, options)
    if failed:
        print("Failed:", *failed)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
