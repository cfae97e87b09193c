"""Programs priced for made-up cards, whose law is known. Nothing here is a measurement."""

import json
import math
from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

import gpubench
from gpubench.analysis.datasheet import Card
from gpubench.analysis.program import Roofs
from gpubench.analysis.results import CacheTier, Roofline
from gpubench.api.predict import _PROGRAM_BENCHMARKS
from gpubench.benchmarks.operators import operators, training_curves
from gpubench.cli.app import build_app
from gpubench.config.families.operators import OperatorsSettings, TrainingSettings
from gpubench.config.settings import load_settings
from gpubench.operators.model import TensorSpec
from gpubench.operators.program import Call, Kernel, Program, Totals
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.program import Rates, predict_program
from gpubench.prediction.program.pricing import _dimensions, choices
from gpubench.prediction.program.scaling import Scaling
from gpubench.report.targets import named_targets
from gpubench.report.terminal.program_prediction import program_text
from gpubench.store.manifest import DeviceFacts, Manifest, Software, Tool
from tests.support import planted_curves, traces
from tests.support.real_runs import STORED

LAUNCH_S = 1e-6
# How many times its roofline's time a curve takes on the made-up cards.
SLOWDOWNS = {"broadcast": 2.0, "widen": 3.0, "convolution_backward": 4.0}
ADD = "1 add.Tensor bf16[8192,8192] bf16[8192,8192] 1"
ADD_BYTES = 6 * 8192**2
PRODUCT = "1 mm bf16[16384,16384] bf16[16384,16384]"
CONVOLUTION = (
    "1 convolution_backward bf16[64,64,64,64] bf16[64,64,64,64] bf16[64,64,3,3] (0) (1 1) (1 1) (1 1) false "
    "(0 0) 1 (true true false)"
)
seeded = settings(derandomize=True, max_examples=60, deadline=None)


def manifest(name, design="9.0", kind="cuda"):
    facts = DeviceFacts(kind=kind, name=name, compute_capability=design, memory_bytes=10**10)
    fixed = {"software": Software(python=None, torch=None), "gpubench": Tool(version="0")}
    return Manifest(run=name, preset="standard", date="2026-01-01T00:00:00Z", device=facts, **fixed)


@cache
def card(name, gbs=3000.0, tflops=800.0, sustained=800.0, curves=("operators",), stated=False):
    info = planted_curves.device_info()
    cases = {
        "operators": lambda: operators.cases(OperatorsSettings(dtype="half", grid="standard"), info),
        "training_curves": lambda: training_curves.cases(TrainingSettings(dtype="half", shrink=1), info),
    }
    rows = []
    for benchmark in curves:
        for case in cases[benchmark]():
            curve = case.params["curve"]
            if not curve.startswith(("block", "host", "fused")):
                ideal_s = LAUNCH_S + math.hypot(case.bytes / gbs / 1e9, case.flops / tflops / 1e12)
                seconds, work = SLOWDOWNS.get(curve, 1) * ideal_s, {"flops": case.flops, "bytes": case.bytes}
                rows.append(planted_curves.row(benchmark, case.name, seconds, dict(case.params), **work))
    roofline = Roofline(
        bandwidth_gbs=gbs,
        graph_launch_us=LAUNCH_S * 1e6,
        peak_tflops={"bf16": tflops, "fp32": 50},
        sustained_tflops={"bf16": sustained} if sustained else {},
        caches=[CacheTier(name="L2", bandwidth_gbs=8000, size_bytes=2**25)],
    )
    return Hardware(manifest(name), rows, roofline, datasheet(gbs * 1.1) if stated else None)


def datasheet(gbs):
    return Card(
        name="sheet", devices=["sheet"], source="made up", bandwidth_gbs=gbs, peak_tflops={"bf16": 990}
    )


def call(line, seconds, name="kernel", **fields):
    hidden = {"operator": line} if line else {"reason": "graph"}
    return Call(kernels=(Kernel(name=name, seconds=seconds),), **hidden, **fields)


def program(*calls, idle_s=0.0, on=("a",), **totals):
    busy_s = sum(each.share * each.seconds for each in calls)
    kernel_s = 0 if "cpu" in on else busy_s
    totals = Totals(steps=1, step_s=busy_s + idle_s, busy_s=busy_s, kernel_s=kernel_s, **totals)
    return Program(manifest=manifest(*on), totals=totals, calls=calls)


