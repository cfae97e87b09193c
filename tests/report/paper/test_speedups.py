import functools

import pytest

from gpubench.config.noise import NoiseSettings
from gpubench.config.paper import Choice
from gpubench.report.paper import speedup_figure
from gpubench.report.paper.legibility import flaw
from gpubench.report.paper.macros import macro_file
from gpubench.report.paper.speedups import between_runs, within_experiment
from gpubench.report.paper.view import View
from gpubench.report.style import styled
from tests.support.paper import COLUMN_IN, experiment, macros, two_runs
from tests.support.planted_reports import analysed, layers_only

NOISE = NoiseSettings(device_percent=2, host_percent=15)
near = functools.partial(pytest.approx, rel=0.01)


def view_of(reports, *cases):
    return View("speedup", "speedup", reports, {}, Choice(cases=list(cases)))


def drawn(view, speedups):
    with styled():
        return speedup_figure.draw(view, speedups, view.request(COLUMN_IN))


def outcomes(speedups):
    return {bar.case[2]: bar.speedup.ratio if bar.speedup else bar.verdict for bar in speedups.bars}


def test_implementations_stand_against_their_baseline_also_one_that_never_ran():
    speedups = within_experiment(view_of(two_runs()[1:]), "kernel", NOISE)
    assert outcomes(speedups) == {
        **{"mine_n64": near(2), "mine_n128": near(8), "mine_n256": "could not run"},
        **{"=1+1_n64": near(0.5), "=1+1_n128": near(1), "=1+1_n256": "wrong result"},
        **{f"mine_v2_n{n}": "could not run" for n in (64, 128, 256)},
    }
    mine, other, never = speedups.means()
    assert (mine.speedup.ratio, mine.count, mine.total) == (near(4), 2, 3)
    assert mine.speedup.low < mine.speedup.ratio < mine.speedup.high
    assert other.speedup.ratio == near(0.5**0.5)
    assert (never.series.implementation, never.speedup) == ("mine_v2", None)


def test_a_wrong_baseline_gives_no_speedup():
    report, _ = analysed("a", benchmarks=[], extra={"kernel": list(experiment())}, wrong=["kernel:torch_n64"])
    found = outcomes(within_experiment(view_of([report], "kernel:mine_n*"), "kernel", NOISE))
    assert found == {"mine_n64": "no baseline", "mine_n128": near(8), "mine_n256": "could not run"}


def test_between_runs_a_wrong_or_absent_case_is_marked_and_left_out_of_the_mean():
    view = view_of(two_runs(), "bandwidth:copy", "bandwidth:add", "gemv_decode:*_b1", "kernel:torch_n64")
    speedups = between_runs(view, NOISE)
    assert outcomes(speedups) == {
        **{"copy": near(1.5), "add": "wrong result"},
        **{"bf16_d4096_b1": "not measured", "torch_n64": near(1)},
    }
    chart = drawn(view, speedups)
    (ax,) = chart.figure.axes
    assert [bar.get_x() + bar.get_width() for bar in ax.patches] == near([1.5, 1, 1.5**0.5])
    assert len(ax.collections) == 3  # a whisker each
    assert sorted(line.get_marker() for line in ax.lines if line.get_marker() != "None") == ["o", "x"]
    notes = [text.get_text() for text in ax.texts]
    assert notes[1:3] == ["wrong result", "not measured"]
    assert notes[3].startswith("(") and notes[4].endswith("× 2/4")
    assert chart.data.iloc[-1][["case", "reason"]].tolist() == ["geometric mean", "2 of 4 cases"]


def test_cases_of_one_name_that_do_other_work_are_not_compared():
    old, new = two_runs()
    rows = [row.model_copy(update={"params": {**row.params, "n": 7}}) for row in new.rows]
    view = view_of([old, new.model_copy(update={"rows": rows})], "kernel:torch_n64")
    assert outcomes(between_runs(view, NOISE)) == {"torch_n64": "different work"}


def test_of_many_cases_a_sample_is_drawn_and_all_are_in_the_mean():
    benchmarks = ["gemv_decode", "gemm_sweep"]
    slow, _ = analysed("a", benchmarks=benchmarks, passes=1, slowdown={"gemv_decode": 3, "gemm_sweep": 3})
    view = view_of([slow, analysed("b", benchmarks=benchmarks, passes=1)[0]], *benchmarks)
    speedups = between_runs(view, NOISE)
    chart, (mean,) = drawn(view, speedups), speedups.means()
    assert len(chart.figure.axes[0].patches) == speedup_figure.MAX_BARS < len(slow.rows) == mean.count
    assert (mean.speedup.ratio, mean.speedup.low) == (near(3), None)
    assert f"of the {len(slow.rows)} cases are drawn" in chart.caption
    assert flaw(chart.figure) is None


def test_with_no_choice_a_few_cases_of_each_benchmark_stand_for_a_run():
    cases = [bar.case[1:] for bar in between_runs(view_of(two_runs()), NOISE).bars]
    assert [case for benchmark, case in cases if benchmark == "gemv_decode"] == ["bf16_d4096_b1"]
    assert ("gemm_peak", "bf16_n8192_sustained") in cases and ("kernel", "mine_n64") in cases


def test_no_macro_or_bar_states_an_inconclusive_ratio_or_a_guess_as_a_number():
    report = two_runs()[1]
    spread = {"pass_medians_s": [1e-3, 4e-3], "value": 8.6, "value_low": 0.003, "value_high": 20160}
    rows = [row.model_copy(update=spread) if row.case == "mine_n64" else row for row in report.rows]
    view = view_of([report.model_copy(update={"rows": rows})], "kernel:mine_n*")
    speedups = within_experiment(view, "kernel", NOISE)
    found = macros(macro_file(view, {"s": speedups}, []))
    for key in ("new/s/mine_n64", "new/s/mine/geomean"):
        value, low, high, unit, _ = found[key]
        assert "inconclusive" in value and low in value and float(low) < 1 < float(high) and "times" in unit
    assert float(found["new/s/mine_n128"][0]) == near(8)
    assert found["new/kernel/mine_n64"][0].startswith("8.6 (0.003")
    notes = [text.get_text() for text in drawn(view, speedups).figure.axes[0].texts]
    assert (notes[0], notes[-1]) == ("inconclusive", "inconclusive 2/3")


def test_a_run_of_other_benchmarks_gets_no_bars():
    speedups = between_runs(view_of([*two_runs(), layers_only("a")]), NOISE)
    assert {bar.series.run for bar in speedups.bars} == {two_runs()[1].run}
