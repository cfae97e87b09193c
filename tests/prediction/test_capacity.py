"""Cards by name, the ranking of deployments, the short answer, and an engine's results against it."""

import json
import subprocess
import sys

import pytest

import gpubench
from gpubench.analysis.datasheet import load_cards, named_card
from gpubench.base.errors import UserError
from gpubench.config.settings import load_settings
from gpubench.importers.results.source import Layout
from gpubench.models import shapes
from gpubench.models.catalog import builtin_shapes, resolve
from gpubench.report.capacity import CAPACITY, DEPLOYMENTS
from gpubench.report.html.sections import Material, _serving
from gpubench.report.paper import build_kit
from gpubench.report.stages import analyse, rows_and_roofs
from gpubench.report.tables.runs import Runs
from gpubench.report.terminal.prediction import prediction_text
from gpubench.rerun.importing import import_results
from gpubench.rerun.origin import open_origin
from gpubench.rerun.rebuilding import rebuild
from gpubench.store.artifacts import read_manifests
from gpubench.store.runs import Run, open_run
from gpubench.workflow.capacity import capacity_of, checked
from tests.support.real_runs import stored_report

SMALL, LARGE = "Llama-3.1-8B", "Llama-3.1-70B"
LENGTHS = {"input_tokens": 1024, "output_tokens": 256}


def ask(model=LARGE, **options):
    return gpubench.predict(model, brief=True, **options)


@pytest.mark.parametrize(
    ("name", "card"),
    [
        *(("b200", "B200"), ("H100", "H100 SXM"), ("h100-sxm5", "H100 SXM"), ("H100 pcie", "H100 PCIe")),
        *(("4090", "RTX 4090"), ("rtx4090", "RTX 4090"), ("A100-80GB", "A100 SXM4 80GB"), ("t4", "T4")),
        *(("NVIDIA A100 80GB PCIe", "A100 PCIe 80GB"), ("AMD MI300X", "MI300X"), ("l40s", "L40S")),
    ],
)
def test_a_card_is_found_by_its_usual_names(name, card):
    assert named_card(name).name == card


def test_every_card_is_found_by_its_own_name_and_a_users_replaces_ours(tmp_path):
    assert all(named_card(card.name.lower()) is card for card in load_cards())
    (sheet := tmp_path / "cards.yaml").write_text("cards: {Ours: {devices: [NVIDIA B200], source: us}}")
    assert named_card("nvidia-b200", [sheet]).name == named_card("ours", [sheet]).name == "Ours"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"card": "A100"}, "may be any of 'A100 SXM4 40GB', 'A100 SXM4 80GB'"),
        ({"card": "B2000"}, "No datasheet.*B200"),
        ({"card": ""}, "No datasheet"),
        ({"card": "A10"}, "No datasheet"),
        ({"card": "A100 80GB", "weights_dtype": "fp8"}, "no fp8 peak"),
        ({"card": "T4", "weights_dtype": "bf16"}, r"no bf16 peak \(it has fp32, fp16\)"),
        ({"card": "RTX PRO 6000 Max-Q"}, "states no bandwidth"),
        ({"run": "a100"}, '--card "A100 SXM4 80GB"'),
        ({"run": "h1000"}, "Did you mean"),
        ({"batch": 8}, "Name a run"),
        ({"mode": "graph"}, "Name a run"),
        ({"mode": "all"}, "Name a run"),
        ({"mode": "graph", "against": "h100"}, "leave out --mode"),
    ],
)
def test_a_card_that_cannot_be_predicted_is_refused_with_the_cause(options, message):
    with pytest.raises(UserError, match=message):
        ask(**options)


def test_the_stored_sizes_are_those_of_the_built_models():
    assert json.loads(shapes.SHIPPED.read_bytes()).keys() == {
        resolve(name).digest for name in builtin_shapes()
    }
    for source in map(resolve, ("Llama-3.2-1B", "OLMoE-1B-7B")):
        assert shapes.model_of(source).sizes == shapes.ModelSteps(source, "bf16").sizes


