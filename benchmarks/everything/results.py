"""The raw runs of each row: their file, and the cells of a table that sum them up."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

RESULTS = Path(__file__).parents[1] / "results.jsonl"
COLUMNS = "Work", "Through", "Input", "Ours", "Beside", "Theirs", "Speed", "Goal", "Quality"
AREAS = (
    *("kernel", "threads", "fit", "executors", "first", "local", "queries", "search", "transform"),
    *("sessions", "phrases", "documents", "subwords", "walks", "topics", "evaluation", "files"),
    "commands",
)
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Result:
    """One row's runs, in seconds for each call. `theirs` is empty if the peer did not run."""

    work: str
    interface: str
    input: str
    peer: str
    ours: list[float]
    theirs: list[float]
    goal: float | None = None
    quality: str = ""
    area: str = ""
    machine: str = ""

    @property
    def speed(self) -> float:
        return median(self.theirs) / median(self.ours)

    @property
    def misses_goal(self) -> bool:
        return self.goal is not None and self.speed < self.goal

    def cells(self) -> list[str]:
        """Returns a cell for each of `COLUMNS`."""
        cells = [self.work, self.interface, self.input, format_runs(self.ours)]
        if not self.theirs:
            return cells + [""] * (len(COLUMNS) - len(cells))
        goal = f"{self.goal:.2g}{TIMES}" + ", missed" * self.misses_goal if self.goal else ""
        speed = f"**{format_figure(self.speed)}{TIMES}**"
        return [*cells, self.peer, format_runs(self.theirs), speed, goal, self.quality]


def format_runs(seconds: Sequence[float]) -> str:
    """Gives the median, and the range if there was more than one run."""
    middle = median(seconds)
    units = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))
    unit, size = next((each for each in units if middle >= each[1]), ("ns", 1e-9))
    spread = "\N{EN DASH}".join(format_figure(end(seconds) / size) for end in (min, max))
    return f"{format_figure(middle / size)} {unit}" + f" ({spread})" * (len(seconds) > 1)


def format_figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


def read_results(path: Path = RESULTS) -> list[Result]:
    lines = path.read_text("utf-8").splitlines() if path.exists() else []
    return [Result(**json.loads(line)) for line in lines]


def update_results(new: Sequence[Result], path: Path = RESULTS) -> None:
    """Replaces the stored rows of the areas that are in `new`, and keeps the others."""
    areas = {result.area for result in new}
    results = [*(old for old in read_results(path) if old.area not in areas), *new]
    results.sort(key=lambda result: AREAS.index(result.area))
    path.write_text("".join(json.dumps(asdict(result)) + "\n" for result in results), "utf-8")
