"""What the commands that judge stored runs share: reading the runs, and printing the result as JSON."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from gpubench.analysis.results import RunReport
from gpubench.base.errors import UserError
from gpubench.base.parallel import mapped
from gpubench.config.settings import Settings
from gpubench.measure.host import thread_count
from gpubench.report.stages import rows_and_roofs
from gpubench.report.terminal.screen import printable
from gpubench.store.artifacts import embedded, json_bytes
from gpubench.store.runs import Run, open_run

# A process pays for its start from a few runs on. Past some, comparing what they read takes the longer.
_RUNS_A_READER = 4
_MAX_READERS = 8


def _names(runs: Sequence[Run]) -> list[str]:
    """Each run's name; its path where two folders have one name, and a number where one is given twice."""
    plain, names = [run.name for run in runs], list[str]()
    for run in runs:
        name = run.name
        if any(other.name == name and not other.folder.samefile(run.folder) for other in runs):
            name = str(run.folder)
        names.append(f"{name} ({plain[: len(names) + 1].count(run.name)})" if name in names else name)
    return names


def _read(settings: Settings, allow_empty: bool, named: tuple[Run, str]) -> RunReport:
    run, name = named
    report = rows_and_roofs(run, settings, whole=True)
    if not report.rows and not report.skipped and not allow_empty:
        raise UserError(f"Run {name!r} holds no measurement yet. Finish it: gpubench --run {run.name!r}")
    return report.model_copy(update={"run": name, "rows": [row.without_trace() for row in report.rows]})


def read_reports(
    given: Sequence[str | Path], settings: Settings, allow_empty: bool = False
) -> Iterator[RunReport]:
    """The rows and roofs of each run, from its raw files. A run with damaged files is refused."""
    runs, read = [open_run(name) for name in given], partial(_read, settings, allow_empty)
    named = list(zip(runs, _names(runs), strict=True))
    yield from map(read, named[:1])  # It imports what the readers need, before they fork.
    yield from mapped(read, named[1:], min(thread_count(), _MAX_READERS, len(runs) // _RUNS_A_READER))


def print_notes(reports: Iterable[RunReport]) -> None:
    """Each run's caveats, such as a disturbed pass, on standard error."""
    for report in reports:
        for note in report.notes:
            print(printable(f"gpubench: {report.run}: {note}"), file=sys.stderr)


def print_json(result: BaseModel, reports: Sequence[RunReport], artifact: str) -> None:
    """One document, with the runs' manifests."""
    manifest = embedded([report.manifest.for_artifact(artifact) for report in reports])
    print(json_bytes(result, manifest).decode(), end="")
