import csv
import io

import pytest

from gpubench.base import paths
from gpubench.compare.claims.judging import verify
from gpubench.compare.claims.model import Claim
from gpubench.compare.claims.reading import read_claims
from gpubench.compare.claims.writing import claims_of, claims_text
from tests.support.compared import SETTINGS, planted_report, slowed_report, stock_report
from tests.support.planted import Planted
from tests.support.real_runs import stored_report, whole_report

FLASH = {
    "benchmark": "attention",
    "case": "flash_bf16_t4096",
    "baseline": "efficient_bf16_t4096",
    "unit": "x",
}
LAUNCH = {"benchmark": "launch_overhead", "case": "eager", "unit": "us"}


def judge(report=None, **fields):
    claim = {"name": "n", "benchmark": "bandwidth", "case": "read_triton", "value": 3200, "unit": "GB/s"}
    return verify([Claim(**claim | fields)], report or stock_report("h100"), SETTINGS, "t").claims[0]


@pytest.mark.parametrize(
    ("fields", "verdict"),
    [
        ({}, "holds"),
        ({"value": 3.2, "unit": "TB/s", "benchmark": "Bandwidth", "case": "READ_TRITON"}, "holds"),
        ({"value": 2980, "unit": "GiB/s"}, "holds"),
        ({"value": 3200, "unit": "GiB/s"}, "fails"),
        ({"value": 2000}, "fails"),
        ({"value": 2000, "relation": ">="}, "holds"),
        ({"value": 2000, "relation": "<="}, "fails"),
        ({"value": 4000, "relation": ">="}, "fails"),
        ({"value": 3330, "relation": ">="}, "fails"),
        ({"value": 3080, "relation": "<="}, "fails"),
        ({"value": 3330, "relation": ">=", "tolerance": 0.05}, "holds"),
        ({"device": "H100 80G"}, "holds"),
        *(({"device": slip}, "inconclusive") for slip in ("H10O", "8", "A100, H1000")),
        *(
            ({"device": other}, "not-applicable")
            for other in ("A100", "H800", "B100", "A40", "AMD", "TPU v4", "GH200")
        ),
        ({"baseline": "read_triton", "case": "copy", "unit": "x", "value": 1.1, "tolerance": 0.5}, "fails"),
        ({"value": 4000, "tolerance": 0.25}, "holds"),
        ({"value": 3255, "tolerance": 0}, "inconclusive"),
        ({"unit": "tokens/s"}, "inconclusive"),
        ({"device": "A100 or h100"}, "holds"),
        ({"device": "H100 PCIe"}, "not-applicable"),
        (LAUNCH | {"value": 0.01, "unit": "ms"}, "holds"),
        (LAUNCH | {"value": 9}, "inconclusive"),
        (LAUNCH | {"value": 5}, "fails"),
        (FLASH | {"value": 1.95}, "holds"),
        (FLASH | {"value": 3}, "fails"),
        (FLASH | {"value": 1, "relation": "<=", "tolerance": 1}, "fails"),
        ({"baseline": "copy", "unit": "x", "value": 1 / 0.94, "tolerance": 0.01}, "holds"),
    ],
)
def test_verdicts(fields, verdict):
    assert judge(**fields).verdict == verdict


@pytest.mark.parametrize(
    ("planting", "verdict", "reason"),
    [
        ({"pass_noise": 0.2, "bandwidth_gbs": 2000}, "inconclusive", "both sides"),
        ({"passes": 1, "bandwidth_gbs": 2000}, "inconclusive", "single pass"),
        ({"wrong": ["bandwidth"], "bandwidth_gbs": 2000}, "fails", "wrong result"),
    ],
)
def test_a_doubtful_measurement_never_confirms_a_claim(planting, verdict, reason):
    claim = judge(planted_report("a", benchmarks=["bandwidth"], **planting), value=2000)
    assert claim.verdict == verdict and reason in claim.reason


def test_a_mistyped_case_gets_the_nearest_names():
    assert "Did you mean read_triton" in judge(case="raed_triton").reason
    assert "Did you mean bandwidth" in judge(benchmark="bandwith").reason


def test_a_case_that_the_device_cannot_run_is_not_applicable():
    claim = judge(stock_report("cpu"), benchmark="h2d", case="pinned_1MB")
    assert claim.verdict == "not-applicable" and "shares the host's memory" in claim.reason


def test_another_cards_claim_is_scaled_and_not_judged():
    h200 = stock_report("h200")
    rate, time = judge(h200, device="H100"), judge(h200, device="H100", unit="ms", value=10)
    assert (rate.verdict, rate.measured) == ("not-applicable", pytest.approx(4600, rel=0.01))
    assert (rate.scaled, time.scaled) == pytest.approx((3200 * 4800 / 3350, 10 * 3350 / 4800))
    assert "estimated" in rate.reason
    assert judge(stock_report("cpu"), device="H100", case="read").scaled == pytest.approx(
        3200 * 20 / 3350, rel=0.01
    )