def estimate(recorded, target, source="a"):
    found = predict_program(recorded, "file", card("a") if source == "a" else source, [target])
    (only,) = found.predictions
    assert (
        only.low_s <= only.step_s <= only.high_s and only.kernel_low_s <= only.kernel_s <= only.kernel_high_s
    )
    assert sum(kind.seconds for kind in only.by_kind) == pytest.approx(only.kernel_s)
    return only


FASTER_MEMORY = {"name": "b", "gbs": 4500.0}
FOREIGN = ("other", "gfx94", "rocm")


@pytest.mark.parametrize("on", [("a",), ("other", "gfx94", "rocm")])
def test_a_datasheet_gets_the_lenders_efficiency_in_a_wider_band(on):
    lender, recorded = card("a", stated=True), program(call(ADD, LAUNCH_S + ADD_BYTES / 3e12), on=on)
    source = lender if on == ("a",) else None
    (found,) = predict_program(
        recorded, "file", source, [Hardware.of_card(datasheet(6600))], lender
    ).predictions
    assert found.method == ("scaled" if source else "curves")
    assert found.kernel_s == pytest.approx(LAUNCH_S + ADD_BYTES / 6e12, rel=0.02)
    measured = estimate(recorded, card("b", gbs=6000.0), source)
    assert found.kernel_high_s / found.kernel_s > 1.2 * measured.kernel_high_s / measured.kernel_s


def test_a_card_without_the_products_dtype_is_refused():
    old = Hardware.of_card(datasheet(300).model_copy(update={"peak_tflops": {"fp16": 65, "fp32": 8}}))
    with pytest.raises(gpubench.UserError, match="no bf16 peak"):
        predict_program(program(call(PRODUCT, 1e-2)), "file", None, [old], card("a", stated=True))


def test_its_own_card_gets_the_measured_times():
    recorded = program(call(ADD, 7e-3), call(None, 2e-3, share=0.5), idle_s=1e-3)
    found = estimate(recorded, card("a"))
    assert (found.method, found.kernel_s, found.step_s) == (
        "measured",
        pytest.approx(8e-3),
        pytest.approx(9e-3),
    )


@pytest.mark.parametrize("curves", [("operators",), ()])
@pytest.mark.parametrize(
    ("line", "seconds", "factor"),
    [(ADD, ADD_BYTES / 3e12, 2 / 3), (PRODUCT, 12e-3, 1), ("1 neg bf16[8]", 2e-6, 1), (ADD, 5e-3, 1)],
    ids=["memory", "arithmetic", "launch", "far from any roof"],
)
def test_a_call_follows_its_limiter(line, seconds, factor, curves):
    source, target = card("a", curves=curves), card(**FASTER_MEMORY, curves=curves)
    found = estimate(program(call(line, seconds)), target, source)
    assert (found.method, found.kernel_s / seconds) == ("scaled", pytest.approx(factor, rel=0.01))


@pytest.mark.parametrize(("outputs", "seconds"), [(1024, 12.6e-6), (1000, 6e-6)])
def test_the_band_holds_a_slow_kernel_that_one_card_alone_takes(outputs, seconds):
    """In the stored runs, this product with 1024 outputs takes 12.6 us on the H200 and 5.7 on the H100."""
    runs = [STORED / "h200", STORED / "h100"]
    h200, h100 = named_targets(runs, (), load_settings({}), benchmarks=_PROGRAM_BENCHMARKS)
    line = f"1 mm bf16[1,2048] bf16[2048,{outputs}|1,2048]"
    found = estimate(program(call(line, seconds)), h100, h200)
    assert found.kernel_low_s < 0.5 * seconds and found.kernel_high_s > seconds
    assert found.kernel_s == pytest.approx(5.7e-6, rel=0.12)


@pytest.mark.parametrize(("count", "idle_s", "factor"), [(20, 0, 4 / 3), (1, 2.0, 1)])
def test_a_long_step_runs_at_the_sustained_clock_and_an_idle_one_at_the_burst_clock(count, idle_s, factor):
    recorded = program(*[call(PRODUCT, 12e-3)] * count, idle_s=idle_s)
    found = estimate(recorded, card("hot", sustained=600.0))
    assert found.kernel_s / recorded.totals.kernel_s == pytest.approx(factor, rel=0.01)


