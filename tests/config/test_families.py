import ast
import json
import shutil
import subprocess
import sys
from dataclasses import MISSING, fields
from typing import get_args

import pytest

from gpubench.analysis.results import Roofline, Row, Skipped
from gpubench.base import paths
from gpubench.config.families import BUILTIN, ORIGINS, traits_of
from gpubench.config.families.record import Family, Origin
from gpubench.config.settings import load_settings
from gpubench.report.stages import summarize_run
from gpubench.store.manifest import BenchmarkPlan
from gpubench.store.runs import Run
from tests.support import fake_device
from tests.support.compared import timed_row
from tests.support.project import TIMEOUT_S
from tests.support.real_runs import STORED

MODULE = """
from gpubench.measure.api import Case


def cases(settings, device):
    for way in ("up", "down"):
        for length in settings.lengths:
            params = {"way": way, "length": length}
            yield Case(f"{way}_{length}", params, None, timing="device", unit="GB/s", bytes=length)
"""
RECORD = """
from gpubench.config.base import Counts, Section
from gpubench.config.families.record import Family, Profiled, Sweep, always, spread


class ScanSettings(Section):
    lengths: Counts


SCAN = Family(
    name="scan", package="memory", settings=ScanSettings, whole_machine=False,
    work="stream", limit="roofline",
    roofs={}, uncached=always, all_from_memory=True, libraries=(), sized=None, twin=None, axis="length",
    variant="way", headline=None, profiled=Profiled(20, lambda cases, _: spread(cases, 2)), table="cases",
    second_rate="GB/s", figure=Sweep("Length", "Prefix sums."), look=None,
)
"""
USE = """
import json, os, time
from pathlib import Path
from gpubench.compare import compare_runs
from gpubench.config.settings import load_settings
from gpubench.report import figures
from gpubench.report.html import render_page
from gpubench.report.stages import analyse
from gpubench.store.runs import Run
from gpubench.workflow.counters.cases import choose_targets
from gpubench.workflow.measuring.job import measure
from gpubench.workflow.requests import requests

settings = load_settings({"preset": "smoke", "only": ["bandwidth:copy", "scan"]})
runs = {Run(Path("results", name)): gbs for name, gbs in (("slow", 1000), ("fast", 2000))}
for run, gbs in runs.items():
    os.environ["FAKE_DEVICE"] = json.dumps({"name": run.name, "bandwidth_gbs": gbs})
    for request in requests(settings):
        measure(settings, "auto", run, request, time.time())
reports = [analyse(run, settings) for run in runs]
comparison, chart = compare_runs(reports, settings), figures.draw("scan", reports[:1])
Path("report.html").write_text(render_page(reports, comparison, {}), encoding="utf-8")
seen = {
    "rows": [[row.case, row.origin, row.tag] for row in reports[0].rows if row.benchmark == "scan"],
    "compared": [[row.speedup, row.cause] for row in comparison.rows if row.benchmark == "scan"],
    "profiled": [each.name for each in choose_targets(run, [])[0]],
    "figures": figures.figure_names(reports),
    "drawn": [chart.caption, chart.figure.axes[0].get_xlabel(), sorted(chart.data["case"])],
}
Path("seen.json").write_text(json.dumps(seen))
"""


def _edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new, 1))


def test_a_new_benchmark_costs_its_module_and_its_record(tmp_path):
    package = shutil.copytree(paths.PACKAGE, tmp_path / "gpubench")
    config = shutil.copytree(paths.CONFIG, tmp_path / "config")
    (package / "benchmarks/memory/scan.py").write_text(MODULE)
    (package / "config/families/scan.py").write_text(RECORD)
    _edit(package / "config/families/__init__.py", "ORDER = (", "ORDER = (SCAN,")
    _edit(package / "config/families/__init__.py", "\nfrom ", "\nfrom .scan import SCAN\nfrom ")
    _edit(config / "config.yaml", "    gpu:\n", "    gpu:\n      scan: {lengths: [1000000000, 2000000000]}\n")
    options = {"cwd": tmp_path, "env": fake_device.environment(), "timeout": TIMEOUT_S}
    subprocess.run([sys.executable, "-c", USE], check=True, **options)

    seen = json.loads((tmp_path / "seen.json").read_text())
    cases = [f"{way}_{length}" for way in ("up", "down") for length in (10**9, 2 * 10**9)]
    assert seen["rows"] == [[case, "built-in", "HW-memory"] for case in cases]
    assert seen["compared"] == [[pytest.approx(2, rel=0.02), "bandwidth"]] * 4
    assert seen["profiled"] == ["bandwidth:copy", f"scan:{cases[0]}", f"scan:{cases[-1]}"]
    caption, label, drawn = seen["drawn"]
    assert "scan" in seen["figures"] and "Prefix sums." in caption
    assert (label, drawn) == ("Length", sorted(cases))
    table = (
        (tmp_path / "report.html").read_text("utf-8").partition('id="results"')[2].partition("</table>")[0]
    )
    assert all(text in table for text in (*cases, "built-in"))