def test_there_is_no_estimate_without_a_datasheet_or_for_the_hosts_work():
    assert "no datasheet for Z9" in judge(device="Z9").reason
    assert judge(device="H200", **LAUNCH).scaled is judge(device="Z9").scaled is None


@pytest.mark.parametrize(
    ("case", "why"),
    [
        ("working_set:read_512KiB", "the L2 bandwidth"),
        ("working_set:read_48MiB", "a cache serves"),
        ("h2d:pageable_16MB", "the host sets"),
        ("model_decode:SmolLM2-135M_graph_b1_c256", "something else limits"),
    ],
)
def test_a_case_is_not_scaled_by_a_roof_that_does_not_limit_it(case, why):
    claim = judge(stored_report("h200"), device="H100", case=case)
    assert claim.scaled is None and why in claim.reason


def test_a_median_that_most_passes_slowed_is_named_and_never_published():
    h200 = slowed_report()
    written = claims_of(h200, SETTINGS.noise, ["bandwidth"])
    assert [claim.case for claim in written] == ["copy", "copy_triton", "read_triton"]
    for device in ("H100", "H200"):
        assert "may be too slow" in judge(h200, case="add", value=4390, device=device).reason


@pytest.mark.parametrize(("value", "kept"), [(3, True), (0.7, False)])
def test_whether_a_speedup_keeps_its_direction(value, kept):
    assert judge(device="Z9", value=value, **FLASH).direction_kept is kept


def test_the_example_holds_the_shipped_h100s_figures():
    claims = read_claims(paths.CONFIG / "claims.example.csv")
    found = verify(claims, whole_report(paths.SHIPPED / "h100")[0], SETTINGS, "example").claims
    assert {claim.verdict for claim in found} == {"holds"}
    assert [claim.measured for claim in found] == pytest.approx([claim.value for claim in claims], rel=1e-3)
    assert not verify(claims, stock_report("cpu"), SETTINGS, "example").judged


@pytest.mark.parametrize(
    ("benchmark", "case", "unit", "why"),
    [
        ("launch_overhead", "eager", "us", "it depends on the host"),
        ("gemm_peak", "bf16_n8192_sustained", "TFLOP/s", "the clock held 1365 MHz (sw_power_cap)"),
    ],
)
def test_a_failure_names_what_can_explain_it(benchmark, case, unit, why):
    claim = Claim(name="c", benchmark=benchmark, case=case, value=5000, unit=unit)
    (judged,) = verify([claim], stock_report("h100"), SETTINGS, "t").claims
    assert judged.verdict == "fails" and why in judged.reason


def test_a_written_table_holds_on_a_rerun_and_fails_on_a_slower_one():
    claims = claims_of(stock_report("h100"), SETTINGS.noise, ["bandwidth", "attention:flash*"])
    rerun = planted_report(
        "b", seed=1, benchmarks=["bandwidth", "attention"], slowdown={"bandwidth:add": 1.2}
    )
    verdicts = {claim.case: claim.verdict for claim in verify(claims, rerun, SETTINGS, "t").claims}
    assert verdicts.pop("add") == "fails"
    assert list(verdicts.values()) == ["holds"] * 11


def test_a_written_table_has_speedups_no_wrong_results_and_no_formulas():
    cases = [
        Planted(name, {"baseline": "old"}, seconds, unit="us")
        for name, seconds in (("old", 2e-5), ("=1+1", 1e-5), ("bad", 1e-6))
    ]
    report = planted_report("a", benchmarks=[], extra={"mine": cases}, wrong=["mine:bad"])
    rows = list(csv.DictReader(io.StringIO(claims_text(claims_of(report, SETTINGS.noise), "a"))))
    assert [(row["case"], row["unit"]) for row in rows] == [("old", "us"), ("'=1+1", "us"), ("'=1+1", "x")]
    assert float(rows[2]["value"]) == pytest.approx(2, rel=0.02)


@pytest.mark.parametrize(("slowdown", "passed"), [(1.07, True), (1.2, False)])
def test_a_written_table_allows_for_another_card_of_the_model(slowdown, passed):
    claims = claims_of(planted_report("a", benchmarks=["gemm_peak"]), SETTINGS.noise)
    other = planted_report("b", benchmarks=["gemm_peak"], slowdown={"gemm_peak": slowdown})
    assert verify(claims, other, SETTINGS, "t").passed is passed
