import json
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

from gpubench.analysis.results import RunReport
from gpubench.analysis.tables import read_summary, write_summary
from gpubench.base import paths
from gpubench.base.errors import UserError
from gpubench.config.settings import load_settings
from gpubench.report.stages import analyse, rows_and_roofs, summarize_run
from gpubench.store.artifacts import read_json, read_manifest
from gpubench.workflow.stamps import run_stamp_path, stamp_run
from tests.support.planted import BENCHMARKS, plant_run

SETTINGS = load_settings()
# Runs the scripts in one interpreter, and fails if any of them imports torch, or scipy's slow statistics.
RUN_SCRIPTS = """
import json, runpy, sys
for sys.argv in json.loads(sys.argv[1]):
    runpy.run_path(sys.argv[0])
assert not {"torch", "scipy.stats"} & sys.modules.keys()
"""


def run_scripts(run):
    work = run.folder.parent / "work"
    stamp_run(run, SETTINGS, work)
    made, fits = ["report.json", "tagged.parquet", "evidence/index.json"], ["roofline.json", "ridge.json"]
    rules = {
        "summarize": ([], ["summary.parquet"]),
        "fit_roofline": (["summary.parquet"], fits[:1]),
        "fit_ridge": (["summary.parquet", fits[0]], fits[1:]),
        "run_report": (["summary.parquet", *fits], made),
        "run_figures": (made[:1], ["roofline.png", "figures/.made", work / "figures"]),
    }
    stamp, within = run_stamp_path(run.name, work), run.folder.joinpath
    commands = [
        [paths.script(rule), "--input", stamp, *map(within, inputs), "--output", *map(within, outputs)]
        for rule, (inputs, outputs) in rules.items()
    ]
    subprocess.run([sys.executable, "-c", RUN_SCRIPTS, json.dumps(commands, default=str)], check=True)


def said(sentences, *parts):
    return any(all(part in sentence for part in parts) for sentence in sentences)


def test_the_scripts_write_what_analyse_gives(tmp_path):
    run = plant_run(tmp_path / "a café", benchmarks=["bandwidth", "gemm_peak", "gemv_decode", "alloc"])
    run_scripts(run)
    report = analyse(run, SETTINGS)
    assert read_json(run.folder / "report.json", RunReport) == report
    for name, part in (("roofline.json", report.roofline), ("ridge.json", report.decode_ridge)):
        document = json.loads((run.folder / name).read_text())
        assert document == {"schema_version": 1, **part.model_dump(), "manifest": document["manifest"]}
        assert "alloc" not in [plan["benchmark"] for plan in document["manifest"]["plan"]["benchmarks"]]
    for name in ("summary.parquet", "roofline.json", "ridge.json", "report.json", "roofline.png"):
        manifest = read_manifest(run.folder / name)
        assert (manifest.run, manifest.plan.artifact) == ("a café", name)
    table = pd.read_parquet(run.folder / "summary.parquet").set_index("case")
    assert table.loc["read_triton", "gbs"] == pytest.approx(report.roofline.bandwidth_gbs)


def test_the_scripts_take_a_run_with_nothing_measured(tmp_path):
    run = plant_run(tmp_path / "empty", benchmarks=[])
    run_scripts(run)
    report = read_json(run.folder / "report.json", RunReport)
    assert (report.rows, report.findings, report.decode_ridge.batch) == ([], [], None)


def test_the_summary_table_gives_back_its_rows(tmp_path):
    run = plant_run(tmp_path / "a", benchmarks=["gemm_peak"], wrong=["gemm_peak:bf16_*"], passes=1)
    summary, path = summarize_run(run, SETTINGS), tmp_path / "summary.parquet"
    write_summary(path, summary)
    assert summary.failures
    assert read_summary(path).model_copy(update={"manifest": summary.manifest}) == summary
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(UserError, match=r"summary\.parquet"):
        read_summary(path)


def test_findings_tell_the_planted_truths_in_order(tmp_path):
    run = plant_run(tmp_path, bandwidth_gbs=3000, ridge=320, noise=0, pass_noise=0, wrong=["alloc:cold_1MB"])
    report = analyse(run, SETTINGS)
    wrong, bandwidth, roofs, ridge, ladder, *rest = report.findings
    assert wrong.startswith("alloc:cold_1MB gave a wrong result")
    assert bandwidth == "Memory delivers 3000 GB/s, 90% of the datasheet's 3350."
    assert "bf16 reach 800 TFLOP/s in a burst and 688 under sustained load" in roofs
    assert "at batch 320 " in ridge
    assert said([ladder], "Llama-3.1-8B (random weights) at batch 1", "eagerly", "graph", "allow 200; fused")
    assert said(rest, "bf16 sustained", "Power cap: held 1365 MHz")
    assert said(rest, "unexplained", "fp8 burst")
    assert all(row.tag for row in [*report.rows, *report.datasheet])


