"""Brief kernels on planted cards: a cause is named where its evidence adds up, and nowhere else."""

from functools import cache

import pytest

from gpubench.compare import compare_runs
from gpubench.report.terminal.comparison import print_comparison
from gpubench.store.manifest import Plan
from tests.support.compared import SETTINGS, planted_report, timed_row, with_manifest
from tests.support.real_runs import stored_report

MEASURED = ["bandwidth", "working_set", "launch_overhead"]
# The planted H100 launches in 1.25 µs, and reads its memory at 3200 GB/s and its L2 of 24 MiB at 5500.
CARDS = {
    "old": {},
    "quick": {"name": "Other", "graph_launch_us": 0.85},
    "slow": {"name": "Other", "graph_launch_us": 1.65},
    "unsure": {"name": "Other", "graph_launch_us": 0.85, "pass_noise": 0.4, "passes": 2},
    "disturbed": {"name": "Other", "graph_launch_us": 0.85, "disturbed": [("launch_overhead", 0)]},
    "narrow": {"name": "Other", "graph_launch_us": 0.85, "bandwidth_gbs": 2000},
    "cached": {"name": "Other", "caches": ((24 * 2**20, 8250),)},
    "wide": {"like": "h200", "caches": ((24 * 2**20, 5500),)},
}


@cache
def card(name):
    return planted_report(name, benchmarks=MEASURED, **CARDS[name])


def with_kernel(report, us, megabytes, curve):
    fields = {"params": {"curve": curve}, "bytes": megabytes * 1e6}
    row = timed_row([us * 1e-6] * 4, "operators").model_copy(update=fields)
    return report.model_copy(update={"rows": [*report.rows, row]})


def kernel(other, old_us, new_us, megabytes=0.001, curve="dense"):
    """A `dense` kernel may keep its data in a cache, and a `linear` one cannot."""
    reports = [
        with_kernel(card("old"), old_us, megabytes, curve),
        with_kernel(other, new_us, megabytes, curve),
    ]
    there, back = (compare_runs(each, SETTINGS).rows[-1] for each in (reports, reports[::-1]))
    assert there.cause == back.cause
    return there


@pytest.mark.parametrize(
    ("other", "new_us", "cause"),
    [
        ("quick", 2.6, "launch cost"),
        ("slow", 3.4, "launch cost"),
        ("quick", 3.4, "unexplained"),  # the other way
        ("quick", 2.0, "unexplained"),  # more than a launch saves
        ("quick", 2.85, "unexplained"),  # much less
        ("wide", 2.6, "unexplained"),  # The launches are alike.
        ("unsure", 2.6, "unexplained"),
        ("disturbed", 2.6, "unexplained"),
    ],
)
def test_a_launch_explains_only_what_it_saves(other, new_us, cause):
    row = kernel(card(other), 3.0, new_us)
    assert row.cause == cause
    assert f"{new_us:.2f} µs on {other} and 3.00 µs on old" in row.reason


def test_a_launch_is_no_cause_where_the_roof_pulls_the_other_way():
    assert kernel(card("quick"), 5.0, 4.6, 10, "linear").cause == "launch cost"
    assert kernel(card("narrow"), 6.0, 5.6, 10, "linear").cause == "unexplained"


def test_on_one_card_the_driver_is_behind_the_launch():
    device = {"name": card("old").manifest.device.name}
    row = kernel(with_manifest(card("quick"), device=device, software={"driver": "590"}), 3.0, 2.6)
    assert row.cause == "software stack" and "A launch in a graph takes" in row.reason


@pytest.mark.parametrize(
    ("other", "megabytes", "curve", "cause"),
    [
        ("cached", 11, "dense", "bandwidth"),
        ("cached", 11, "linear", "unexplained"),  # Its data comes from memory.
        ("cached", 1, "dense", "unexplained"),  # So few bytes cannot save so much.
    ],
)
def test_a_cache_explains_only_the_data_that_it_holds(other, megabytes, curve, cause):
    row = kernel(card(other), 4.0, 3.3, megabytes, curve)
    assert row.cause == cause
    assert ("The L2 bandwidth of cached is 1.50x that of old" in row.reason) == (cause == "bandwidth")


def test_data_that_outgrows_the_cache_does_not_gain_from_it():
    assert kernel(card("cached"), 40, 33, 110).cause == "unexplained"


def test_the_memory_does_not_explain_a_kernel_whose_data_stays_in_the_cache():
    assert kernel(card("wide"), 2.0, 1.85, 2).cause == "unexplained"
    assert kernel(card("wide"), 2.0, 1.85, 2, "linear").cause == "bandwidth"


def test_every_reason_of_the_stored_runs_is_sentences_that_name_both_cards():
    rows = compare_runs([stored_report("h100"), stored_report("h200")], SETTINGS).rows
    for reason in filter(None, (row.reason for row in rows)):
        assert reason[0].isupper() and reason.endswith(".") and "h100" in reason and "h200" in reason
        assert "baseline" not in reason and "None" not in reason


@pytest.mark.parametrize("edited", [False, True])
def test_the_hardware_is_not_the_only_cause_of_a_benchmark_whose_code_changed(edited):
    new = stored_report("h200")
    plans = [
        plan.model_copy(update={"method": "other"}) if edited and plan.benchmark == "model_decode" else plan
        for plan in new.manifest.plan.benchmarks
    ]
    manifest = new.manifest.model_copy(update={"plan": Plan(benchmarks=plans)})
    found = compare_runs([stored_report("h100"), new.model_copy(update={"manifest": manifest})], SETTINGS)
    reasons = {row.case: row.reason for row in found.rows}
    assert ("code differs too" in reasons["Llama-3.1-8B_fused_b1_c256"]) == edited
    assert "code differs" not in reasons["read_triton"]
    (decoding,) = (text for text in found.findings if text.startswith("At batch 1"))
    assert ("The cause is bandwidth" in decoding, "code for it differs" in decoding) == (not edited, edited)


def test_a_reason_stands_under_its_case(capsys):
    print_comparison(compare_runs([card("old"), card("quick")], SETTINGS), everything=True)
    assert "\nlaunch_overhead:graph\n    It measures the launch itself" in capsys.readouterr().out
