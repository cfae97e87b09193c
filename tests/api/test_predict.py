import json
import shutil

import pytest
from typer.testing import CliRunner

import gpubench
from gpubench.base.errors import UserError
from gpubench.cli.app import build_app
from gpubench.models.catalog import resolve
from gpubench.models.trace_config import trace_decode
from gpubench.prediction.deployment import RESERVED_BYTES
from gpubench.prediction.modes import MODES
from gpubench.prediction.scaling import ANCHOR_BATCHES, trace_at
from gpubench.report.terminal.prediction import prediction_text
from tests.support import planted_curves
from tests.support.planted import plant_run
from tests.support.planted_models import ROOFS, TINY, TINY_MOE, plant_curved_run, write_config
from tests.support.real_runs import STORED

# Llama-3.1-8B with two layers: quick to trace, and as wide as a real model.
WIDE = {**resolve("Llama-3.1-8B").document, "num_hidden_layers": 2}
EMBEDDING, MATRICES = 128256 * 4096, 2 * 4096 * (2 * 4096 + 2 * 1024 + 3 * 14336)
PARAMS = 2 * EMBEDDING + MATRICES + 5 * 4096
READ_BYTES, KV_BYTES = 2 * (PARAMS - EMBEDDING), 2 * 2 * 1024 * 2
BYTES_PER_S, FLOPS_PER_S = 3200e9, 800e12


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    return tmp_path_factory.mktemp("prediction")


@pytest.fixture(scope="module")
def run(home):
    return plant_curved_run(home / "one", (*ROOFS, "model_decode")).folder


@pytest.fixture(scope="module")
def bare(home):
    return plant_run(home / "bare", like="h200", benchmarks=ROOFS, noise=0.0, pass_noise=0.0).folder


@pytest.fixture(scope="module")
def wide(home):
    return write_config(home / "wide.json", WIDE)


def steps(prediction):
    return {(step.mode, step.batch): step for step in prediction.predictions}


def floor(model, run, batch=1, context=256, **options):
    return gpubench.predict(model, run, batch=batch, context=context, mode="floor", **options)


def test_the_floor_is_the_slower_of_bytes_and_arithmetic(wide, run):
    prediction = floor(wide, run, batch=[4, 4096])
    assert (prediction.total_params, prediction.kv_bytes_per_token) == (PARAMS, KV_BYTES)
    small, large = prediction.predictions
    assert small.step_s == pytest.approx((READ_BYTES + 4 * 256 * KV_BYTES) / BYTES_PER_S)
    flops = READ_BYTES + 2 * 4 * 4096 * 256
    assert large.step_s == pytest.approx(4096 * flops / FLOPS_PER_S)
    turn = (READ_BYTES / BYTES_PER_S) / (flops / FLOPS_PER_S - 256 * KV_BYTES / BYTES_PER_S)
    (limits,) = prediction.limits
    assert limits.compute_bound_batch == pytest.approx(turn, abs=1)
    assert limits.products_compute_bound_batch == pytest.approx(250, abs=1)
    assert floor(wide, run, context=100_000).limits[0].compute_bound_batch is None
    assert prediction.runs[0].load_s == pytest.approx(2 * PARAMS / 50e9, rel=0.01)


def test_eager_and_graph_find_the_planted_devices_law(wide, run):
    found = steps(gpubench.predict(wide, run, batch=8, context=256))
    trace = trace_decode(resolve(wide).config(), 8, 256, transformers_version="5.17.0")
    assert found["graph", 8].step_s == pytest.approx(planted_curves.device_s(trace), rel=0.05)
    assert found["eager", 8].step_s > planted_curves.host_s(trace) > found["graph", 8].step_s
    for step in found.values():
        assert step.low_s <= step.step_s <= step.high_s
        assert step.step_s >= found["floor", 8].step_s
        assert sum(step.breakdown.model_dump().values()) == pytest.approx(step.step_s)
        assert (step.tag, step.notes, step.tokens_per_s) == ("Est.", [], pytest.approx(8 / step.step_s))