@pytest.mark.parametrize(("pass_noise", "vague"), [(0.001, False), (0.3, True)])
def test_a_ridge_that_noise_leaves_open_is_called_so(tmp_path, pass_noise, vague):
    def noisy(row):
        slow = row.pass_index == 1 and json.loads(row.params)["batch"] > 100
        return replace(row, seconds=row.seconds * (1 + pass_noise)) if slow else row

    run = plant_run(tmp_path, benchmarks=["gemv_decode"], passes=2, edit=noisy)
    assert said(analyse(run, SETTINGS).findings, "too wide to quote") == vague


@pytest.mark.parametrize("like", ["h100", "cpu"])
@pytest.mark.parametrize("benchmark", BENCHMARKS)
def test_any_one_benchmark_makes_a_report(tmp_path, like, benchmark):
    run = plant_run(tmp_path, like=like, benchmarks=[benchmark], passes=2, telemetry=False)
    report = analyse(run, SETTINGS)
    assert {each.benchmark for each in [*report.rows, *report.skipped]} == {benchmark}
    assert not any(said(report.findings, word) for word in ("None", "nan", "  "))


def test_traces_stay_out_of_the_report(tmp_path):
    def traced(row):
        return replace(row, details=json.dumps({**json.loads(row.details), "trace": "bulky"}))

    run = plant_run(tmp_path, like="cpu", benchmarks=["bandwidth", "model_decode"], edit=traced)
    assert rows_and_roofs(run, SETTINGS, ["model_decode"]).rows[0].details["trace"] == "bulky"
    assert list(analyse(run, SETTINGS).rows[-1].details) == ["weight_bytes"]


def test_notes_name_all_that_was_left_out(tmp_path):
    benchmarks = ["bandwidth", "launch_overhead", "alloc"]
    earlier = plant_run(tmp_path, benchmarks=["alloc"], digest_salt="earlier", slowdown={"alloc": 9})
    old_digest = earlier.series("alloc").digest()
    disturbed = [("launch_overhead", 1), ("alloc", 3)]
    run = plant_run(tmp_path, benchmarks=benchmarks, disturbed=disturbed, slowdown={"bandwidth:add": 0.5})
    run.series("alloc").set_aside(3, "a colleague's job", run.manifest())
    damaged = next(run.series("bandwidth").folder.glob("*/pass2-*.parquet"))
    damaged.write_bytes(damaged.read_bytes()[:100])
    report = analyse(run, SETTINGS)
    assert said(report.notes, damaged.name, "left out")
    assert said(report.notes, "Pass 3 of alloc was set aside: a colleague's job.")
    assert said(report.notes, "Disturbed", "pass 1 of launch_overhead", "another process")
    assert not said(report.notes, "Disturbed", "alloc")
    assert said(report.findings[:1], "disturbed cases that set roofs", "launch_overhead:eager")
    assert said(report.notes, "bandwidth and alloc have fewer passes")
    assert said(report.notes, "bandwidth:add", "above the memory's pin rate of 3,352 GB/s")
    assert said(report.notes, f"alloc is reported from digest {run.series('alloc').digest()}", old_digest)
    assert next(row for row in report.rows if row.case == "cached_1MB").value == pytest.approx(2.5, rel=0.02)


@pytest.mark.parametrize(("like", "noted"), [("h200", True), ("cpu", False)])
def test_a_bandwidth_that_the_first_method_slowed_is_not_to_be_quoted(tmp_path, like, noted):
    def slowed(row):
        passes = {"add": (1, 2, 3), "copy": (1,)}.get(row.case, ())
        return replace(row, seconds=1.12 * row.seconds) if row.pass_index in passes else row

    run = plant_run(tmp_path, like=like, benchmarks=["bandwidth"], noise=0, pass_noise=0, edit=slowed)
    notes = analyse(run, SETTINGS).notes
    assert said(notes, "Do not quote the bandwidth of add (4393 GB/s in its fastest pass): ") == noted
    assert said(notes, "Method version 1") == noted


def test_an_unknown_card_is_noted_until_the_user_adds_it(tmp_path):
    run = plant_run(tmp_path / "a", name="NVIDIA X1", benchmarks=["bandwidth"])
    assert said(analyse(run, SETTINGS).notes, "No datasheet is known for NVIDIA X1")
    (tmp_path / "x1.yaml").write_text("cards: {X1: {source: its box, bandwidth_gbs: 3400}}")
    report = analyse(run, load_settings({"datasheets": [str(tmp_path / "x1.yaml")]}))
    assert [(row.datasheet, row.source) for row in report.datasheet] == [(3400, "its box")]
    assert not said(report.notes, "No datasheet")