def test_a_run_without_a_sustained_load_throttles_as_the_shipped_ones_do():
    recorded = program(*[call(PRODUCT, 12e-3)] * 20)
    quick, steady = (estimate(recorded, card("other", sustained=held)) for held in (None, 800.0))
    assert 1.1 < quick.kernel_s / steady.kernel_s < 1.25
    assert "no sustained load" in " ".join(quick.notes) and "sustained" not in " ".join(steady.notes)


def test_a_datasheet_stands_in_for_the_sources_run():
    recorded = program(call(ADD, ADD_BYTES / 1.5e12))
    source = Roofs(Roofline(), recorded.manifest.device, datasheet(1650), "datasheet", "sheet")
    found = estimate(recorded, card("b", stated=True), source)
    assert (found.method, found.kernel_s) == ("scaled", pytest.approx(ADD_BYTES / 3e12, rel=0.02))


@pytest.mark.parametrize(
    ("line", "nbytes", "slowdown"),
    [
        (ADD, ADD_BYTES, 1),
        ("1 mul.Tensor bf16[8192,8192] bf16[8192]", 4 * 8192**2, 2),
        ("1 copy_ fp32[8192,8192] bf16[8192,8192] false", 6 * 8192**2, 3),
        ("1 add.Tensor bf16[64,64,128,128|1048576,1,8192,64] fp64[] 1", 4 * 8192**2, 1),
    ],
)
def test_another_makers_call_is_priced_on_its_own_curve_whatever_it_took(line, nbytes, slowdown):
    for seconds in (1e-5, 1.0):
        found = estimate(program(call(line, seconds), on=FOREIGN), card("b"), None)
        assert (found.method, found.kernel_s) == ("curves", pytest.approx(slowdown * nbytes / 3e12, rel=0.03))


def test_the_training_curves_correct_the_price_and_narrow_the_band():
    recorded = program(call(CONVOLUTION, 1e-3), on=FOREIGN)
    without, having = (
        estimate(recorded, card("b", curves=c), None) for c in (("operators",), ("training_curves",))
    )
    (planted,) = (
        r for r in card("b", curves=("training_curves",)).rows if "n_backward_bf16_64x64x64" in r.case
    )
    assert (
        having.kernel_s == pytest.approx(planted.median_s, rel=0.01)
        and without.kernel_s < having.kernel_s / 2
    )
    assert having.high_s / having.step_s < without.high_s / without.step_s
    assert "training_curves" in " ".join(without.notes) and "training_curves" not in " ".join(having.notes)


@pytest.mark.parametrize(
    ("name", "least", "most"),
    [
        ("triton_poi_fused_convolution_0", 0.7, 0.8),
        ("nvjet_tst_64x8_64x16_4x1_v_bz_TNT", 0.7, 0.8),
        ("nvjet_tst_256x128_64x4_1x2_h_bz_coopA_TNT", 0.999, 1.001),
        ("triton_tem_fused_addmm_native_layer_norm_3", 0.999, 1.001),
        ("ncclDevKernel_AllReduce_Sum_bf16_RING_LL", 0.999, 1.001),
        ("mine", 0.8, 0.99),
    ],
)
def test_a_kernel_of_unknown_work_goes_by_its_name_in_a_band_that_holds_any_limiter(name, least, most):
    found = estimate(program(call(None, 1.0, name)), card(**FASTER_MEMORY))
    assert least < found.kernel_s < most and found.low_s < 2 / 3 and found.high_s > 1
    assert found.unknown_share == 1 and "unknown work" in " ".join(found.notes)


def test_with_no_roofs_of_the_source_an_unknown_kernel_keeps_its_time():
    found = estimate(program(call(None, 1.0), on=FOREIGN), card("b"), None)
    assert (found.low_s, found.step_s, found.high_s) == (0.5, 1.0, 2.0)


@pytest.mark.parametrize(("idle_s", "saved"), [(2e-5, 1 / 3), (1e-3, 0)])
def test_idle_time_stays_the_hosts(idle_s, saved):
    recorded = program(call(ADD, ADD_BYTES / 3e12), idle_s=idle_s)
    found = estimate(recorded, card(**FASTER_MEMORY))
    assert found.step_s == pytest.approx(recorded.totals.step_s - saved * recorded.totals.busy_s, rel=0.01)
    assert "host" in " ".join(found.notes)