def test_fused_is_predicted_from_its_curves_for_one_gpu_and_the_runs_dtype(wide, tmp_path):
    planted = pytest.importorskip("tests.prediction.test_fused")
    rows = enumerate(planted.planted_rows())
    more = [
        planted_curves.row("operators", f"fused_{at}", row.median_s, dict(row.params)) for at, row in rows
    ]
    run = plant_curved_run(tmp_path / "fused", more_rows=more).folder
    step = steps(gpubench.predict(wide, run, batch=8, context=256, mode="fused"))["fused", 8]
    shape = planted.LARGE.model_copy(update={"windows": (None, None)})
    assert (step.step_s, step.fits) == (pytest.approx(planted.step_s(shape, 8, 256), rel=0.03), True)
    (gap,) = gpubench.predict(wide, run, batch=8, mode="fused", kv_dtype="fp8").unavailable
    assert (gap.mode, "with all in bf16" in gap.reason) == ("fused", True)


def test_the_answer_is_the_same_without_the_rows_of_measured_models(wide, run, tmp_path):
    stripped = shutil.copytree(run, tmp_path / run.name)
    shutil.rmtree(stripped / "raw" / "model_decode")
    assert gpubench.predict(wide, stripped, batch=1) == gpubench.predict(wide, run, batch=1)


def test_the_largest_batch_is_the_last_that_fits(wide, run):
    prediction = floor(wide, run, context=2048)
    most, stock = prediction.limits[0].max_batch, prediction.limits[0].max_batch_stock
    room = prediction.runs[0].memory_bytes - RESERVED_BYTES - 2 * PARAMS
    assert most == pytest.approx(room / (2048 * KV_BYTES), rel=0.03)
    assert stock == pytest.approx(most / 3, rel=0.03)  # one of two layers, copied for four query heads
    found = steps(gpubench.predict(wide, run, batch=[stock, stock + 1, most, most + 1], mode="graph"))
    assert [found["floor", batch].fits for batch in (most, most + 1)] == [True, False]
    assert [found["graph", batch].fits for batch in (stock, stock + 1)] == [True, False]


def test_narrower_dtypes_read_fewer_bytes_and_a_bound_needs_no_validation(wide, run):
    prediction = floor(wide, run, batch=64, weights_dtype="int4", kv_dtype="FP8")
    assert prediction.weight_bytes == 2 * PARAMS - 1.5 * MATRICES
    read_bytes = READ_BYTES - 1.5 * MATRICES + 64 * 256 * KV_BYTES / 2
    assert prediction.predictions[0].step_s == pytest.approx(read_bytes / BYTES_PER_S)
    assert prediction.notes == []
    (_, graph) = gpubench.predict(
        wide, run, batch=1, mode="graph", weights_dtype="int4", kv_dtype="fp8"
    ).predictions
    assert graph.notes[:2] == ["weights in another dtype", "a KV cache in another dtype"]


def test_fp8_weights_leave_attention_at_the_runs_own_peak(wide, run):
    (step,) = floor(wide, run, context=4096, weights_dtype="fp8").prefill
    pairs = 4096 * 4097 / 2
    assert step.breakdown.attention_s == pytest.approx(2 * pairs * 4 * 4096 / FLOPS_PER_S)
    assert step.breakdown.weights_s < 0.6 * 4096 * 2 * MATRICES / FLOPS_PER_S


@pytest.mark.parametrize(
    ("settings", "peak_tflops"),
    [
        ({"quant_method": "modelopt", "quant_algo": "FP8"}, 1500),
        ({"config_groups": {"all": {"weights": {"num_bits": 8, "type": "float"}}}}, 1500),
        ({"config_groups": {"all": {"weights": {"num_bits": 8, "type": "int"}}}}, 800),
    ],
)
def test_fp8_weights_have_the_fp8_roof_whichever_tool_made_them(run, tmp_path, settings, peak_tflops):
    quantized = {"quant_method": "compressed-tensors", **settings}
    prediction = floor(write_config(tmp_path / "m.json", quantization_config=quantized), run)
    assert prediction.runs[0].peak_tflops == pytest.approx(peak_tflops, rel=0.1)


def test_a_format_that_cannot_be_sized_is_refused_until_its_width_is_given(run, tmp_path):
    model = write_config(tmp_path / "m.json", WIDE, quantization_config={"quant_method": "aqlm"})
    with pytest.raises(gpubench.UserError, match=r"\(aqlm\) cannot be sized.*--weights-dtype"):
        floor(model, run)
    assert floor(model, run, weights_dtype="int4").weight_bytes == 2 * PARAMS - 1.5 * MATRICES


