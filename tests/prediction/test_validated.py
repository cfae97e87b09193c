"""The validated range is that of the shipped runs, and `predict` agrees with what they measured."""

from collections import Counter
from itertools import product
from statistics import median

import pytest

import gpubench
from gpubench.analysis.datasheet import find_card
from gpubench.config.settings import load_settings
from gpubench.models.catalog import builtin_shapes
from gpubench.prediction import validated
from gpubench.prediction.cost import DEVICE_BAND, HOST_BAND
from gpubench.prediction.modes import MODES
from gpubench.prediction.modes.stock import PREFILL
from gpubench.report.stages import rows_and_roofs
from gpubench.store.runs import open_run
from tests.support.real_runs import SHIPPED, STORED, VALIDATION, named, stored_report, whole_report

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


def test_a_config_alone_predicts_the_measured_steps_within_their_bands():
    names = ("h100", "h200")
    measured_s = {(name, row.case): row.median_s for name in names for row in stored_report(name).rows}
    prediction = gpubench.predict("Llama-3.2-1B", [STORED / name for name in names], context=256)
    steps = [step for step in prediction.predictions if step.mode not in ("floor", "serving")]
    assert Counter((step.run, step.mode) for step in steps if not step.notes) == {
        ("h100", "eager"): 3, ("h100", "graph"): 3, ("h100", "fused"): 3,
        ("h200", "graph"): 3, ("h200", "fused"): 3,
    }  # fmt: skip
    for step in steps:
        case = f"Llama-3.2-1B_{step.mode}_b{step.batch}_c256"
        assert step.low_s < measured_s[step.run, case] < step.high_s


@pytest.mark.parametrize("folder", SHIPPED, ids=named)
def test_a_shipped_run_predicts_each_mode_that_is_validated_on_its_card(folder):
    """For eager mode, that needs a steady host. A band is an allowance, so single steps may miss it."""
    report, _ = whole_report(folder)
    card = find_card(report.manifest.device).name
    for mode in (mode for mode in ("eager", "graph", "fused") if card in RANGES[mode].cards):
        rows = [row for row in report.predictions if row.mode == mode]
        assert {row.reason for row in rows} == {None}
        assert median(abs(row.error) for row in rows) < (HOST_BAND if MODES[mode].host_paced else DEVICE_BAND)
