"""The arguments that every rule's script takes."""

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpubench.config.settings import Settings, read_settings
from gpubench.errors import plain_errors
from gpubench.measure.processes import die_with_parent
from gpubench.store.runs import Run
from gpubench.workflow.collector import collect_seldom


@dataclass(frozen=True)
class Arguments:
    settings: Settings
    runs: list[Run]  # in the order to report them

    @property
    def run(self) -> Run:
        (run,) = self.runs
        return run


@contextmanager
def arguments() -> Iterator[Arguments]:
    """Parse `SETTINGS RUN_FOLDER...`, and turn the user's errors in the body into plain messages."""
    parser = argparse.ArgumentParser()
    parser.add_argument("settings", type=Path)
    parser.add_argument("runs", type=Path, nargs="+")
    given = parser.parse_args()
    die_with_parent()  # An orphan could write its stale result over the next invocation's.
    collect_seldom()
    with plain_errors():
        yield Arguments(read_settings(given.settings), [Run(folder) for folder in given.runs])
