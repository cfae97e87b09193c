"""The serving mode: planted rates are found, and its formulas keep their limits on random deployments."""

import json
import math
import random
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest

import gpubench
from gpubench.analysis.datasheet import find_card, named_card
from gpubench.base.errors import UserError
from gpubench.config.families import SERVING as SERVING_CURVES
from gpubench.models.catalog import resolve
from gpubench.models.sizes import model_sizes
from gpubench.prediction.curves import Unpredictable
from gpubench.prediction.deployment import Step
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.modes import MODES
from gpubench.prediction.modes.serving import server_of
from gpubench.prediction.question import Question
from gpubench.prediction.serving import kernels
from gpubench.prediction.serving.engines import constants
from gpubench.prediction.serving.link import link_of
from gpubench.prediction.serving.step import experts_hit, fullest_group
from gpubench.prediction.sizes import CacheLayer, Latent, Layout, ModelSizes, WeightGroup
from gpubench.report.efficiencies import reference_targets
from tests.support.planted_curves import row
from tests.support.planted_models import TINY, TINY_MOE, write_config
from tests.support.real_runs import stored_report

SERVING, ENGINES = MODES["serving"], tuple(constants().engines)
HEAD = WeightGroup("head", 5 * 10**8, False)
DENSE = ModelSizes(
    *("llama", (WeightGroup("dense", 7 * 10**9, True), HEAD), (CacheLayer(2048, 8),) * 32),
    *(32, 4096, 14336, 128_000, 32),
)
EXPERTS = replace(
    DENSE,
    weights=(WeightGroup("dense", 10**9, True), WeightGroup("expert", 3 * 10**10, True), HEAD),
    cache=(CacheLayer(1024, 4), CacheLayer(1024, 4, window=128)) * 16,
    experts=128,
    experts_per_token=8,
    layout=Layout(blocks=32, norms=65, expert_layers=32),
)
LATENT = replace(EXPERTS, cache=(CacheLayer(576, 1),) * 32, latent=Latent(1088, 320))
RECURRENT = replace(DENSE, cache=(), state_bytes=10**8, layout=Layout(32, 33, recurrent_layers=32))


@cache
def target(name):
    if name not in ("h100", "h200"):
        return Hardware.of_card(named_card(name))
    report = stored_report(name)
    return Hardware(report.manifest, report.rows, report.roofline, find_card(report.manifest.device))


shipped_targets = cache(reference_targets)


def deploy(sizes=DENSE, on="h200", **asked):
    model = SimpleNamespace(sizes=sizes, unknown=None, config=None)
    return Question.checked(**asked).deploy(model, target(on) if isinstance(on, str) else on)


def serve(batch, context=2048, **asked):
    on = deploy(**asked)
    return SERVING.estimate(on, Step(batch, on.lengths.context if on.lengths else context))


def random_questions(seed, count=40):
    rng = random.Random(seed)
    for _ in range(count):
        sizes, gpus = rng.choice((DENSE, EXPERTS, LATENT, RECURRENT)), rng.choice((1, 2, 8, 16))
        asked = {
            "sizes": sizes,
            "on": rng.choice(("h100", "h200", "B200", "L40S", "A100 SXM4 80GB")),
            "gpus": gpus,
            "expert_parallel": rng.choice((1, gpus)) if sizes.experts else 1,
            "engine": rng.choice((None, *ENGINES)),
            "weights_dtype": rng.choice((None, "fp8", "int4", "fp4")),
        }
        yield asked, *(round(2 ** rng.uniform(0, most)) for most in (10, 16, 13))


def test_a_step_grows_with_batch_and_context_and_never_beats_the_floor():
    for asked, batch, context, _ in random_questions(1):
        step, more, longer = (serve(batch + b, context * c, **asked) for b, c in ((0, 1), (1, 1), (0, 2)))
        assert deploy(**asked).floor(Step(batch, context)).total_s <= step.step_s * (1 + 1e-12)
        assert step.low_s <= step.step_s == pytest.approx(step.breakdown.total_s)
        assert step.step_s < min(more.step_s, step.high_s) and step.step_s <= longer.step_s
        assert (step.tpot_s, step.ttft_s, step.tokens_per_s) == (step.step_s, None, batch / step.step_s)


