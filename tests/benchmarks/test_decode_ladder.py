import importlib.util
import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.support.planted import plant_run

_SPEC = importlib.util.spec_from_file_location(
    "ladder", Path(__file__).parents[2] / "benchmarks/decode_ladder.py"
)
ladder = importlib.util.module_from_spec(_SPEC)
_SPEC.loader.exec_module(ladder)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return plant_run(
        tmp_path_factory.mktemp("ladder") / "card", benchmarks=("bandwidth", "gemm_peak", "model_decode")
    )


def _cells(text, quantity):
    return next(line for line in text.splitlines() if quantity in line).strip("| ").split(" | ")[1:]


@pytest.mark.parametrize(("share", "verdict"), [(0.93, "met"), (0.91, "MISSED")])
def test_judges_a_planted_share_of_the_read_roof(run, capsys, share, verdict):
    settings = ladder.load_settings()
    report = ladder.analyse(run, settings)
    seconds = 15e9 / (share * report.roofline.read_gbs * 1e9)
    read = {"weight_bytes": 15e9, "kv_bytes": 3e9}
    measured = {
        ladder.Step(ladder.LARGE, "fused", 1, 8192): ladder.Timing(1.2 * seconds, [], read, "now"),
        ladder.Step(ladder.LARGE, "fused", 1): ladder.Timing(seconds, [seconds], read, "now"),
        ladder.Step(ladder.LARGE, "compile", 1): ladder.Timing(1.15 * seconds, [1.15 * seconds], read, "now"),
    }
    passed = ladder.show(report, measured, settings)
    text = capsys.readouterr().out
    assert _cells(text, "8B, batch 1: weights") == [f"{share:.1%}", "at least 92.0%", verdict]
    assert _cells(text, "batch 1, context 8192") == [f"{share:.1%}", "at least 85.0%", "met"]
    assert _cells(text, "torch.compile") == ["1.15x", "at least 1.10x", "met"]
    assert passed == ("MISSED" not in text)


def test_without_parts_it_reads_the_run_alone(run, capsys):
    ladder.main([str(run.folder), "--parts"])
    text = capsys.readouterr().out
    assert _cells(text, "8B_fused_b1_")[-1] == "run card"
    assert _cells(text, "torch.compile")[0] == "not measured"


def _fused_ends_as(status):
    def edit(row):
        if row.case != "Llama-3.1-8B_fused_b1_c256":
            return row
        return replace(row, status=status, reason=f"planted {status}", seconds=None)

    return edit


@pytest.mark.parametrize(
    ("planting", "reason"),
    [
        ({"wrong": ["model_decode:*8B_fused_b1_*"]}, "its result did not pass the check"),
        ({"edit": _fused_ends_as("crash")}, "planted crash"),
    ],
)
def test_a_step_that_failed_in_the_run_fails(tmp_path, capsys, planting, reason):
    run = plant_run(tmp_path / "card", benchmarks=("model_decode",), **planting)
    assert ladder.main([str(run.folder), "--parts"]) == 1
    text = capsys.readouterr().out
    assert f"8B_fused_b1_c256 failed: {reason} (run card)" in text
    assert "MISSED" not in text


def test_a_step_that_the_card_cannot_run_is_no_failure(tmp_path, capsys):
    run = plant_run(tmp_path / "card", benchmarks=("model_decode",), edit=_fused_ends_as("unsupported"))
    assert ladder.main([str(run.folder), "--parts"]) == 0
    assert _cells(capsys.readouterr().out, "8B, batch 1: weights")[0] == "not measured"


@pytest.mark.parametrize(("slowdown", "verdict"), [(1, "met"), (1.2, "MISSED")])
def test_a_poor_search_misses_although_the_roof_holds(tmp_path, capsys, slowdown, verdict):
    run = plant_run(tmp_path / "card", benchmarks=("gemm_peak",), slowdown={"gemm_peak:*tuned*": slowdown})
    assert ladder.main([str(run.folder), "--parts"]) == (verdict == "MISSED")
    text = capsys.readouterr().out
    assert _cells(text, "burst roof / n8192")[-1] == "met"
    assert _cells(text, "searched shape / n8192, burst")[-1] == verdict


def test_the_pin_rate_is_that_of_the_cards_bus(tmp_path, capsys):
    facts = {"memory_bus_bits": 4096, "max_memory_clock_mhz": 4000}  # 4096 GB/s
    run = plant_run(tmp_path / "card", benchmarks=("bandwidth",), facts=facts, bandwidth_gbs=3072)
    assert ladder.main([str(run.folder), "--parts"]) == 1
    share, _, verdict = _cells(capsys.readouterr().out, "pin rate")
    assert (float(share.rstrip("%")), verdict) == (pytest.approx(75, abs=0.5), "MISSED")


def _on_fake_device(monkeypatch, tmp_path, **truth):
    monkeypatch.setenv("GPUBENCH_DEVICE_FACTORY", "tests.support.fake_device:make")
    monkeypatch.setenv("GPUBENCH_LOCK_DIR", str(tmp_path))
    monkeypatch.setenv("FAKE_DEVICE", json.dumps(truth))


def test_each_pass_has_a_process_and_a_wrong_step_has_no_time(run, capsys, monkeypatch, tmp_path):
    journal, faults = tmp_path / "journal", {"Llama-3.1-8B_graph_b64_c256": "wrong"}
    _on_fake_device(
        monkeypatch, tmp_path, name=run.manifest().device.name, journal=str(journal), faults=faults
    )
    assert ladder.main([str(run.folder), "--parts", "graph", "compile"]) == 1
    text = capsys.readouterr().out
    assert float(_cells(text, "8B_graph_b1_")[0]) == pytest.approx(15.04 / 2, rel=0.01)  # GB at 2 GB/ms
    assert "graph_b64_c256 failed: planted wrong result" in text
    assert _cells(text, "batch 64: against graph")[0] == "not measured"
    assert len({line.split()[0] for line in journal.read_text().splitlines()}) == 4


def test_refuses_the_run_of_another_model_of_card(run, capsys, monkeypatch, tmp_path):
    _on_fake_device(monkeypatch, tmp_path)
    with pytest.raises(SystemExit) as stopped:
        ladder.main([str(run.folder)])
    assert stopped.value.code == 2
    assert "Give a run of this card" in capsys.readouterr().err
