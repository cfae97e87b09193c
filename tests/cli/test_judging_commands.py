"""compare, verify and history, as a user runs them."""

import json
import os
import runpy
import shlex
import shutil
import signal
import sys
from pathlib import Path

import pytest
import yaml

from gpubench import load
from gpubench.base import paths
from gpubench.base.errors import UserError
from gpubench.cli.app import build_app, main
from gpubench.compare import Comparison, compare_runs
from gpubench.config.settings import load_settings
from gpubench.report.stages import rows_and_roofs
from gpubench.report.terminal.comparison import print_comparison
from gpubench.store import artifacts
from gpubench.workflow.stamps import stamp_report
from tests.support.compared import edit_manifest, stock_report
from tests.support.planted import plant_run

FEW = ["bandwidth", "launch_overhead"]
HEADER = "name,benchmark,case,value,unit,device\n"


@pytest.fixture
def gpubench(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    plant_run("results/a", benchmarks=FEW)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpubench", *arguments])
        with pytest.raises(SystemExit) as stop:
            main()
        return (stop.value.code, *capsys.readouterr())

    return run


def test_compare(gpubench):
    plant_run("results/b", like="h200", benchmarks=FEW)
    Path("labels.yaml").write_text("labels: {b: '[bold]$x$ <b>'}")
    status, out, _ = gpubench("compare", "a", "b", "--all", "--configfile", "labels.yaml")
    assert status == 0 and "bandwidth:read_triton" in out and "[bold]$x$ <b> has 1.44x" in out
    document = json.loads(gpubench("compare", "a", "results/b", "--json")[1])
    assert {"benchmark", "case", "run", "speedup", "low", "high", "verdict", "cause"} <= document["rows"][
        0
    ].keys()
    assert document["manifest_diff"] and [each["run"] for each in document["manifest"]["runs"]] == ["a", "b"]


def test_compare_gives_a_true_median_every_tied_cause_and_evidence_that_fits_a_pager(capsys):
    whole = compare_runs([stock_report("h100"), stock_report("h200")], load_settings())
    changes = [{"speedup": 1.2, "cause": "unexplained"}, {"speedup": 1.3, "cause": "bandwidth"}]
    rows = [whole.rows[0].model_copy(update={"reason": "A long reason. " * 30, **each}) for each in changes]
    print_comparison(whole.model_copy(update={"rows": rows, "findings": [], "cost": []}), everything=True)
    lines = capsys.readouterr().out.splitlines()
    assert lines[3].split() == ["bandwidth", "1.25x", "2", "bandwidth,", "unexplained"]
    assert max(len(line) for line in lines if "reason" in line or "bandwidth:" in line) <= 110


def test_runs_of_one_name_are_told_apart(gpubench):
    shutil.copytree("results/a", "theirs/a")
    assert json.loads(gpubench("compare", "a", "theirs/a", "--json")[1])["runs"] == ["results/a", "theirs/a"]
    assert json.loads(gpubench("compare", "a", "a", "--json")[1])["runs"] == ["a", "a (2)"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("compare a", "two or more runs"),
        ("compare a nope", "no run 'nope'"),
        ("verify nope.csv --run a", "Cannot read the claims table"),
        ("verify new.csv --run a --write --only bandwith", "Did you mean bandwidth"),
        ("history --baseline a", "No other run"),
    ],
)
def test_bad_usage(gpubench, arguments, message):
    status, out, err = gpubench(*arguments.split(), "--json")
    assert (status, out) == (2, "") and message in err


@pytest.mark.parametrize(
    ("row", "status", "judged"), [("3200,GB/s,", 0, 1), ("2000,GB/s,", 1, 1), ("3200,GB/s,H200", 1, 0)]
)
def test_verify(gpubench, row, status, judged):
    Path("c.csv").write_text(f"{HEADER}[/red] \x1b[2J read,bandwidth,read_triton,{row}\n")
    code, out, _ = gpubench("verify", "c.csv", "--run", "a")
    assert code == status and f"Judged {judged} of 1 claim" in out and "[/red]" in out and "\x1b" not in out
    (claim,) = json.loads(gpubench("verify", "c.csv", "--run", "a", "--json")[1])["claims"]
    assert claim["measured"] == pytest.approx(3200, rel=0.01)


@pytest.mark.parametrize(
    ("row", "status", "said"),
    [
        ("bandwidth,raed_triton,3200,GB/s", 2, "Did you mean read_triton"),
        ("bandwith,read_triton,3200,GB/s", 2, "Did you mean bandwidth"),
        ("bandwidth,read_triton,1,x,,cpoy", 2, "Did you mean copy"),
        ("gemm_peak,bf16_n8192_burst,800,TFLOP/s", 1, "1 inconclusive"),
        ("bandwidth,read_triton,3200,tokens/s", 1, "1 inconclusive"),
        ("bandwidth,read_triton,9999,GB/s,H10O", 1, "1 inconclusive"),
        ("bandwidth,read_triton,9999,GB/s,H200", 0, "1 not applicable"),
    ],
)
def test_a_true_claim_does_not_carry_an_unjudged_one(gpubench, row, status, said):
    Path("c.csv").write_text(f"{HEADER[:-1]},baseline\ntrue,bandwidth,read_triton,3200,GB/s\nother,{row}\n")
    code, out, err = gpubench("verify", "c.csv", "--run", "a")
    assert code == status and said in " ".join((out + err).split())


