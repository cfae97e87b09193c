"""Cases that fail, and stored runs that are damaged: the report still comes."""

import json
import shutil

import pytest

from gpubench.config.settings import load_settings
from gpubench.errors import UserError
from gpubench.report.headline import failures
from gpubench.reporting import analyse
from gpubench.store.artifacts import write_json
from gpubench.workflow.selection import runs_to_report
from tests.planted import plant_run
from tests.workflow.project import BENCHMARK, MARKER, RUN, SET_UPS, contents

ALLOC = {"only": ["alloc"], "benchmarks": {"alloc": {"sizes_mb": [1, 2, 3]}}}
# Stands for a fault in the analysis that only one run's data brings out.
PLANTED_BUG = """
import sys

def fail(event, given):
    if event == "open" and sys.argv[0].endswith("summarize.py") and sys.argv[-1] == "results/raises":
        return str(given[0]).endswith(".parquet") and 1 / 0

sys.addaudithook(fail)
"""


def plant(project, name, **options):
    return plant_run(project.folder / "results" / name, benchmarks=(BENCHMARK,), **options)


def failures_of(run, settings):
    report = analyse(run, settings)
    write_json(run.folder / "report.json", report, report.manifest)
    return failures(run)


def test_failed_cases_are_reported_and_tried_again(project):
    project.configure(**ALLOC, timeout_s=3)
    faults = {"cold_1MB": "crash", "cold_2MB": "hang", "cold_3MB": "oom", "cached_1MB": "error"}
    project.gpubench(faults=faults).expect(
        1, "3 case(s) failed", "killed by SIGKILL", "timeout_s = 3", "out of memory", "planted failure"
    )
    report = project.json(f"{RUN}/report.json")
    statuses = {"cold_1MB": "crash", "cold_2MB": "timeout", "cold_3MB": "oom", "cached_1MB": "error"}
    assert {each["case"]: each["status"] for each in report["skipped"]} == statuses
    assert [row["case"] for row in report["rows"]] == ["cached_2MB", "cached_3MB"]

    before = project.measured()
    project.journal.unlink()
    project.configure(**ALLOC).gpubench().expect(0)
    assert sorted(case for _, case in project.set_ups()) == sorted(2 * [*faults])
    assert before.items() <= project.measured().items()
    assert len(project.json(f"{RUN}/report.json")["rows"]) == 6


@pytest.mark.parametrize(
    ("fault", "after", "said"),
    [
        ("crash", 2, "crash in pass 1"),
        ("wrong", 0, "planted wrong result"),
        ("error", 0, "planted failure"),
        ("oom", 0, None),
    ],
)
def test_what_counts_as_a_failure(job, project, fault, after, said):
    found = failures_of(project.run, job(faults={"eager": fault}, fault_after=after))
    assert [said in line for line in found] == ([True] if said else [])


def test_a_failing_job_changes_no_raw_file(job, project):
    job()
    before = project.measured()
    done = project.snakemake(MARKER, driver="2.0")
    done.expect(1, "driver: 1.0 then, 2.0 now", "--config run=NAME")
    assert project.measured() == before


def test_a_truncated_pass_is_measured_again_although_its_marker_is_there(project):
    project.snakemake(MARKER).expect(0)
    (damaged,) = project.run.folder.glob("raw/*/*/pass1-*")
    damaged.write_bytes(damaged.read_bytes()[:900])
    before = project.measured()
    project.snakemake(MARKER).expect(0, damaged.name, "truncated")
    assert len(project.set_ups()) == SET_UPS + 2
    assert before.items() <= project.measured().items()
    assert set(project.run.read().raw["pass_index"]) == {0, 1}


@pytest.mark.parametrize("program", ["gpubench", "snakemake"])
def test_damaged_runs_do_not_block_the_report(project, program, tmp_path):
    plant(project, "sound")
    plant(project, "no manifest").manifest_path.write_text('{"schema_version": 1, "ru')
    for path in plant(project, "no data").folder.glob("raw/*/*/*.parquet"):
        path.write_bytes(b"PAR1")
    plant(project, "raises")
    (tmp_path / "sitecustomize.py").write_text(PLANTED_BUG)
    project.variables = {"PYTHONPATH": str(tmp_path)}
    project.configure(run=None, runs=["raises", "no manifest", "no data", "sound"])
    before = project.measured()
    # Snakemake's status says that a job failed, whatever is made afterwards.
    getattr(project, program)("figures").expect(
        {"gpubench": 0, "snakemake": 1}[program],
        "leaving out run 'no manifest': results/no manifest/manifest.json is not a readable manifest",
        "leaving out run 'no data': it holds no readable measurement",
        "leaving out run 'raises': its analysis failed: ZeroDivisionError",
        "Report on sound:",
    )
    assert project.json("comparison.json")["runs"] == ["sound"]
    assert project.measured() == before


@pytest.fixture
def reported(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr("gpubench.paths.SHIPPED", project.folder / "no shipped runs")
    return lambda **config: [run.name for run in runs_to_report(load_settings(config), [])]


def test_a_lost_manifest_is_restored_from_the_raw_files(project, reported, capsys):
    run = plant(project, "lost")
    manifest = run.manifest()
    run.manifest_path.unlink()
    assert reported() == ["lost"]
    assert run.manifest() == manifest
    assert "restored" in capsys.readouterr().err


def test_runs_of_a_later_version_or_with_a_bad_name_are_left_out(project, reported, capsys):
    plant(project, "sound")
    plant(project, "copy (2)")
    later = plant(project, "later").manifest_path
    later.write_text(json.dumps({**json.loads(later.read_bytes()), "schema_version": 99}))
    assert reported() == ["sound"]
    said = capsys.readouterr().err
    assert "Upgrade gpubench" in said and "'copy (2)' cannot name a run" in said


def test_a_damaged_report_is_dropped_to_be_made_again(project, reported):
    report = plant(project, "sound").folder / "report.json"
    report.write_text('{"run": "sou')
    assert reported() == ["sound"]
    assert not report.exists()


def test_with_no_run_or_a_misspelt_one_the_message_says_so(project, reported):
    with pytest.raises(UserError, match="no run to report"):
        reported()
    plant(project, "sound")
    with pytest.raises(UserError, match=r"Did you mean sound\? Runs here: sound\."):
        reported(runs=["suond"])


def test_shipped_runs_are_copied_once_and_come_first(project, reported, monkeypatch, tmp_path):
    shipped = plant_run(tmp_path / "shipped" / "h200", benchmarks=(BENCHMARK,))
    monkeypatch.setattr("gpubench.paths.SHIPPED", shipped.folder.parent)
    plant(project, "a first")
    assert reported() == ["h200", "a first"]
    copied = contents(shipped.folder)
    shutil.rmtree(shipped.folder)
    plant_run(shipped.folder, benchmarks=(BENCHMARK,), driver="999")
    reported()
    assert contents(project.folder / "results" / "h200") == copied
