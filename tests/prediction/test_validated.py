"""The validated range is that of the shipped runs, and `predict` agrees with what they measured."""

from collections import Counter
from itertools import product

import pytest

import gpubench
from gpubench.analysis.datasheet import find_card
from gpubench.config.settings import load_settings
from gpubench.models.catalog import builtin_shapes
from gpubench.prediction import validated
from gpubench.prediction.modes import MODES
from gpubench.prediction.modes.stock import PREFILL
from gpubench.report.stages import rows_and_roofs
from gpubench.store.runs import open_run
from tests.support.real_runs import SHIPPED, STORED, VALIDATION, stored_report

RANGES = {mode.name: mode.validated for mode in (*MODES.values(), PREFILL) if mode.validated}


@pytest.fixture(scope="module")
def reports():
    folders = [*SHIPPED, *VALIDATION]
    benchmarks = ["model_decode", "model_prefill"]
    return [rows_and_roofs(open_run(str(folder)), load_settings(), benchmarks) for folder in folders]


@pytest.mark.parametrize("kind", RANGES)
def test_the_range_claims_nothing_that_no_run_measured(reports, kind):
    claimed = RANGES[kind]
    for card in claimed.cards:
        rows = [
            row
            for report in reports
            if find_card(report.manifest.device).name == card
            for row in report.rows
            if row.params.get("mode", "prefill") == kind and row.correct and not row.details.get("experts")
        ]
        types = [builtin_shapes()[row.params["model"]]["config"]["model_type"] for row in rows]
        steps = [tuple(row.params[key] for key in ("batch", "context", "dtype")) for row in rows]
        claimed_steps = product(claimed.batches, claimed.contexts, [validated.DTYPE])
        assert set(product(claimed.model_types, claimed_steps)) <= set(zip(types, steps, strict=True))
        params = [row.details["parameters"] for row in rows]
        assert pytest.approx((min(params), max(params)), rel=0.01) == claimed.params
        assert claimed.params[0] <= min(params) and max(params) <= claimed.params[1]


def predicted(folders, reports):
    """Llama-3.2-1B's steps by its config alone, each with whether its band holds the measured time."""
    measured_s = {(report.run, row.case): row.median_s for report in reports for row in report.rows}
    for step in gpubench.predict("Llama-3.2-1B", folders, context=256).predictions:
        if step.mode not in ("floor", "serving"):
            case = f"Llama-3.2-1B_{step.mode}_b{step.batch}_c256"
            yield step, step.low_s < measured_s[step.run, case] < step.high_s


def test_a_config_alone_predicts_the_measured_steps_within_their_bands():
    names = ("h100", "h200")
    steps = list(predicted([STORED / name for name in names], map(stored_report, names)))
    assert Counter((step.run, step.mode) for step, _ in steps) == {
        ("h100", "eager"): 3, ("h100", "graph"): 3, ("h100", "fused"): 3,
        ("h200", "graph"): 3, ("h200", "fused"): 3,
    }  # fmt: skip
    assert all(inside and not step.notes for step, inside in steps)


def test_a_shipped_run_predicts_most_steps_of_each_mode_that_is_validated_on_its_card(reports):
    """For eager mode, that needs a steady host. A band is an allowance, so one step of three may miss it."""
    held = Counter(
        (step.run, step.mode) for step, inside in predicted(SHIPPED, reports) if inside and not step.notes
    )
    cards = {report.run: find_card(report.manifest.device).name for report in reports}
    assert {key for key, count in held.items() if count >= 2} == {
        (run.name, mode)
        for run, mode in product(SHIPPED, ("eager", "graph", "fused"))
        if cards[run.name] in RANGES[mode].cards
    }
