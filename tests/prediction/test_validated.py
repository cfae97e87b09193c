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
from tests.support.real_runs import SHIPPED, VALIDATION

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


def test_a_config_alone_predicts_the_measured_steps_within_their_bands(reports):
    measured_s = {(report.run, row.case): row.median_s for report in reports for row in report.rows}
    prediction = gpubench.predict("Llama-3.2-1B", SHIPPED, context=256)
    steps = [step for step in prediction.predictions if step.mode not in ("floor", "serving")]
    cards = {report.run: find_card(report.manifest.device).name for report in reports}
    # So a card on which eager mode counts as validated must ship with a steady host.
    assert Counter((step.run, step.mode) for step in steps if not step.notes) == {
        (run.name, mode): 3
        for run, mode in product(SHIPPED, ("eager", "graph", "fused"))
        if cards[run.name] in RANGES[mode].cards
    }
    for step in steps:
        case = f"Llama-3.2-1B_{step.mode}_b{step.batch}_c256"
        assert step.low_s < measured_s[step.run, case] < step.high_s
