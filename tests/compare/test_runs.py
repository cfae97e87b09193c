import json
from dataclasses import replace

import pytest

from gpubench.compare import compare_runs
from gpubench.config.settings import load_settings
from tests.support.compared import (
    SETTINGS,
    planted_report,
    slowed_report,
    stock_report,
    with_manifest,
    with_source,
)
from tests.support.planted import Planted
from tests.support.real_runs import stored_report

ROOFS = ["bandwidth", "gemm_peak"]
DECODE = "Llama-3.1-8B_{}_b1_c256"


def against_h100(report, settings=SETTINGS):
    comparison = compare_runs([stock_report("h100"), report], settings)
    return comparison, {f"{row.benchmark}:{row.case}": row for row in comparison.rows}


def test_more_bandwidth_reaches_the_graph_step_and_not_the_eager_one():
    _, rows = against_h100(stock_report("h200"))
    read, graph, eager = (
        rows[name]
        for name in ("bandwidth:read", *(f"model_decode:{DECODE.format(m)}" for m in ("graph", "eager")))
    )
    # The buffers are sized to the card, so the time is longer and the rate higher.
    assert read.low < 4600 / 3200 < read.high
    assert (read.verdict, read.cause) == (graph.verdict, graph.cause) == ("faster", "bandwidth")
    assert 1.1 < graph.speedup < graph.expected == pytest.approx(4600 / 3200, rel=0.01)
    assert (eager.verdict, eager.cause, eager.clock) == ("same", "host", "host")
    assert (rows["gemm_peak:bf16_n8192_burst"].verdict, rows["gemm_peak:bf16_n8192_burst"].cause) == (
        "same",
        None,
    )
    assert (
        "does not follow its roof. The memory bandwidth of h200 is 1.44x"
        in rows["gemv_decode:bf16_d4096_b1"].reason
    )


@pytest.mark.parametrize("order", [1, -1])
def test_the_sentence_on_eager_decode_is_about_the_wider_card(order):
    wide = planted_report("h200", like="h200", benchmarks=[*ROOFS, "model_decode"], launch_us=13)
    labelled = load_settings({"labels": {"h200": "The H200"}})
    findings = compare_runs([stock_report("h100"), wide][::order], labelled).findings
    (sentence,) = [each for each in findings if "eager" in each]
    assert sentence.startswith("The H200 has 1.44x the memory bandwidth of h100")
    assert "Llama-3.1-8B at batch 1 is no faster (0.77x), because the host" in sentence


def test_a_higher_peak_is_compute_also_under_the_power_cap():
    _, rows = against_h100(
        planted_report("b", name="Other", facts={"sm_count": 66}, peak_tflops={"bf16": 400}, benchmarks=ROOFS)
    )
    for regime in ("burst", "sustained"):
        row = rows[f"gemm_peak:bf16_n8192_{regime}"]
        assert (row.verdict, row.cause) == ("slower", "compute")
        assert row.expected == pytest.approx(0.5, rel=0.01)


def test_a_lower_power_limit_is_the_held_clock():
    capped = planted_report(
        "b", facts={"power_limit_w": 500}, sustained_share=0.7, sustained_clock_mhz=1110, benchmarks=ROOFS
    )
    comparison, rows = against_h100(capped)
    row = rows["gemm_peak:bf16_n8192_sustained"]
    assert (row.verdict, row.cause) == ("slower", "held clock or power cap")
    assert "1110 MHz on b and 1365 MHz on h100" in row.reason
    assert comparison.manifest_diff[0].field == "device.power_limit_w"


@pytest.mark.parametrize(("clock_mhz", "cause"), [(1560, "held clock or power cap"), (1300, "unexplained")])
def test_under_a_cap_a_rate_may_follow_the_clock_in_part_but_not_oppose_it(clock_mhz, cause):
    faster = planted_report(
        "b", like="h200", sustained_share=0.9, sustained_clock_mhz=clock_mhz, benchmarks=ROOFS
    )
    row = against_h100(faster)[1]["gemm_peak:bf16_n8192_sustained"]
    assert (row.verdict, row.cause) == ("faster", cause)
    assert f"The clock held {clock_mhz} MHz on b and 1365 MHz on h100" in row.reason
    assert ("on h100. That points the other way" in row.reason) == (cause == "unexplained")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"torch": "2.12.0"}, "software stack"),
        ({}, "unexplained"),
        ({"torch": "2.12.0", "name": "X"}, "unexplained"),
    ],
)
def test_a_cause_needs_evidence(change, cause):
    slow = planted_report("b", benchmarks=[*ROOFS, "attention"], slowdown={"attention:flash*": 1.2}, **change)
    _, rows = against_h100(slow)
    assert {(row.verdict, row.cause) for name, row in rows.items() if "flash" in name} == {("slower", cause)}
    assert {row.verdict for name, row in rows.items() if "flash" not in name} == {"same"}