# Some names are plain words too, here: a mode, a cause or a roof, an operator, and a key or a table.
HOMONYMS = {
    "bandwidth": ("compare/", "report/figures/", "report/quantities.py"),
    "attention": (
        "operators/",
        "analysis/program/",
        "prediction/",
        "benchmarks/operators/",
        "config/families/",
        "report/terminal/",
    ),
    "operators": (
        "operators/",
        "report/tables/results.py",
        "report/paper/kit.py",
        "rerun/program.py",
        "cli/commands/compare.py",
    ),
}
# The reader of another tool's results says which of our ceilings that tool measures too.
CEILINGS = {
    "importers/results/babelstream.py": ("bandwidth",),
    "importers/results/nccl_tests.py": ("all_reduce",),
    "importers/results/nvbandwidth.py": ("h2d", "d2h"),
}


def _named(file, source):
    """Each string in `source` that names a benchmark which is not the file's own, with its line."""
    for node in ast.walk(ast.parse(source)):
        text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
        if " " in text or not (family := BUILTIN.get(text.partition(":")[0])):
            continue
        own = (
            f"benchmarks/{family.package}/{family.name}.py",
            f"config/families/{family.package}.py",
            f"report/figures/{family.figure}.py",
        )
        line = source.splitlines()[node.lineno - 1]
        homonym = file.startswith(HOMONYMS.get(text, ())) and "benchmark" not in line.lower()
        if file not in own and not homonym and text not in CEILINGS.get(file, ()):
            yield f"{file}:{node.lineno}: {text}"


def test_no_other_code_names_a_benchmark():
    folders = (paths.PACKAGE, paths.ROOT / "scripts")
    files = {path.relative_to(folder).as_posix(): path for folder in folders for path in folder.rglob("*.py")}
    assert len(files) > 100
    assert [found for file, path in files.items() for found in _named(file, path.read_text("utf-8"))] == []


@pytest.mark.parametrize(
    "source", ['_TRANSFERS = ("h2d", "link")', 'row.benchmark == "bandwidth"', 'f"gemm_peak:{case}"']
)
def test_a_name_out_of_place_is_found(source):
    assert len(list(_named("compare/causes.py", source))) == 1


def test_no_trait_has_a_default_and_every_origin_has_traits():
    assert all(field.default is MISSING and field.default_factory is MISSING for field in fields(Family))
    assert set(ORIGINS) == set(get_args(Origin))


def test_each_roof_is_a_field_of_the_roofline_that_one_family_sets():
    roofs = [roof for family in BUILTIN.values() for roof in family.roofs]
    derived = {"ridge_flops_per_byte", "sustained_ridge_flops_per_byte", "sources"}
    assert sorted(roofs) == sorted(Roofline.model_fields.keys() - derived)


@pytest.mark.parametrize("origin", get_args(Origin))
def test_only_built_in_and_imported_rows_take_a_family_by_its_name(origin):
    by_name = origin in ("built-in", "imported")
    assert traits_of("bandwidth", origin) is (BUILTIN["bandwidth"] if by_name else ORIGINS[origin])
    assert traits_of("mine", origin) is ORIGINS[origin]


def test_what_states_no_origin_gets_one():
    plan = {"digest": "1", "seed": 0, "passes": 2, "repetitions": 20, "method_version": 1, "cases": []}
    assert BenchmarkPlan(benchmark="alloc", settings={}, **plan).origin == "built-in"
    # An experiment may have a name that a later release gave to a benchmark.
    assert BenchmarkPlan(benchmark="alloc", settings={"file": "a.py"}, **plan).origin == "experiment"
    assert Skipped(benchmark="mine", case="a", status="oom", reason="").origin == "experiment"
    stated = timed_row([1, 1], "alloc").model_dump() | {"origin": "imported"}
    assert Row.model_validate(stated).origin == "imported"


def test_rows_have_the_origin_of_their_plan(monkeypatch):
    run = Run(STORED / "h100")
    measurements = run.read(["alloc"])
    assert {row.origin for row in summarize_run(run, load_settings(), ["alloc"]).rows} == {"built-in"}
    measurements.manifest.plan.benchmarks[0] = measurements.manifest.plans["alloc"].model_copy(
        update={"origin": "command"}
    )
    monkeypatch.setattr(Run, "read", lambda *_: measurements)
    rows = summarize_run(run, load_settings()).rows
    assert {(row.origin, row.traits.table) for row in rows} == {("command", "baselines")}