def test_requests_in_flight_keep_littles_law_and_the_cards_roofs():
    for asked, batch, prompt, output in random_questions(2):
        lengths = {"input_tokens": prompt, "output_tokens": output}
        step, more = serve(batch, **asked, **lengths), serve(2 * batch, **asked, **lengths)
        life_s = step.ttft_s + (output - 1) * step.tpot_s
        assert step.tokens_per_s * life_s == pytest.approx(batch * output)
        assert step.tpot_s <= more.tpot_s * (1 + 1e-12) and step.ttft_s < more.ttft_s
        assert step.tpot_s >= serve(step.running, step.context, **asked).step_s * (1 - 1e-12)
        on = deploy(**asked)
        assert step.low_ttft_s < step.ttft_s < step.high_ttft_s
        assert step.ttft_s > on.floor(Step(1, prompt, prompt)).total_s
        flops = batch * on.sizes.product_flops(prompt) / on.gpus
        assert flops / life_s < on.peak_tflops.value * 1e12


def test_a_large_step_reads_and_computes_at_the_runs_rates():
    rates, engine = kernels.kernels_of(target("h200")), constants().engines["vllm"]
    assert 0.85 < rates.weights_bytes_per_s / 4626e9 < 1 and 0.85 < rates.flops_per_s / 695e12 < 1.05
    short, long = (serve(64, context, engine="vllm").step_s for context in (4096, 8192))
    assert long - short == pytest.approx(64 * 4096 * 131072 / rates.cache_bytes_per_s, rel=0.01)
    few, many = (serve(batch, 1, engine="vllm").breakdown.weights_s for batch in (8192, 16384))
    assert many - few == pytest.approx(8192 * 15e9 / rates.flops_per_s / engine.compute_share, rel=0.01)


@pytest.mark.parametrize("engine", ENGINES)
def test_each_other_requests_prompt_stalls_a_request_once(engine):
    alone = serve(1, engine=engine, input_tokens=8000, output_tokens=1000)
    assert alone.tpot_s == serve(1, 8500, engine=engine).step_s
    busy = serve(32, engine=engine, input_tokens=8000, output_tokens=1000)
    stalls_s = 999 * (busy.tpot_s - serve(32, 8500, engine=engine).step_s) + busy.ttft_s - alone.ttft_s
    prompt_s = SERVING.estimate(deploy(engine=engine), Step(1, 8000, 8000)).step_s
    assert stalls_s == pytest.approx(31 * prompt_s, rel=0.05)


def test_requests_that_the_cache_cannot_hold_wait():
    asked = {"engine": "trtllm", "input_tokens": 8000, "output_tokens": 2000}
    most = serve(1, **asked).max_concurrency
    assert most == pytest.approx(0.9 * (150.1e9 - 15e9 - 2.2e9) / (10_000 * 131072), abs=1)
    full, over = serve(most, **asked), serve(3 * most, **asked)
    assert (full.fits, over.fits, over.running, over.tpot_s) == (True, False, most, full.tpot_s)
    assert over.tokens_per_s == pytest.approx(full.tokens_per_s, rel=0.01)
    assert over.ttft_s > 2 * 1999 * over.tpot_s
    assert serve(1, sizes=EXPERTS, on="L4", **asked).max_concurrency == 0


def test_an_engine_that_reserves_nothing_runs_as_many_as_fit_at_their_mean_length():
    step = serve(4096, engine="vllm", input_tokens=1000, output_tokens=8000)
    assert step.max_concurrency == pytest.approx((0.9 * 150.1e9 - 15e9 - 2.2e9) / (9000 * 131072), abs=1)
    assert step.running == pytest.approx(step.max_concurrency * 9000 / 5000, abs=2)


def test_the_floor_beside_waiting_requests_is_that_of_those_that_run():
    asked = {"batch": [8, 512], "input_tokens": 8000, "output_tokens": 1000, "mode": "serving"}
    *_, served, floor = gpubench.predict("Llama-3.1-8B", card="H100 SXM", **asked).predictions
    assert (floor.mode, floor.batch, floor.fits) == ("floor", 512, False)
    assert floor.step_s == pytest.approx((15e9 + served.running * 8500 * 131072) / 3350e9, rel=0.01)
    assert floor.step_s < served.tpot_s and served.tokens_per_s < floor.tokens_per_s


def test_a_cast_is_fused_only_where_the_scales_are_fixed():
    def small_s(sizes):
        return serve(1, sizes=sizes, engine="trtllm", weights_dtype="fp8").breakdown.small_operators_s

    one_s = kernels.kernels_of(target("h200")).small_s + constants().engines["trtllm"].small_kernel_us * 1e-6
    assert small_s(replace(DENSE, quantization="fp8")) - small_s(DENSE) == pytest.approx(4 * 32 * one_s)