def test_the_short_answer_has_serving_the_floor_and_the_cost_and_loads_no_torch():
    code = "import sys; from gpubench.cli.commands.predict import command; "
    code += f"command({SMALL!r}, card=['B200']); assert 'torch' not in sys.modules"
    text = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert [line.split()[1] for line in text.splitlines() if line.startswith("B200 ")] == [
        *["serving", "floor"] * 3,
        "datasheet",
    ]
    assert "cache holds" in text and "$/M tokens" in text and "Prefill" not in text


@pytest.fixture(scope="module")
def every_card():
    return ask(max_ms_per_token=30, **LENGTHS)


def test_every_card_is_ranked_or_listed_with_its_reason(every_card):
    found, text = every_card.options, " ".join(prediction_text(every_card).split())
    assert {each.card for each in found} == {card.name for card in load_cards()}
    assert all(each.card in text for each in found)
    assert {each.card for each in found if each.source == "measured"} >= {"H100 SXM", "H200"}
    priced = [each for each in found if each.rank]
    assert found[: len(priced)] == sorted(priced, key=lambda each: each.usd_per_million_tokens)
    unpriced = found[len(priced)]
    assert unpriced.batch and "no price" in unpriced.reason
    assert all(each.ms_per_token <= 30 if each.batch else each.reason for each in found)
    assert {each.weights_dtype for each in found if each.card.startswith("A100")} == {"bf16"}


def test_an_option_is_what_a_direct_question_gives_and_one_more_request_breaks_the_limit(every_card):
    best = next(each for each in every_card.options if each.run == "B200" and each.gpus == 4)
    batches = [best.batch, best.batch + 1]
    direct = ask(card="B200", gpus=4, weights_dtype=best.weights_dtype, batch=batches, **LENGTHS)
    at, above = (step for step in direct.predictions if step.mode == "serving")
    assert at.tpot_s * 1e3 == pytest.approx(best.ms_per_token) and at.fits and above.tpot_s > 0.03
    assert best.usd_per_million_tokens == pytest.approx(
        4 * best.price.usd_per_hour / 3.6e-3 / at.tokens_per_s
    )
    assert best.low_usd_per_million_tokens < best.usd_per_million_tokens < best.high_usd_per_million_tokens


def test_what_the_question_names_stays_fixed():
    found = ask(card=["B200", "H200"], gpus=2, weights_dtype="int4", max_ms_per_token=50)
    assert {(each.gpus, each.weights_dtype) for each in found.options} == {(2, "int4")}
    assert len(found.options) == len(found.costs) == 2


def test_the_large_model_costs_about_its_size_more_than_the_small_one():
    small, large = (ask(model, card="H100", **LENGTHS) for model in (SMALL, LARGE))
    assert "does not fit" in large.costs[0].reason
    wide = next(each for each in large.options if each.weights_dtype == "bf16")
    assert 6 < wide.usd_per_million_tokens / small.costs[0].usd_per_million_tokens < 14


@pytest.mark.parametrize(
    ("input_tokens", "output_tokens"), [(30_000, 3), (8000, 1), (30_000, 128), (8000, 64)]
)
def test_no_batch_beats_the_best_by_more_than_a_queues_last_gain(input_tokens, output_tokens):
    asked = {"card": "H100", "gpus": 1, "input_tokens": input_tokens, "output_tokens": output_tokens}
    (cost,) = ask("Llama-3.2-1B", **asked).costs
    batches = {cost.batch, *(round(1.3**power) for power in range(27))}
    steps = [
        s for s in ask("Llama-3.2-1B", batch=batches, **asked).predictions if s.mode == "serving" and s.fits
    ]
    most = max(step.tokens_per_s for step in steps)
    assert cost.tokens_per_s >= 0.98 * most
    shorter_queues = [step for step in steps if step.running < step.batch < cost.batch]
    assert all(step.tokens_per_s < cost.tokens_per_s for step in shorter_queues)
    assert cost.batch == steps[-1].running or cost.batch < steps[-1].batch


def test_a_model_that_barely_fits_is_also_costed_on_more_gpus():
    found = ask(card="B200")
    assert found.options[0].gpus > 1
    assert found.options[0].usd_per_million_tokens < found.costs[0].usd_per_million_tokens / 2
    assert not ask(SMALL, card="B200").options