def test_transformers_does_not_explain_a_kernel():
    slow = planted_report("b", benchmarks=["gemv_decode", "model_decode"], slowdown={"*:*": 1.3})
    _, rows = against_h100(with_manifest(slow, software={"libraries": {"transformers": "5.27.0"}}))
    assert rows["gemv_decode:bf16_d4096_b1"].cause == "unexplained"
    assert rows[f"model_decode:{DECODE.format('graph')}"].cause == "software stack"


def test_host_time_has_its_own_noise_which_the_config_sets():
    slow = planted_report("b", benchmarks=["launch_overhead"], slowdown={"launch_overhead": 1.1})
    assert [row.verdict for row in against_h100(slow)[1].values()] == ["same", "slower"]
    _, rows = against_h100(slow, load_settings({"noise": {"host_percent": 5}}))
    assert (rows["launch_overhead:eager"].verdict, rows["launch_overhead:eager"].cause) == ("slower", "host")


def test_all_of_a_cpu_is_host_time():
    slow = planted_report("b", like="cpu", benchmarks=["bandwidth"], slowdown={"bandwidth": 1.1})
    rows = compare_runs([stock_report("cpu"), slow], SETTINGS).rows
    assert {(row.clock, row.verdict) for row in rows} == {("host", "same")}


def test_what_cannot_be_compared_is_listed_and_has_no_speedup():
    def other_batch(row):
        return (
            replace(row, params=json.dumps({**json.loads(row.params), "batch": 2}))
            if "math" in row.case
            else row
        )

    other = planted_report(
        "b", benchmarks=["gemm_peak", "attention", "input_sweep"], peak_tflops={"fp8": None},
        edit=other_batch, wrong=["attention:flash*"], slowdown={"attention:flash*": 0.5},
    )  # fmt: skip
    comparison, rows = against_h100(other)
    left = {f"{item.benchmark}:{item.case}": item for item in comparison.uncompared}
    assert left["attention:flash_bf16_t128"].kind == "wrong result"
    assert left["attention:math_bf16_t128"].reason == "batch is 4 and 2"
    assert "no fp8 arithmetic" in left["gemm_peak:fp8_n8192_burst"].reason
    assert (left["bandwidth:copy"].kind, left["input_sweep:bf16_n8192_zero"].kind) == (
        "only in baseline",
        "only in run",
    )
    assert comparison.summaries[0].faster == 0
    cases = {f"{row.benchmark}:{row.case}" for row in stock_report("h100").rows + other.rows}
    assert sorted([*rows, *left]) == sorted(cases)


def test_only_a_tuned_shape_may_differ():
    def twice_the_rows(row):
        params = json.loads(row.params)
        doubled = json.dumps({**params, "m": 2 * params["m"]}) if params.get("tuned") else row.params
        return replace(row, params=doubled, flops=2 * row.flops, seconds=2 * row.seconds)

    comparison, rows = against_h100(planted_report("b", benchmarks=["gemm_peak"], edit=twice_the_rows))
    assert {name: row.verdict for name, row in rows.items()} == {
        "gemm_peak:bf16_tuned_burst": "same",
        "gemm_peak:bf16_tuned_sustained": "same",
    }
    assert sum(item.kind == "different work" for item in comparison.uncompared) == 7


def test_differences_that_matter_come_first():
    other = with_manifest(stock_report("h200"), date="2026-02-01T00:00:00Z", software={"driver": "590"})
    differences = against_h100(other)[0].manifest_diff
    matters = [item.matters for item in differences]
    assert matters == sorted(matters, reverse=True)
    by_field = {item.field: item.matters for item in differences}
    assert by_field["software.driver"] and by_field["device.name"] and not by_field["date"]


@pytest.mark.parametrize("slow_card", [0, 2, None])
def test_a_straggler_among_cards_of_one_model(slow_card):
    slow = {"sustained_share": 0.78, "sustained_clock_mhz": 1240}
    cards = [
        planted_report(
            f"card{at}",
            seed=at,
            facts={"uuid_hash": str(at)},
            benchmarks=ROOFS,
            **(slow if at == slow_card else {}),
        )
        for at in range(4)
    ]
    found = [each for each in compare_runs(cards, SETTINGS).findings if "straggler" in each]
    assert [each.split()[0] for each in found] == ([] if slow_card is None else [f"card{slow_card}"])
    assert all("gemm_peak (sustained)" in each and "1240 MHz against 1365" in each for each in found)