def test_fp32_is_not_priced_by_the_curves_of_bf16(wide, run):
    prediction = gpubench.predict(wide, run, batch=1, weights_dtype="fp32")
    assert {step.mode for step in (*prediction.predictions, *prediction.prefill)} == {"floor"}
    assert "curves are in bf16" in prediction.unavailable[-1].reason


def test_narrow_experts_do_not_narrow_the_attention_beside_them(run, tmp_path):
    experts = {"model_type": "mixtral", "num_local_experts": 64, "num_experts_per_tok": 1}
    quantized = {"quant_method": "mxfp4", "modules_to_not_convert": ["self_attn"]}
    model = write_config(tmp_path / "m.json", WIDE, **experts, quantization_config=quantized)
    found = steps(gpubench.predict(model, run, batch=1, context=256, mode="graph"))
    assert found["graph", 1].breakdown.weights_s == pytest.approx(
        found["floor", 1].breakdown.weights_s, rel=0.2
    )


def test_what_was_never_measured_is_named_and_has_a_wider_band(wide, run, tmp_path):
    prediction = gpubench.predict(wide, run, batch=[32, 65], context=[1024, 2049], mode="graph")
    graph = {(step.batch, step.context): step for step in prediction.predictions if step.mode == "graph"}
    assert [graph[shape].notes for shape in ((32, 1024), (65, 1024), (32, 2049))] == [
        [], ["the batch is outside 1 to 64"], ["the context is outside 256 to 2048"],
    ]  # fmt: skip
    widths = [graph[32, context].high_s / graph[32, context].step_s - 1 for context in (1024, 2049)]
    assert widths == pytest.approx([0.06, 0.12])
    assert [step.notes for step in prediction.prefill if step.context == 1024] == [[], []]
    text = prediction_text(prediction)
    assert (text.count("graph *"), text.count("floor *"), text.count("* marks")) == (3, 0, 1)
    other = write_config(tmp_path / "m.json", WIDE, model_type="granite")
    (_, step) = gpubench.predict(other, run, batch=1, context=256, mode="graph").predictions
    assert step.notes == ["the architecture is granite"]
    decode_only = write_config(tmp_path / "m.json", WIDE, model_type="qwen2")
    narrower = gpubench.predict(decode_only, run, batch=1, context=256, mode="graph")
    assert narrower.predictions[-1].notes == []
    assert narrower.prefill[-1].notes == ["prefill where the architecture is qwen2"]


def test_several_gpus_split_the_bytes_and_pay_for_the_all_reduce(wide, run):
    prediction = floor(wide, run, batch=16, gpus=4)
    parts = prediction.predictions[0].breakdown
    sent_bytes = 16 * 2 * (2 * 2 * 2 * 4096 + 128256) * 3 / 4
    assert parts.weights_s == pytest.approx(READ_BYTES / 4 / BYTES_PER_S)
    assert (prediction.runs[0].link_source, parts.communication_s) == (
        "datasheet NVLink",
        pytest.approx(sent_bytes / 450e9),
    )
    given = floor(wide, run, batch=16, gpus=4, link_gbs=10).predictions[0].breakdown
    assert given.communication_s == pytest.approx(sent_bytes / 10e9)
    # The cache has 8 heads, so 16 GPUs hold no less of it each.
    many = floor(wide, run, batch=16, gpus=16).predictions[0].breakdown
    assert many.attention_s == pytest.approx(parts.attention_s / 2)


def test_a_run_without_curves_gives_what_its_roofs_tell_and_the_reason(wide, bare):
    prediction = gpubench.predict(wide, bare, batch=1)
    assert list(steps(prediction)) == [("serving", 1), ("floor", 1)]
    assert {gap.mode for gap in prediction.unavailable} == {"eager", "graph", "fused", "prefill"}
    assert all("--only operators" in gap.reason for gap in prediction.unavailable)