def test_each_context_has_its_own_ranking_and_its_own_obstacles():
    found = ask(SMALL, card=["A10G", "L4", "B200"], context=[512, 4_000_000], max_ms_per_token=6)
    last = {(each.card, each.context): each.obstacle for each in found.options if each.gpus == 8}
    assert [last[card, 512] for card in ("A10G", "B200")] == ["data", None]  # The A10G states no link.
    assert [last[card, 4_000_000] for card in ("L4", "B200")] == ["memory", "limit"]
    assert "B200 (8 in fp8): Even batch 1 takes" in prediction_text(found)


def test_a_card_with_no_link_is_left_out_for_what_is_known_of_it():
    found = ask(SMALL, card="A10G", max_ms_per_token=1)
    assert "A10G (1 in bf16): Even batch 1 takes" in prediction_text(found)
    assert "--link-gbs" in prediction_text(ask(card="A10G"))


def test_a_card_that_cannot_serve_does_not_turn_the_others_costs_into_floors():
    served, other = ask(SMALL, card=["GB10", "B200"], mode="serving").costs
    assert served == ask(SMALL, card="B200").costs[0] and (other.card, other.obstacle) == ("GB10", "data")


def test_the_closing_lines_speak_only_of_rows_that_are_shown():
    text = prediction_text(ask(card="4090", gpus=1))
    assert "not one request fits" in text and "* marks" not in text and "Plan by" not in text


def test_a_card_has_one_name_whether_it_was_measured_or_not(every_card):
    rows = [line.split("  ")[0] for line in prediction_text(every_card).splitlines() if " run h100 " in line]
    assert set(rows) == {"H100 SXM"}


def imported(folder, stretch=1.0, old=False, **stated):
    """SGLang's lines for an engine that takes `stretch` times what is predicted for two H200."""
    steps = ask(card="H200", gpus=2, engine="sglang", batch=[4, 16], **LENGTHS).predictions
    lines = [
        {
            **{"backend": "sglang", "max_concurrency": step.batch, "completed": 100, **stated},
            **{"total_input_tokens": 102400, "total_output_tokens": 25600},
            **{"total_output_tokens_retokenized": 25600, "output_throughput": step.tokens_per_s},
            **{"median_itl_ms": 1, "median_ttft_ms": 100},
            "mean_e2e_latency_ms": 100 + 255 * step.tpot_s * 1e3 * stretch,
            **({} if old else {"mean_tpot_ms": step.tpot_s * 1e3 * stretch, "median_tpot_ms": 1}),
        }
        for step in steps
        if step.mode == "serving"
    ]
    (file := folder / "loads.jsonl").write_text("\n".join(map(json.dumps, lines)))
    import_results([file], "mine", load_settings(), Layout(), "H200", results=folder)
    return folder / "mine"


def test_an_imported_run_has_the_memory_of_its_card(tmp_path):
    assert ask(SMALL, run=imported(tmp_path)).costs[0].batch == ask(SMALL, card="H200").costs[0].batch


@pytest.mark.parametrize("old", [False, True], ids=["with TPOT", "with a median ITL and the latency"])
def test_a_planted_slowdown_is_found_in_an_engines_results(tmp_path, old):
    run = imported(tmp_path, stretch=1.2, old=old)
    loads = ask(against=run, card="H200", gpus=2).against
    assert [load.measured_ms_per_token / load.ms_per_token for load in loads] == pytest.approx([1.2, 1.2])
    assert all(load.tokens_per_s > load.measured_tokens_per_s for load in loads)
    for options, message in (
        ({"card": "H200"}, "do not say on how many GPUs. Give --gpus"),
        ({"card": "B200", "gpus": 2}, "are of an H200"),
        ({"card": "H200", "gpus": 1}, "does not fit"),
    ):
        with pytest.raises(UserError, match=message):
            ask(against=run, **options)