def test_one_run_has_costs_and_claims_but_no_rows(tmp_path):
    (tmp_path / "paper.csv").write_text(
        "name,benchmark,case,value,unit\nRead,bandwidth,read_triton,3.2,TB/s\n"
    )
    comparison = compare_runs(
        [stock_report("h100")], load_settings({"claims": [str(tmp_path / "paper.csv")]})
    )
    assert comparison.cost and not comparison.rows and not comparison.findings
    assert [(each.table, each.claims[0].verdict) for each in comparison.claims] == [("paper.csv", "holds")]


@pytest.mark.parametrize(("card", "cause"), [({}, "software stack"), ({"uuid_hash": "2"}, "unexplained")])
def test_an_edit_to_the_benchmark_is_a_cause_on_the_same_card_only(card, cause):
    slow = planted_report("b", benchmarks=["attention"], slowdown={"attention": 1.2}, facts=card)
    rows = compare_runs([with_source(stock_report("h100"), "1"), with_source(slow, "2")], SETTINGS).rows
    assert {(row.cause, "an edit to k.py" in row.reason) for row in rows} == {(cause, True)}


def test_a_roof_does_not_explain_itself_on_one_model():
    other = planted_report(
        "b", benchmarks=ROOFS, slowdown={"gemm_peak:*burst": 1.06}, facts={"uuid_hash": "2"}
    )
    row = against_h100(other)[1]["gemm_peak:bf16_n8192_burst"]
    assert (row.verdict, row.cause) == ("slower", "unexplained")
    assert "another card of the same model" in row.reason


def test_a_roof_that_one_run_lacks_sets_no_expectation():
    other = planted_report("b", seed=1, benchmarks=[*ROOFS, "gemm_sweep"])  # no launch time
    expected = [row.expected for row in against_h100(other)[1].values()]
    assert expected == pytest.approx([1] * len(expected), rel=0.02)


def test_a_throttle_reason_at_the_same_clock_is_no_cause():
    slow = planted_report("b", benchmarks=["attention"], slowdown={"attention": 1.2})
    rows = [row.model_copy(update={"throttle_reasons": ["sw_power_cap"]}) for row in slow.rows]
    assert {row.cause for row in against_h100(slow.model_copy(update={"rows": rows}))[1].values()} == {
        "unexplained"
    }


def test_disturbed_cases_are_named():
    slow = planted_report("b", benchmarks=["bandwidth"], slowdown={"bandwidth": 1.2})
    flagged = [row.model_copy(update={"flags": ["disturbed"]}) for row in slow.rows]
    comparison, rows = against_h100(slow.model_copy(update={"rows": flagged}))
    assert "other work disturbed it on b" in rows["bandwidth:copy"].reason
    assert any(each.endswith(f"itself move them: {len(rows)} on b.") for each in comparison.findings)


def test_gpu_software_does_not_matter_between_cpus():
    slow = planted_report("b", like="cpu", benchmarks=["bandwidth"], slowdown={"bandwidth": 1.5})
    comparison = compare_runs([stock_report("cpu"), with_manifest(slow, software={"cuda": "13"})], SETTINGS)
    assert {row.cause for row in comparison.rows} == {"unexplained"}
    assert [item.matters for item in comparison.manifest_diff if item.field == "software.cuda"] == [False]


@pytest.mark.parametrize(
    ("gain", "cause"), [(1.1, "bandwidth"), (1.04, "unexplained"), (0.9, "unexplained"), (2.5, "unexplained")]
)
def test_a_roof_explains_a_fair_part_of_its_own_gain(gain, cause):
    old, wide = stock_report("h100"), stock_report("h200")
    (row,) = (row for row in old.rows if row.case == "bf16_d4096_b1")
    times = {"median_s": row.median_s / gain, "pass_medians_s": [each / gain for each in row.pass_medians_s]}
    (found,) = against_h100(wide.model_copy(update={"rows": [row.model_copy(update=times)]}))[1].values()
    assert found.cause == cause


@pytest.mark.parametrize(
    ("benchmark", "factor", "same_card", "cause"),
    [
        ("gemm_peak", 1.06, True, "software stack"),
        ("gemm_peak", 1.06, False, "unexplained"),
        ("gemm_peak", 1.2, False, "software stack"),
        ("h2d", 1.4, True, "software stack"),
        ("h2d", 1.4, False, "host"),
    ],
)
def test_software_is_not_blamed_for_what_another_card_or_host_can_do(benchmark, factor, same_card, cause):
    card = {} if same_card else {"uuid_hash": "2"}
    other = planted_report(
        "b", benchmarks=[benchmark], slowdown={benchmark: factor}, torch="2.12", facts=card
    )
    rows = against_h100(other)[1].values()
    assert {(row.cause, "torch" in row.reason) for row in rows} == {(cause, True)}


def test_the_stored_runs_have_the_same_causes_either_way_round():
    reports = [stored_report("h100"), stored_report("h200")]
    there, back = (
        {(row.benchmark, row.case): row.cause for row in compare_runs(each, SETTINGS).rows}
        for each in (reports, reports[::-1])
    )
    assert there == back


