"""Writes the tables and the chart from the stored runs: python -m benchmarks.everything.publish"""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from benchmarks.everything.results import (
    COLUMNS,
    RESULTS,
    TIMES,
    Result,
    format_figure,
    format_runs,
    read_results,
)

ROOT = RESULTS.parents[1]
FULL_TABLE, PAGE, CHART = "benchmarks/results.md", "docs/benchmarks.md", "docs/speed.png"
_GENERATED = re.compile(r"(?<=<!-- generated -->\n).*?(?=<!-- end -->)", re.S)

HEADLINES = {
    ("`fit` on `local[2]`", "MLlib"): ("fit", "Default"),
    ("`fit` on two executors", "MLlib"): ("executors", "Default"),
    ("`fit` in a new session", "MLlib"): ("first", "Default"),
    ("`transform`", "MLlib"): ("transform", "`transform`"),
    ("`findSynonymsArray`", "MLlib"): ("search", "`findSynonymsArray`"),
    ("`findNeighbours`", "faiss"): ("search", "`findNeighbours`"),
    ("Skip-gram kernel, negatives", "gensim"): ("kernel", "Kernel: skip-gram, negatives"),
    ("Skip-gram kernel, tree", "gensim"): ("kernel", "Kernel: skip-gram, tree"),
    ("CBOW kernel, negatives", "gensim"): ("kernel", "Kernel: CBOW, negatives"),
    ("CBOW kernel, tree", "gensim"): ("kernel", "Kernel: CBOW, tree"),
    ("`train` on a list", "gensim"): ("local", "`train` on a list"),
    ("`most_similar`", "gensim"): ("queries", "`most_similar`"),
    ("`Vectors.load`", "gensim"): ("files", "`Vectors.load`"),
    ("Phrases", "gensim"): ("phrases", "`train_phrases`"),
    ("Document vectors", "gensim"): ("documents", "`train_documents`"),
    ("Subwords", "fastText"): ("subwords", "`train` with subwords"),
    ("Sweeps of topics", "tomotopy"): ("topics", "50 sweeps alone"),
    ("A brief fit of topics", "tomotopy"): ("topics", "`train_topics`"),
}
"""For a title and a peer: the area and the start of the work. The largest input is shown."""

Headlines = dict[tuple[str, str], Result]


def pick_headlines(results: Sequence[Result]) -> Headlines:
    """An area times its small input first, so a later row replaces an earlier one."""
    return {
        (title, peer): result
        for (title, peer), (area, work) in HEADLINES.items()
        for result in results
        if result.area == area and result.work.startswith(work) and peer in result.peer
    }


def format_texts(results: Sequence[Result], root: Path = ROOT) -> dict[str, str]:
    """Returns what the two pages should hold, by their paths."""
    machines = " and on ".join(dict.fromkeys(result.machine for result in results))
    measured = f"Measured on {machines}."
    full = [
        "# Every timing",
        f"`python -m benchmarks.everything` writes this page from `{RESULTS.name}`. "
        f"[Benchmarks](../{PAGE}) has the method. {measured}",
        _format_table(COLUMNS, (result.cells() for result in results)),
    ]
    main = [_format_headlines(pick_headlines(results)), f"{measured} {_count_misses(results)}"]
    page = (root / PAGE).read_text("utf-8")
    return {
        FULL_TABLE: "\n\n".join(full) + "\n",
        PAGE: _GENERATED.sub(lambda _: "\n" + "\n\n".join(main) + "\n\n", page),
    }


def _format_headlines(headlines: Headlines) -> str:
    rows = []
    for (title, peer), result in headlines.items():
        _, _, size, ours, _, _, speed, goal, quality = result.cells()
        verdict = f"{speed} (goal {goal})" if result.misses_goal else speed
        theirs = f"{peer}: {format_runs(result.theirs)}"
        rows.append([f"{title}; {size}", ours, theirs, verdict, quality])
    return _format_table(("Work and input", "sparkw2v", "Peer", "Speed", "Quality"), rows)


def _count_misses(results: Sequence[Result]) -> str:
    goals = sum(result.goal is not None for result in results)
    missed = Counter(result.area for result in results if result.misses_goal)
    areas = ", ".join(f"`{area}` {count}" for area, count in missed.items())
    return (
        f"[All {len(results)} timings](../{FULL_TABLE}) have {goals} goals, of which "
        f"**{missed.total()} are missed**{f' ({areas})' * bool(missed)}."
    )


def _format_table(names: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    head, *body = (f"| {' | '.join(cells)} |" for cells in (names, *rows))
    return "\n".join([head, "|---" * len(names) + "|", *body])


def draw_chart(headlines: Headlines, path: Path) -> None:
    """Draws each speed as a bar from 1, with a line between the extremes of the runs."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.1 + 0.25 * len(headlines)), layout="constrained")
    axes, ends = figure.subplots(), [1.0]
    for place, result in enumerate(headlines.values()):
        low, high = min(result.theirs) / max(result.ours), max(result.theirs) / min(result.ours)
        colour = "#2a6fb0" if result.speed >= 1 else "#d9822b"
        axes.barh(place, result.speed - 1, 0.7, left=1, color=colour)
        axes.plot([low, high], [place, place], color="#222222", linewidth=1)
        axes.text(1.05 * max(high, 1), place, format_figure(result.speed) + TIMES, va="center")
        ends += low, high
    labels = [f"{title.replace('`', '')}, against {peer}" for title, peer in headlines]
    axes.set_yticks(range(len(labels)), labels)
    axes.set_xscale("log")
    ticks = 0.1, 0.3, 1, 3, 10, 30, 100
    axes.set_xticks(ticks, [f"{tick:g}{TIMES}" for tick in ticks])
    axes.set(xlim=(min(ends) / 1.1, max(ends) * 1.8), ylim=(len(labels) - 0.4, -0.6))
    axes.set_xlabel("Times the peer's speed: the median, and the range of runs")
    axes.axvline(1, color="#222222", linewidth=0.8)
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100, metadata={"Software": None})


def publish(results: Sequence[Result], root: Path = ROOT) -> None:
    for path, text in format_texts(results, root).items():
        (root / path).write_text(text, "utf-8")
    draw_chart(headlines := pick_headlines(results), root / CHART)
    print(f"Wrote {FULL_TABLE}, {PAGE} and {CHART}.")
    if missing := [title for title, peer in HEADLINES if (title, peer) not in headlines]:
        print(f"The main table has no runs of: {'; '.join(missing)}.", file=sys.stderr)


if __name__ == "__main__":
    publish(read_results())