def test_what_the_results_state_is_used_and_never_overruled(tmp_path):
    run = imported(tmp_path, server_info={"model_path": "meta-llama/Llama-3.1-70B-Instruct", "tp_size": 2})
    assert {load.gpus for load in ask(against=run, card="H200").against} == {2}
    for model, gpus, message in ((LARGE, 4, "of 2 GPUs, not of 4"), (SMALL, 2, f"not of {SMALL}")):
        with pytest.raises(UserError, match=message):
            ask(model, against=run, card="H200", gpus=gpus)
    settings = load_settings({"capacity": {"models": []}})
    ((model, overlay),) = capacity_of([rows_and_roofs(open_run(run), settings)], settings).overlays
    assert (model, overlay.on.gpus, overlay.on.lengths) == (LARGE, 2, (1024, 256))


def test_the_page_and_the_kit_ask_for_what_the_results_lack_and_then_draw_them(tmp_path):
    reports = [stored_report("h200"), rows_and_roofs(open_run(imported(tmp_path)), load_settings())]
    asking = capacity_of(reports, load_settings({"capacity": {"models": []}}))
    (section,) = _serving(Material(Runs(reports, {}, load_settings().noise), None, {}, None, asking))
    assert not section.pictures and "capacity.deployments.mine" in section.empty
    assert section.note == section.empty  # which the page shows where there are figures too

    own = {"models": [SMALL], "cards": ["B200"], "deployments": {"mine": {"model": LARGE, "gpus": 2}}}
    settings = load_settings({"capacity": own, "paper": {"contents": [CAPACITY, DEPLOYMENTS]}})
    kit = build_kit(reports, settings, capacity=capacity_of(reports, settings))
    assert kit.notes == []
    assert [(each.kind, each.name) for each in kit.floats] == [
        (kind, name) for name in (CAPACITY, DEPLOYMENTS) for kind in ("figure", "table")
    ]
    assert kit.files["figures/deployments.csv"].count(b"mean TPOT") == 2
    assert b"B200: from its datasheet" in kit.files["figures/capacity.caption.tex"]


@pytest.mark.parametrize(("page_in", "whole"), [(7.0, True), (5.0, False)])
def test_each_printed_part_of_the_ranking_names_its_card_and_weights(page_in, whole, monkeypatch):
    monkeypatch.setattr("gpubench.report.paper.figures.FORMATS", ("pdf",))
    settings = load_settings({"paper": {"contents": [CAPACITY], "page_in": page_in}})
    reports = [stored_report("h100"), stored_report("h200")]
    kit = build_kit(reports, settings, capacity=capacity_of(reports, settings))
    tables = [text for text in kit.files.values() if text.startswith(rb"\begin{tabular}")]
    assert tables and (len(tables) == 1) == whole
    assert all(b"Model & Card & From & Weights" in text for text in tables)


def test_a_rerun_lays_the_engines_results_over_the_new_run_of_their_card(tmp_path):
    own = {"models": [], "deployments": {"mine": {"model": LARGE, "gpus": 2}}}
    settings = load_settings({"capacity": own, "paper": {"contents": [DEPLOYMENTS]}})
    reports = [stored_report("h200"), analyse(open_run(imported(tmp_path, old=True)), settings)]
    kit = build_kit(reports, settings, capacity=capacity_of(reports, settings))
    (given := tmp_path / "given.png").write_bytes(kit.files["figures/deployments_page.png"])
    origin, run = open_origin(given, settings, tmp_path), Run(tmp_path / "new")
    manifest = reports[0].manifest.model_copy(update={"run": "new"})
    new = reports[0].model_copy(update={"run": "new", "manifest": manifest})
    (file,) = rebuild(origin, origin.originals[0], run, new, tmp_path, settings).files
    assert {each.run for each in read_manifests(file)} == {"mine", "new"}
    assert not rebuild(origin, origin.originals[0], run, stored_report("h100"), tmp_path, settings).files


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"cards": ["A100"]}, "capacity.cards.*any of"),
        ({"models": ["none.json"]}, "capacity.models.*no file"),
        ({"engine": "tgi"}, "capacity.*engine"),
        ({"deployments": {"mine": {"weights_dtype": "fp7"}}}, "capacity.deployments.mine.*fp7"),
    ],
)
def test_a_bad_capacity_section_is_named(own, message):
    with pytest.raises(UserError, match=message):
        checked(load_settings({"capacity": own}))
