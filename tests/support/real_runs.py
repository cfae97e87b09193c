"""Real measurements of an H100 and an H200.

The stored runs never change, so a test may rest on their values and their accidents, such as the H200's
unsteady host. The shipped runs are replaced from time to time, so a test of them must hold for any sound run.
"""

from functools import cache
from pathlib import Path

from gpubench.base import paths
from gpubench.config.settings import load_settings
from gpubench.report.stages import analyse_with_evidence, rows_and_roofs
from gpubench.store.runs import Run

# h100 and h200 are byte for byte what commit d6a3017 shipped.
STORED = Path(__file__).parents[1] / "stored"
# An H200's `bandwidth` by method version 1, which slowed its `add` and `read`.
FORMAT_1 = Run(STORED / "format1")
SHIPPED = [paths.SHIPPED / name for name in paths.SHIPPED_RUNS]
# The further runs behind the manual's figures, such as the steps that the predictions are set against.
VALIDATION = sorted((paths.ROOT / "benchmarks" / "runs").iterdir())


def named(folder):
    """For a test's id."""
    return f"{folder.parent.name}/{folder.name}"


@cache
def stored_report(name):
    """Its rows and roofs."""
    return rows_and_roofs(Run(STORED / name), load_settings())


@cache
def whole_report(folder):
    """All of report.json, and the evidence for its tags."""
    return analyse_with_evidence(Run(folder), load_settings())
