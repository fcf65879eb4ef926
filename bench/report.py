"""Writes the table of targets as JSON, as Markdown and as a chart."""

import json
import re
import statistics
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from score import Score

Table = dict[str, list[Score]]  # by section

PANELS = {"Products": ["products"], "Attention, and a Llama layer": ["attention", "decoder"], "Memory": ["memory"]}
MET, SHORT = "#1f6fb2", "#d9480f"


def load(folder: Path) -> Table:
    file = folder / "table.json"
    saved = json.loads(file.read_text()) if file.exists() else {}
    return {section: [Score(**fields) for fields in scores] for section, scores in saved.items()}


def save(table: Table, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    saved = {section: [asdict(score) for score in scores] for section, scores in table.items()}
    (folder / "table.json").write_text(json.dumps(saved, indent=1) + "\n")


def lines_of_rows(scores: list[Score]) -> Iterator[str]:
    yield "| Row | Measured | Target | tilec; its best peer |\n|---|---|---|---|"
    for score in scores:
        goal = score.goal if score.is_met else f"**short of {score.goal}**"
        yield f"| {score.row} | {score.measured} | {goal} | {score.figures} |"


def lines_of_interfaces(scores: list[Score]) -> Iterator[str]:
    ways: dict[str, list[Score]] = {}
    for score in scores:
        ways.setdefault(score.row.rpartition(", ")[2], []).append(score)
    yield "| Through | Shapes | Geometric mean | Worst | Short of the target |\n|---|---|---|---|---|"
    for way, own in ways.items():
        ratios = [score.value for score in own]
        mean = statistics.geometric_mean(ratios) if all(ratios) else 0
        short = "; ".join(f"{score.row.rpartition(', ')[0]} {score.value:.2f}" for score in own if not score.is_met)
        yield f"| {way} | {len(own)} | {mean:.2f}x | {min(ratios):.2f}x | {short or 'None'} |"


def markdown(table: Table) -> str:
    lines = ["# The table of targets", "", "Written by `python bench/table.py --out FOLDER`."]
    for section, scores in table.items():
        lines += ["", f"## {section}", "", *(lines_of_interfaces if section == "models" else lines_of_rows)(scores)]
    return "\n".join(lines) + "\n"


def draw(table: Table, file: Path) -> None:
    """A line for each kernel, and a dot for each of its rows."""
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "tilec", "font.size": 9})
    plt.rcParams["font.sans-serif"] = ["DejaVu Sans"]
    figure, panels = plt.subplots(1, len(PANELS), figsize=(10, 3.1), layout="constrained")
    for axes, (title, sections) in zip(panels, PANELS.items(), strict=True):
        scores = [score for section in sections for score in table.get(section, []) if score.value and score.figures]
        for score in scores:
            kernel, ratio = re.split("[-,]", score.row)[0], score.ratio or score.value
            axes.plot(ratio, kernel, "o", color=MET if score.is_met else SHORT, alpha=0.75, markersize=5)
        ratios = [1, *(score.ratio or score.value for score in scores)]
        widest = max(ratios)
        ticks = [tick for tick in (1, 1.25, 1.5, 2, 3, 4, 6, 8) if tick < widest * 1.1 and (widest < 3 or tick != 1.25)]
        axes.set(xscale="log", xlim=(min(ratios) * 0.93, widest * 1.1), title=title)
        axes.set_xticks(ticks, [f"{tick}x" for tick in ticks])
        axes.minorticks_off()
        axes.invert_yaxis()
        axes.axvline(1, color="black", linewidth=0.8, zorder=1)
        axes.grid(alpha=0.25)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
    figure.supxlabel("Speed against the best peer. A dot is a shape; an orange one is short of its target.", fontsize=9)
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def write(table: Table, folder: Path) -> None:
    (folder / "table.md").write_text(markdown(table))
    try:
        draw(table, folder / "table.svg")
    except ModuleNotFoundError as missing:
        print(f"the chart needs {missing.name}: install it, and run again with --redraw")
