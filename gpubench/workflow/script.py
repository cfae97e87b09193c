"""What the rules' scripts share: their command, and their arguments."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from gpubench.base import paths
from gpubench.base.collector import collect_seldom
from gpubench.base.errors import plain_errors
from gpubench.base.processes import die_with_parent


def command(name: str, python: str = sys.executable) -> list[str]:
    """The start of a rule's command. `-P` keeps scripts/ off the import path."""
    return [python, "-P", str(paths.script(name))]


def import_seaborn() -> None:
    """Without its optional parts of scipy. They would double the time, and no figure uses them."""
    optional = {"scipy.stats", "scipy.cluster"} - sys.modules.keys()
    sys.modules.update(dict.fromkeys(optional))  # type: ignore[arg-type]  # None makes their import fail.
    import_module("seaborn")
    for name in optional:
        del sys.modules[name]


@contextmanager
def files(arguments: Sequence[str] | None = None) -> Iterator[tuple[list[Path], list[Path]]]:
    """A rule's inputs and outputs, in its order. The user's errors in the body become plain messages."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--input", type=Path, nargs="*")
    parser.add_argument("--output", type=Path, nargs="*")
    given = parser.parse_args(arguments)
    die_with_parent()  # An orphan could keep the device, or write over the next invocation's results.
    collect_seldom()
    with plain_errors():
        yield given.input, given.output