def test_slowed_medians_are_named():
    rows = against_h100(slowed_report())[1].values()
    assert [row.case for row in rows if "on format1 may be too slow" in row.reason] == ["add", "read"]


def operator_between_the_cards(h100_s, h200_s, params, **fields):
    """The comparison of one case of `operators`, with these times on a planted H100 and H200."""
    reports = [
        planted_report(
            like,
            like=like,
            benchmarks=[*ROOFS, "launch_overhead"],
            extra={"operators": [Planted("one", {"dtype": "bf16", **params}, seconds, unit="us", **fields)]},
        )
        for like, seconds in (("h100", h100_s), ("h200", h200_s))
    ]
    return next(row for row in compare_runs(reports, SETTINGS).rows if row.benchmark == "operators")


def test_a_case_between_the_ridges_names_both_of_its_roofs():
    row = operator_between_the_cards(4e-4, 3.3e-4, {"curve": "linear"}, flops=2e11, bytes=1e9)
    assert "the bf16 peak on h200 and the memory bandwidth on h100" in row.reason


def test_a_host_call_without_flops_or_bytes_differs_by_the_host():
    row = operator_between_the_cards(2e-6, 4e-6, {"curve": "host_view"}, timer="wall")
    assert (row.verdict, row.cause) == ("slower", "host")


def test_a_tiny_product_that_takes_many_launches_is_not_put_down_to_latency():
    row = operator_between_the_cards(6e-6, 13e-6, {"curve": "linear"}, flops=2e6, bytes=2e6)
    assert row.cause == "unexplained" and "at most 11% of its roof" in row.reason


def test_the_stored_runs_differ_by_bandwidth_which_eager_decode_does_not_get():
    comparison = compare_runs([stored_report("h100"), stored_report("h200")], SETTINGS)
    faster = [row for row in comparison.rows if row.verdict == "faster"]
    assert {row.cause for row in faster if row.benchmark in ("bandwidth", "working_set")} == {"bandwidth"}
    assert sum(row.cause == "unexplained" for row in faster) < len(faster) / 5
    assert any(
        "yet its eager decode" in each and "host sets the pace" in each for each in comparison.findings
    )
    assert not any(item.matters for item in comparison.manifest_diff if "OPENBLAS" in item.field)


def test_the_stored_runs_eager_steps_are_neither_the_same_nor_no_faster():
    comparison = compare_runs([stored_report("h100"), stored_report("h200")], SETTINGS)
    (sentence,) = [each for each in comparison.findings if "eager" in each]
    assert "(inconclusive, 0.71x to 1.06x)" in sentence and "no faster" not in sentence
    rows = [row for row in comparison.rows if (row.expected or 0) > 1.4]
    assert {row.verdict for row in rows if row.low <= row.expected <= row.high} == {"faster", "inconclusive"}


def test_roofs_whose_passes_spread_have_no_ratio():
    wide = planted_report(
        "b", like="h200", benchmarks=["bandwidth", "model_decode"], passes=2, pass_noise=0.3
    )
    findings = against_h100(wide)[0].findings
    assert [each.startswith("b has an inconclusive multiple (") for each in findings].index(True) > 0
    assert not any("x the memory bandwidth" in each for each in findings)


def test_the_first_five_findings_of_the_stored_runs_are_the_sound_ones():
    comparison = compare_runs([stored_report("h100"), stored_report("h200")], SETTINGS)
    (fused,) = (row for row in comparison.rows if row.case == DECODE.format("fused"))
    roofs, decode, *rest = comparison.findings[:5]
    assert "x the memory bandwidth of h100" in roofs
    assert f"Llama-3.1-8B {fused.speedup:.2f}x as fast as h100 with fused kernels" in decode
    assert any("The host of h200 was unsteady" in each for each in rest)
    assert not any("eager" in each or "host of h100" in each for each in rest)


def test_a_finding_quotes_no_disturbed_step():
    wide = planted_report("b", like="h200", benchmarks=["model_decode"], disturbed=[("model_decode", 0)])
    assert not any("decodes" in each or "gains most" in each for each in against_h100(wide)[0].findings)


def test_among_three_runs_each_has_its_best_first_and_an_unsteady_host_is_named_once():
    unsteady = planted_report("a", benchmarks=["launch_overhead"], pass_noise=0.4)
    others = [stock_report("h200"), stock_report("h100")]
    assert (
        sum("host of a was unsteady" in each for each in compare_runs([unsteady, *others], SETTINGS).findings)
        == 1
    )
    findings = compare_runs([stock_report("cpu"), *others], SETTINGS).findings
    assert [each.split(" has ")[0] for each in findings[:2]] == ["h200", "h100"]
    assert not any("unsteady" in each for each in findings)