def test_a_run_without_roofs_takes_the_datasheets_or_has_nothing(wide, tmp_path):
    known = floor(wide, plant_run(tmp_path / "known", benchmarks=["alloc"]).folder)
    assert known.runs[0].bandwidth_gbs == 3350
    assert "datasheet's pin rate" in known.notes[0]
    with pytest.raises(UserError, match="did not measure bandwidth"):
        floor(wide, plant_run(tmp_path / "unknown", name="New GPU", benchmarks=["alloc"]).folder)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"model_type": "unheard_of"}, "does not know the architecture 'unheard_of'"),
        ({"rope_scaling": {"rope_type": "dynamic", "factor": 2.0}}, "dynamic rotary"),
    ],
)
def test_a_model_that_cannot_be_traced_gets_its_floor_and_the_reason(run, tmp_path, changes, reason):
    prediction = gpubench.predict(
        write_config(tmp_path / "m.json", WIDE, **changes), run, batch=1, mode="graph"
    )
    assert (prediction.total_params, list(steps(prediction))) == (PARAMS, [("floor", 1)])
    assert reason in prediction.unavailable[0].reason


def test_a_config_that_asks_for_tuples_is_traced_all_the_same(run, tmp_path):
    model = write_config(tmp_path / "m.json", return_dict=False)
    assert gpubench.predict(model, run, batch=1, mode="graph").unavailable == []


def test_heads_that_form_no_groups_get_the_floor_alone(run, tmp_path):
    prediction = gpubench.predict(write_config(tmp_path / "m.json", num_key_value_heads=8), run, batch=1)
    assert list(steps(prediction)) == [("floor", 1)]
    assert "not a multiple of its KV heads" in prediction.unavailable[0].reason


def test_an_unknown_architecture_with_no_familiar_keys_is_refused(run, tmp_path):
    with pytest.raises(UserError, match=r"does not know.*no floor either"):
        floor(write_config(tmp_path / "m.json", {"model_type": "unheard_of", "width": 8}), run)


def test_a_config_that_leaves_its_shape_to_the_defaults_says_so(run, tmp_path):
    prediction = floor(
        write_config(tmp_path / "m.json", {"model_type": "llama", "num_hidden_layers": 1}), run
    )
    assert "no hidden_size" in prediction.notes[0]


def test_runs_are_ranked_by_cost_at_the_best_batch_within_the_limit(wide, run, bare, tmp_path):
    entry = {"provider": "a shop", "date": "2026-01-01", "source": "its list"}
    prices = [{"card": "H100", "usd_per_hour": 9.0, **entry}, {"card": "H200", "usd_per_hour": 3.6, **entry}]
    (tmp_path / "prices.yaml").write_text(json.dumps(prices))
    config = tmp_path / "config.yaml"
    config.write_text(json.dumps({"cost": {"prices": [str(tmp_path / "prices.yaml")]}}))
    cheap, dear = floor(wide, [run, bare], context=2048, max_ms_per_token=1, configfile=config).costs
    batch = int((1e-3 * 4600e9 - READ_BYTES) / (2048 * KV_BYTES))
    assert (cheap.run, cheap.rank, cheap.batch, dear.run, dear.rank) == ("bare", 1, batch, "one", 2)
    assert cheap.usd_per_million_tokens == pytest.approx(1e3 / cheap.tokens_per_s)

    (graph,) = gpubench.predict(wide, run, batch=1, mode="graph", max_ms_per_token=2).costs
    found = steps(gpubench.predict(wide, run, batch=[graph.batch, graph.batch + 1], mode="graph"))
    assert found["graph", graph.batch].step_s == pytest.approx(graph.ms_per_token / 1e3, rel=1e-3)
    assert found["graph", graph.batch].step_s <= 2e-3 < found["graph", graph.batch + 1].step_s
    (none,) = floor(wide, run, max_ms_per_token=0.01).costs
    assert (none.usd_per_million_tokens, "over the limit" in none.reason) == (None, True)


def test_cost_is_ranked_within_the_curves(run, tmp_path):
    prediction = gpubench.predict(
        write_config(tmp_path / "m.json"), run, batch=1, context=16, mode="graph", max_ms_per_token=1000
    )
    assert prediction.limits[0].max_batch_stock > 10_000
    assert prediction.costs[0].batch == prediction.costs[0].batch_limit == 2048