def test_verify_writes_a_table_and_never_overwrites_one(gpubench):
    status, out, _ = gpubench("verify", "c.yaml", "--run", "a", "--write")
    assert status == 0 and "7 held" in out
    Path("c.yaml").write_text("mine")
    assert gpubench("verify", "c.yaml", "--run", "a", "--write")[0] == 2
    assert Path("c.yaml").read_text() == "mine"


def test_history(gpubench):
    edit_manifest(plant_run("results/b", benchmarks=FEW[:1], date="2026-02-01T00:00:00Z"), selection=True)
    assert gpubench("history")[0] == 0
    slow = {"slowdown": {"bandwidth": 1.05}, "driver": "$x$_1", "date": "2026-03-01T00:00:00Z"}
    plant_run("results/c", benchmarks=FEW, seed=1, **slow)
    status, out, _ = gpubench("history", "--baseline", "a", "--json")
    assert status == 1
    assert [each["benchmark"] for each in json.loads(out)["devices"][0]["regressions"]] == ["bandwidth"]
    (plot,) = Path("results/history").glob("*.png")
    assert [manifest.run for manifest in artifacts.read_manifests(plot)] == ["a", "b", "c"]


def test_history_leaves_the_shipped_runs_out_of_the_users(gpubench):
    shutil.copytree(paths.SHIPPED / "h100", "results/h100")
    status, out, _ = gpubench("history", "--any-card")
    assert status == 0 and "a has no earlier run" in out
    assert json.loads(gpubench("history", "--baseline", "h100", "--json")[1])["baseline"] == "h100"


def test_a_run_of_the_users_counts_though_it_has_a_shipped_runs_name(gpubench):
    plant_run("results/h100", benchmarks=FEW, slowdown={"bandwidth": 0.5}, date="2020-01-01T00:00:00Z")
    assert gpubench("history")[0] == 1


def damage(path):
    path.unlink()
    path.write_bytes(b"PAR1")


@pytest.mark.parametrize(
    "arguments", ["compare a a", "verify c.csv --run a --write", "history", "predict Llama-3.1-8B --run a"]
)
@pytest.mark.parametrize(
    "pattern", ["bandwidth/*/pass1*", "launch_overhead/asked*", "launch_overhead/**/*.*"]
)
def test_a_run_with_damaged_files_is_refused(gpubench, arguments, pattern):
    files = list(Path("results/a/raw").glob(pattern))
    for path in files:
        damage(path)
    status, out, err = gpubench(*arguments.split(), "--json")
    assert (status, out) == (2, "") and any(f"{path.name} is damaged" in err for path in files)


def test_a_damaged_file_stops_counting_once_its_pass_is_measured_again(gpubench):
    (path,) = Path("results/a/raw/bandwidth").glob("*/pass1*")
    sound = path.read_bytes()
    damage(path)
    with pytest.raises(UserError, match=f"{path.name} is damaged"):
        load("a")
    path.with_name("pass1-0099.parquet").write_bytes(sound)
    assert set(load("a").raw["pass_index"]) == {0, 1, 2, 3}


def test_the_rule_writes_the_comparison(gpubench, monkeypatch):
    settings = load_settings()
    stamp_report([], settings, Path("work"))
    for name in "bc":
        run = plant_run(f"results/{name}", benchmarks=FEW)
        report = rows_and_roofs(run, settings)
        artifacts.write_json(run.folder / "report.json", report, report.manifest)
    inputs = ["work/report.stamp", "results/c/report.json", "results/b/report.json"]
    monkeypatch.setattr(
        sys, "argv", ["compare.py", "--input", *inputs, "--output", "results/comparison.json"]
    )
    runpy.run_path(str(paths.script("compare")))
    comparison = artifacts.read_json(Path("results/comparison.json"), Comparison)
    assert (comparison.baseline, comparison.summaries[0].same) == ("c", 7)


def test_the_ci_example_uses_options_that_exist():
    from typer.main import get_command

    workflow = yaml.safe_load((paths.ROOT / "examples" / "ci" / "github-actions.yml").read_text())
    lines = [
        line for step in workflow["jobs"]["measure"]["steps"] for line in step.get("run", "").splitlines()
    ]
    app, calls = (
        get_command(build_app()),
        [shlex.split(line)[1:] for line in lines if line.startswith("gpubench")],
    )
    assert "--fresh" in calls[0] and calls[1][0] == "history"
    for words in calls:
        known = {name for option in app.commands.get(words[0], app).params for name in option.opts}
        assert {word for word in words if word.startswith("--")} <= known


def test_many_runs_are_read_side_by_side_with_the_same_result(gpubench, monkeypatch):
    plant_run("results/b", like="h200", benchmarks=FEW)
    many, outputs = ["a", "b"] * 4, []
    for cores in (1, 2):
        monkeypatch.setattr("gpubench.cli.stored_runs.thread_count", lambda cores=cores: cores)
        outputs.append(gpubench("compare", *many, "--json"))
    assert outputs[0] == outputs[1] and outputs[0][0] == 0
    next(Path("results/b/raw").glob("*/*/*.parquet")).write_text("cut off")
    status, _, error = gpubench("compare", *many)
    assert status == 2 and "is not whole" in error and "Traceback" not in error


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
def test_a_killed_reader_is_an_error_and_no_endless_wait(gpubench, monkeypatch):
    parent = os.getpid()

    def read(*arguments, **options):
        if os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return rows_and_roofs(*arguments, **options)

    monkeypatch.setattr("gpubench.cli.stored_runs.thread_count", lambda: 2)
    monkeypatch.setattr("gpubench.cli.stored_runs.rows_and_roofs", read)
    status, _, error = gpubench("compare", *["a"] * 8)
    assert status == 2 and "out of memory" in error