def test_a_program_from_a_cpu_gets_its_floor():
    calls = Call(operator=PRODUCT, cpu_s=60), Call(operator="1 mine::scan fp32[8]", cpu_s=1)
    recorded = program(*calls, idle_s=5, on=("Xeon", None, "cpu"), peak_memory_bytes=10**11)
    found = estimate(recorded, card("b"), None)
    assert (found.method, found.fits) == ("floor", False)
    assert found.low_s == found.step_s == pytest.approx(2 * 16384**3 / 800e12 + LAUNCH_S)
    assert "its floor" in program_text(predict_program(recorded, "file", None, [card("b")]))


def test_a_run_without_roofs_is_refused():
    with pytest.raises(gpubench.UserError, match="has no roofs"):
        estimate(program(call(ADD, 1e-3)), Hardware(manifest("b"), [], Roofline(), None))


@seeded
@given(st.floats(1e-7, 1), st.floats(0, 2), st.floats(0, 1), st.sampled_from([1000.0, 3000.0, 4500.0]))
def test_scaling_stays_between_the_limiters_factors_and_can_be_undone(seconds, share, cached, gbs):
    ours, theirs = (Rates.of(each) for each in (card("a", curves=()), card("b", gbs, 400.0, 400.0, ())))
    there, back = Scaling(ours, theirs, 0.0), Scaling(theirs, ours, 0.0)
    nbytes = share * max(0.0, seconds - LAUNCH_S) * ours.memory
    scaled_s = there.scaled_s(seconds, nbytes, cached * nbytes, "bf16")
    assert min(1, 3000 / gbs) * (1 - 1e-9) <= scaled_s / seconds <= max(2, 3000 / gbs) * (1 + 1e-9)
    assert Scaling(ours, ours, 0.5).scaled_s(seconds, nbytes, cached * nbytes, None) == pytest.approx(seconds)
    if share <= 1:
        assert back.scaled_s(scaled_s, nbytes, cached * nbytes, "bf16") == pytest.approx(seconds)


@seeded
@given(st.lists(st.integers(2, 9), min_size=1, max_size=5), st.randoms(use_true_random=False))
def test_operands_that_lie_alike_have_one_dimension_and_the_dense_curve(shape, random):
    order = random.sample(range(len(shape)), len(shape))
    strides = [math.prod(shape[d] for d in order[: order.index(dim)]) for dim in range(len(shape))]
    tensor, plain = TensorSpec("bf16", tuple(shape), tuple(strides)), TensorSpec("bf16", tuple(shape))
    added = call(f"1 add.Tensor {tensor} {tensor} 1", 1.0)
    assert _dimensions([tensor, tensor]) == 1 and choices(added, added.operator, {})[0].curves == ("dense",)
    assert (_dimensions([tensor, plain]) > 1) == (order != sorted(order, reverse=True))


@seeded
@given(
    st.sampled_from(["mm", "addmm", "dot", "add", "copy_", "cat", "attention", "_softmax", "sum", "clone"]),
    st.lists(st.lists(st.sampled_from([0, 1, 3, 4096]), max_size=4), max_size=3),
    st.sampled_from([("a",), FOREIGN]),
)
def test_any_shapes_get_a_time(name, shapes, on):
    line = " ".join(["1", name, *(str(TensorSpec("bf16", tuple(shape))) for shape in shapes)])
    assert 0 < estimate(program(call(line, 1e-4), on=on), card(**FASTER_MEMORY)).kernel_s < math.inf


def test_the_command_prices_a_trace_for_the_shipped_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("gpubench.base.paths.SHIPPED", STORED)
    monkeypatch.chdir(tmp_path)
    recording = traces.Recording()
    recording.call("aten::add", 0, 130, traces.inputs([8192, 8192], [8192, 8192], "1"))
    path = recording.write(tmp_path / "step.json")
    done = CliRunner().invoke(build_app(), ["predict", str(path), "--run", "h100", "--run", "h200", "--json"])
    own, other = json.loads(done.stdout)["predictions"]
    assert (own["run"], own["kernel_s"]) == ("h100", pytest.approx(130e-6))
    assert (other["run"], other["kernel_s"]) == ("h200", pytest.approx(130e-6 * 3350 / 4800, rel=0.04))
    with pytest.raises(gpubench.UserError, match="no option of a model's"):
        gpubench.predict(path, "h200", batch=8)
    with pytest.raises(gpubench.UserError, match="There is no file"):
        gpubench.predict("missing.json.gz", "h200")