def test_a_cache_with_fewer_heads_than_gpus_is_not_split_further():
    def attention_s(sizes, gpus):
        return serve(64, 8192, sizes=sizes, gpus=gpus, engine="vllm").breakdown.attention_s

    assert attention_s(EXPERTS, 8) == pytest.approx(attention_s(EXPERTS, 4), rel=0.01)
    assert attention_s(LATENT, 8) == pytest.approx(attention_s(LATENT, 2), rel=0.01)
    assert attention_s(DENSE, 8) < 0.6 * attention_s(DENSE, 4)


def test_the_experts_hit_are_those_of_a_simulated_router():
    rng = random.Random(3)
    for experts, per_token, tokens in ((8, 2, 4), (128, 8, 16), (256, 8, 64)):
        share = per_token / experts
        drawn = [1 - (1 - rng.betavariate(19 * share, 19 * (1 - share))) ** tokens for _ in range(20_000)]
        expected = experts * sum(drawn) / len(drawn)
        assert experts_hit(experts, per_token, tokens, 0.05) == pytest.approx(expected, rel=0.02)
        even = experts * (1 - (1 - share) ** tokens)
        assert experts_hit(experts, per_token, tokens, 1e-6) == pytest.approx(even, rel=1e-3)


@pytest.mark.parametrize(("experts", "per_token", "tokens"), [(16, 1, 1), (128, 8, 16), (128, 8, 4096)])
def test_the_fullest_group_is_that_of_a_simulated_router(experts, per_token, tokens):
    rng, share = np.random.default_rng(5), per_token / experts
    liked = rng.dirichlet([29 * share] * experts, 500)
    picks = np.stack([rng.multinomial(tokens * per_token, each) for each in liked]).reshape(500, 8, -1)
    expected = ((picks > 0).sum(2).max(1).mean(), picks.sum(2).max(1).mean())
    assert fullest_group(experts, per_token, 8, tokens, 1 / 30) == pytest.approx(expected, rel=0.1)


def test_expert_parallel_waits_for_the_fullest_gpu_but_has_wide_slices():
    def ratio(batch):
        dealt, sliced = (serve(batch, sizes=EXPERTS, gpus=8, expert_parallel=n).step_s for n in (8, 1))
        return dealt / sliced

    assert ratio(1) > 1 > ratio(256)


def test_the_typical_engines_band_spans_every_engine():
    for asked, batch, prompt, output in random_questions(4, count=10):
        asked |= {"input_tokens": prompt, "output_tokens": output}
        typical, *each = (serve(batch, **asked | {"engine": name}) for name in (None, *ENGINES))
        assert all(typical.low_s <= one.low_s and one.high_s <= typical.high_s for one in each)
        assert [step.engine for step in (typical, *each)] == ["typical", *ENGINES]


def test_an_engine_chooses_the_cache_only_where_nobody_states_it():
    assert deploy(engine="TensorRT-LLM", weights_dtype="fp8").kv_dtype == "fp8"
    assert deploy(engine="trtllm", weights_dtype="fp8", kv_dtype="bf16").kv_dtype == "bf16"
    assert deploy(engine="trtllm").kv_dtype == deploy(weights_dtype="fp8").kv_dtype == "bf16"


def test_a_shipped_cards_datasheet_predicts_as_its_run_does_in_a_wider_band():
    shipped = shipped_targets()
    lent = kernels.efficiencies(shipped)
    assert json.loads(kernels.SHIPPED.read_text()) == lent, "run python -m gpubench.report.efficiencies"
    run, card = (serve(32, on=on, engine="vllm") for on in (shipped[0], "H100 SXM"))
    assert card.step_s == pytest.approx(run.step_s, rel=0.04)
    assert card.high_s / card.step_s > run.high_s / run.step_s
    assert card.max_concurrency == pytest.approx(run.max_concurrency, abs=1)
    assert card.notes and not run.notes


def test_a_run_predicts_with_serving_curves_as_it_does_without():
    for asked, batch, prompt, output in random_questions(6, count=20):
        asked |= {"input_tokens": prompt, "output_tokens": output}
        for run in shipped_targets():
            without = replace(run, rows=[each for each in run.rows if each.traits is not SERVING_CURVES])
            whole, bare = (serve(batch, **asked | {"on": on}).step_s for on in (run, without))
            assert whole == pytest.approx(bare, rel=0.04)


