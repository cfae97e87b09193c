"""Reports for the tests of comparisons, claims and histories."""

import json
import tempfile
from functools import cache
from pathlib import Path

import numpy as np

from gpubench.analysis.results import Row
from gpubench.config.settings import load_settings
from gpubench.report.stages import rows_and_roofs
from tests.support.planted import plant_run
from tests.support.real_runs import FORMAT_1

SETTINGS = load_settings()


def planted_report(run, **planting):
    """The rows and roofs of a planted run."""
    with tempfile.TemporaryDirectory() as folder:
        return rows_and_roofs(plant_run(Path(folder) / run, **planting), SETTINGS)


@cache
def stock_report(like):
    return planted_report(like, like=like)


@cache
def slowed_report():
    return rows_and_roofs(FORMAT_1, SETTINGS)


def with_manifest(report, **parts):
    """`report` with fields of its manifest changed; a dict changes fields of that part."""
    manifest = report.manifest
    update = {
        name: getattr(manifest, name).model_copy(update=value) if isinstance(value, dict) else value
        for name, value in parts.items()
    }
    return report.model_copy(update={"manifest": manifest.model_copy(update=update)})


def with_source(report, digest):
    """`report` as if each benchmark were an experiment with two source files of this digest."""
    sources = {"sources": {"k.py": digest, "l.py": digest}, "origin": "experiment"}
    plans = [plan.model_copy(update=sources) for plan in report.manifest.plan.benchmarks]
    return with_manifest(report, plan={"benchmarks": plans})


def edit_manifest(run, **fields):
    run.manifest_path.write_text(json.dumps({**json.loads(run.manifest_path.read_text()), **fields}))


def timed_row(passes_s, benchmark="kernel", case="one", timer="device"):
    """A row with just these medians of its passes."""
    median_s = float(np.median(passes_s))
    return Row(
        benchmark=benchmark, case=case, implementation="torch", params={}, timer=timer, digest="0", n=20,
        pass_medians_s=list(passes_s), median_s=median_s, p95_s=median_s, ci_low_s=None, ci_high_s=None,
        flops=0, bytes=0, items=0, value=median_s * 1e6, value_low=None, value_high=None, unit="us", flags=[],
        correct=True,
    )  # fmt: skip
