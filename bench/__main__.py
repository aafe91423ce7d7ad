"""python -m bench: runs cases, and writes their figures into the docs."""

from __future__ import annotations

import argparse
import signal
import sys
from pathlib import Path

import plait

from . import machine, plot, report
from .cases import CASES, select
from .cases.case import GROUPS, Case
from .errors import BenchError, NotPossibleError
from .results import Results
from .timing import FULL, QUICK, Effort

_DOCS = Path(__file__).resolve().parent.parent / "docs"
_PAGE, _PLOT, _RESULTS = "benchmarks.md", "benchmarks.svg", "benchmarks.json"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        description=f"Times plait beside its peers, and merges the figures into docs/{_PAGE}.",
        epilog="Exit status: 1 if a case failed to run or gave a wrong result. A missed target gives 0.",
    )
    parser.add_argument("names", nargs="*", metavar="CASE", help="a case or a group; all by default")
    parser.add_argument("--list", action="store_true", help="show the groups and their cases")
    parser.add_argument("--quick", action="store_true", help="small sizes and few repeats; writes no docs")
    parser.add_argument("--json", type=Path, metavar="FILE", help="merge into this file, and write no docs")
    return parser


def _print_cases() -> None:
    for group, title in GROUPS.items():
        print(f"{group}: {title}")
        for case in select([group]):
            print(f"  {case.name:<{report.NAME_WIDTH}} {case.title}")


def _earlier_results(path: Path | None, setup: dict[str, str]) -> Results:
    if path is None or not path.exists():
        return Results(setup)
    earlier = Results.read(path)
    if earlier.setup == setup:
        return earlier
    changed = sorted({key for key, _ in earlier.setup.items() ^ setup.items()})
    print(f"Starting {path} afresh, since its figures differ in: {', '.join(changed)}", file=sys.stderr)
    return Results(setup)


def _run(cases: list[Case], effort: Effort, results: Results, path: Path | None) -> list[str]:
    """Gives the names of those that failed. A case without new figures loses its earlier ones."""
    failed = []
    for case in cases:
        try:
            rows = case.run(effort)
        except NotPossibleError as reason:
            print(f"{case.name:<{report.NAME_WIDTH}} skipped: {reason}", file=sys.stderr)
            rows = []
        except (BenchError, plait.Error) as error:
            print(f"{case.name:<{report.NAME_WIDTH}} FAILED: {error}", file=sys.stderr)
            failed.append(case.name)
            rows = []
        for row in rows:
            print(report.line(row), flush=True)
        results.replace(case.name, rows, [each.name for each in CASES])
        if path:
            results.write(path)
    return failed


def _bench(cases: list[Case], quick: bool, json_path: Path | None) -> None:
    writes_docs = not quick and json_path is None
    path = _DOCS / _RESULTS if writes_docs else json_path
    if path and not path.parent.is_dir():
        raise BenchError(f"there is no folder {path.parent}")
    results = _earlier_results(path, {**machine.describe(), "sizes": "quick" if quick else "full"})
    machine.prepare_for_peers()
    failed = _run(cases, QUICK if quick else FULL, results, path)
    if writes_docs:
        plot.write(results, _DOCS / _PLOT)
        report.write_between_markers(_DOCS / _PAGE, report.markdown(results, _PLOT))
        print(f"Wrote {_PAGE}, {_PLOT} and {_RESULTS} in {_DOCS}")
    if failed:
        raise BenchError(f"these cases failed: {' '.join(failed)}")


def main() -> None:
    parser = _parser()
    arguments = parser.parse_args()
    if arguments.list:
        # A reader that has seen enough ends it quietly. Not so in a run, which has processes to stop.
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        _print_cases()
        return
    try:
        cases = select(arguments.names)
    except BenchError as error:
        parser.error(str(error))
    try:
        _bench(cases, arguments.quick, arguments.json)
    except (BenchError, OSError) as error:
        sys.exit(f"bench: {error}")


if __name__ == "__main__":
    main()