def test_a_librarys_curves_replace_what_is_lent_and_our_own_kernels_only_raise_a_rate():
    def rates(slowed):
        whole = shipped_targets()[1]
        rows = [
            each.model_copy(update={"median_s": slowed * each.median_s})
            if each.traits is SERVING_CURVES and each.params["bits"] < 16
            else each
            for each in whole.rows
        ]
        return kernels.kernels_of(replace(whole, rows=rows))

    slow, plain, quick = map(rates, (2, 1, 0.5))
    assert slow.fp8_flops_per_s == pytest.approx(plain.fp8_flops_per_s / 2)
    assert slow.expert_fp8_flops_per_s == pytest.approx(plain.expert_fp8_flops_per_s / 2)
    assert slow.packed_flops_per_s == pytest.approx(plain.packed_flops_per_s, rel=0.02)
    assert quick.packed_flops_per_s == pytest.approx(2 * plain.packed_flops_per_s, rel=0.02)


def test_an_all_reduce_is_the_runs_or_else_the_published_one_on_the_cards_link():
    def seconds(on, nbytes):
        return link_of(on, 8, 1e-6).all_reduce_s(nbytes, 0)

    # Published for 8 H100s: 5.6 us for 32 kB, 15 us for 1 MB, and 1091 us for 268 MB.
    found = [seconds(target("h100"), n) for n in (2**15, 2**20, 2**28)]
    assert found == pytest.approx([5.6e-6, 15e-6, 1091e-6], rel=0.12)
    assert seconds(target("B200"), 2**28) == pytest.approx(seconds(target("h100"), 2**28) / 2, rel=0.01)
    pcie = target("L40S")
    assert seconds(pcie, 2**28) > 1.75 * 2**28 / 31.5e9
    timed = replace(
        pcie,
        rows=[row("all_reduce", "n8_4KiB", 40e-6, {"ranks": 8})],
        roofline=pcie.roofline.model_copy(update={"all_reduce_gbs": 10.0}),
    )
    assert seconds(timed, 1e8) == pytest.approx(40e-6 + 1.75e8 / 10e9)


def test_a_line_is_found_past_a_librarys_odd_kernel():
    points = [(2.0**n, 4e-6 + 2.0**n / 3e12) for n in range(20, 31)]
    assert kernels.line([*points, (2**25, 1e-3)]) == pytest.approx((4e-6, 3e12))
    assert kernels.line(points[:5]) is None


def test_what_cannot_be_served_is_refused_by_its_cause():
    with pytest.raises(Unpredictable, match="not in fp32"):
        server_of(deploy(weights_dtype="fp32"))
    with pytest.raises(Unpredictable, match="bf16 peak"):
        server_of(deploy(on="GB10"))
    for asked, cause in (
        ({"engine": "tgi"}, "vllm"),
        ({"input_tokens": 8}, "together"),
        ({"input_tokens": 8, "output_tokens": 0}, "output_tokens"),
        ({"input_tokens": 8, "output_tokens": 8, "context": 8}, "leave out --context"),
        ({"gpus": 4, "expert_parallel": 8}, "must divide"),
        ({"gpus": 4, "expert_parallel": 4}, "has none"),
    ):
        with pytest.raises(UserError, match=cause):
            deploy(**asked)


def test_a_models_blocks_are_counted_from_its_parameters(tmp_path):
    def layout(config):
        return model_sizes(resolve(write_config(tmp_path / "config.json", config)).config()).layout

    assert layout(TINY | {"num_hidden_layers": 3}) == Layout(blocks=6, norms=7)
    deepseek = {"model_type": "deepseek_v3", "num_hidden_layers": 3, "first_k_dense_replace": 1}
    assert layout(deepseek) == Layout(blocks=6, norms=13, expert_layers=2, shared_expert_layers=2)


def test_serving_comes_first_and_ranks_the_costs(tmp_path):
    model = write_config(tmp_path / "config.json", TINY_MOE)
    asked = {"engine": "sglang", "input_tokens": 100, "output_tokens": 50, "gpus": 2, "expert_parallel": 2}
    prediction = gpubench.predict(model, card=["B200", "H200"], batch=4, **asked)
    first = json.loads(prediction.model_dump_json())["predictions"][0]
    assert (first["mode"], first["engine"], first["context"]) == ("serving", "sglang", 125)
    assert math.isfinite(first["tpot_s"] + first["ttft_s"])
    assert [(cost.mode, cost.rank) for cost in prediction.costs] == [("serving", 1), ("serving", 2)]
