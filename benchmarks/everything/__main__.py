"""Times each feature beside its peer or its floor: python -m benchmarks.everything DATA

A speed is the other's median time over ours. A row that fails is reported, and the rest go on.
Each area that runs whole and at full size replaces its runs in results.jsonl. The manual's tables
and chart are then made again from that file.
"""

import argparse
import sys
import tempfile
import time
import traceback
import warnings
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from benchmarks.data import Data, describe_machine, print_header, print_row
from benchmarks.everything.bench import Bench
from benchmarks.everything.publish import publish
from benchmarks.everything.results import AREAS, COLUMNS, Result, read_results, update_results


def run_area(area: str, bench: Bench, arguments: argparse.Namespace) -> list[Result] | None:
    """Prints the area's rows, and returns them unless one of them failed."""
    results, failures, machine = [], 0, describe_machine()
    try:
        for row in import_module(f"{__package__}.{area}").rows(bench):
            if arguments.rows in " ".join(row.label):
                try:
                    result = row.measure(with_peer=not arguments.no_peers)
                    print_row(*result.cells())
                    results.append(replace(result, area=area, machine=machine))
                except Exception as error:
                    failures += _report(error, *row.label)
    except Exception as error:
        failures += _report(error, f"The rest of `{area}`", "", "")
    return None if failures else results


def _report(error: Exception, *label: str) -> int:
    traceback.print_exception(error)
    cells = *label, f"FAILED: {type(error).__name__}"
    print_row(*cells, *[""] * (len(COLUMNS) - len(cells)))
    return 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=AREAS, default=AREAS, metavar="AREA")
    parser.add_argument("--rows", default="", help="only rows with this in their first three cells")
    parser.add_argument("--scale", type=float, default=1, help="the share of large inputs to use")
    parser.add_argument("--no-peers", action="store_true", help="time our side alone")
    parser.epilog = f"The areas are {', '.join(AREAS)}."
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error("--scale must be above 0, and at most 1")
    warnings.simplefilter("ignore")  # our advice on settings would break up the table
    print(describe_machine())
    print_header(*COLUMNS)
    is_stored = arguments.scale == 1 and not (arguments.rows or arguments.no_peers)
    failed, seconds = [], {}
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Data(arguments.data.absolute()), Path(scratch), arguments.scale)
        for area in arguments.only:
            start = time.perf_counter()
            if (results := run_area(area, bench, arguments)) is None:
                failed.append(area)
            elif is_stored:
                update_results(results)
            seconds[area] = time.perf_counter() - start
        bench.stop_spark()
    each = ", ".join(f"{area} {taken:.0f}" for area, taken in seconds.items())
    print(f"\nThe table took {sum(seconds.values()):.0f} s: {each}.")
    if is_stored:
        publish(read_results())
    if failed:
        print(f"These failed, and keep their old runs: {' '.join(failed)}", file=sys.stderr)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
