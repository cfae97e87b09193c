import pytest

from gpubench.prediction.curves import Curves
from gpubench.prediction.rows import prediction_rows
from tests.support.compared import timed_row
from tests.support.planted_curves import operator_rows
from tests.support.real_runs import stored_report


@pytest.mark.parametrize("name", ["launch_overhead", "model_decode", "gemm_sweep", "h2d", "operators", "own"])
@pytest.mark.parametrize(("timer", "unsteady"), [("wall", True), ("device", False)])
def test_a_host_that_slows_during_any_benchmark_is_unsteady(name, timer, unsteady):
    slowed = timed_row([1, 1, 1.6, 1], name, timer=timer)
    assert bool(Curves.from_rows([*operator_rows(), slowed]).unsteady) == unsteady


def test_one_stray_row_among_steady_ones_is_not_the_host():
    rows = [timed_row([1, slow], timer="wall") for slow in (1, 1.1, 2)]
    assert Curves.from_rows([*operator_rows(), *rows]).unsteady is None


@pytest.mark.parametrize(("run", "steady"), [("h100", True), ("h200", False)])
def test_the_page_predicts_eager_steps_on_a_steady_host_alone(run, steady):
    rows = prediction_rows(stored_report(run))
    assert {row.mode for row in rows if row.predicted_tokens_per_s} == {"graph", "fused"} | (
        {"eager"} if steady else set()
    )
    assert all("host was unsteady" in row.reason for row in rows if not row.predicted_tokens_per_s)