def test_an_unsteady_host_has_eager_times_only_on_request_and_no_rank_in_them(tmp_path):
    def ask(**options):
        model = write_config(tmp_path / "m.json", WIDE)
        return gpubench.predict(model, STORED / "h200", batch=1, context=16, max_ms_per_token=1000, **options)

    usual, asked = ask(), ask(mode="eager")
    assert {step.mode for step in (*usual.predictions, *usual.prefill)} == set(MODES) - {"eager"}
    assert {gap.mode for gap in usual.unavailable if "unsteady" in gap.reason} == {"eager", "prefill"}
    assert usual.costs[0].mode == "serving"
    assert any("unsteady" in note for note in steps(asked)["eager", 1].notes)
    assert asked.costs[0].rank is None and "unsteady" in asked.costs[0].reason


def test_a_card_with_no_price_gets_no_figure(wide, tmp_path):
    unpriced = plant_run(tmp_path / "new", name="New GPU", benchmarks=ROOFS).folder
    (cost,) = floor(wide, unpriced, max_ms_per_token=5).costs
    assert (cost.usd_per_million_tokens, cost.rank, "no price" in cost.reason) == (None, None, True)


@pytest.mark.parametrize("document", [TINY, TINY_MOE])
def test_a_trace_scales_to_any_batch(document, tmp_path):
    config = resolve(write_config(tmp_path / "m.json", document)).config()
    anchors = [trace_decode(config, batch, 32) for batch in ANCHOR_BATCHES]
    assert trace_at(307, *anchors) == trace_decode(config, 307, 32)
    assert trace_at(307, anchors[0], trace_decode(config, ANCHOR_BATCHES[1], 40)) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"batch": 0}, "batch.*greater than 0"),
        ({"context": "long"}, "context.*'long'"),
        ({"batch": range(1, 100)}, "Ask for fewer"),
        ({"mode": "quick"}, "mode.*'quick'"),
        ({"kv_dtype": "fp7"}, "kv_dtype.*'fp7'"),
        ({"gpus": 0}, "gpus"),
        ({"max_ms_per_token": float("nan")}, "max_ms_per_token"),
    ],
)
def test_a_bad_option_is_named(wide, run, options, message):
    with pytest.raises(UserError, match=message):
        gpubench.predict(wide, run, **options)


def test_the_command_prints_a_table_or_one_json_document(run, bare, tmp_path):
    model = write_config(tmp_path / "[bold]a_b & 50%.json", WIDE)
    arguments = [
        "predict",
        str(model),
        "--run",
        str(run),
        "--run",
        str(bare),
        "--batch",
        "1,2",
        "--mode",
        "graph",
    ]
    text = CliRunner().invoke(build_app(), arguments, catch_exceptions=False).stdout
    assert text.startswith("[bold]a_b & 50%: 1.49B parameters")
    assert "No prediction for graph, prefill on bare" in text
    document = json.loads(
        CliRunner().invoke(build_app(), [*arguments, "--json"], catch_exceptions=False).stdout
    )
    assert {
        "schema_version",
        "total_params",
        "active_params",
        "kv_bytes_per_token",
        "manifest",
    } <= document.keys()
    assert [(row["run"], row["mode"], row["batch"]) for row in document["predictions"]] == [
        ("one", "floor", 1), ("one", "graph", 1), ("one", "floor", 2), ("one", "graph", 2),
        ("bare", "floor", 1), ("bare", "floor", 2),
    ]  # fmt: skip


@pytest.mark.parametrize(
    "stated",
    [
        {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"},
        {"quant_method": "modelopt", "quantization": {"quant_algo": "FP8", "kv_cache_quant_algo": "FP8"}},
        {"quant_method": "compressed-tensors", "kv_cache_scheme": {"num_bits": 8, "type": "float"}},
    ],
)
def test_a_checkpoints_narrow_cache_is_the_default(run, tmp_path, stated):
    model = write_config(tmp_path / "config.json", TINY, quantization_config=stated)
    narrow, asked = floor(model, run, batch=1), floor(model, run, batch=1, kv_dtype="bf16")
    assert (narrow.kv_dtype, 2 * narrow.kv_bytes_per_token) == ("fp8", asked.kv_bytes_per_token)


def test_a_cache_of_unknown_size_is_refused(run, tmp_path):
    stated = {"quant_algo": "FP8", "kv_cache_quant_algo": "NVFP4"}
    with pytest.raises(UserError, match=r"nvfp4.*--kv-dtype"):
        floor(write_config(tmp_path / "config.json", TINY, quantization_config=stated), run)
