import functools
import io
import itertools
import re
from dataclasses import replace

import pypdf
import pytest
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.text import Text
from PIL import Image

from gpubench.base.errors import UserError
from gpubench.config.families import ALLOC, BUILTIN
from gpubench.config.families.record import Sweep
from gpubench.report import figures
from gpubench.report.figures.chart import Options
from gpubench.report.paper.legibility import outline
from gpubench.report.run_figures import render_figure, write_figures
from gpubench.report.style import PAGE_IN, styled
from gpubench.store.artifacts import read_manifest, read_manifests
from tests.support.paper import COLUMN_IN
from tests.support.planted import BENCHMARKS, Planted
from tests.support.planted_reports import EXPERIMENT, LABELS, WRONG_CASE, analysed, layers_only, whole

SEVERAL_GPUS = ("p2p", "all_reduce")  # the whole planted runs have one
NAMES = [
    *(name for name in figures.figure_names([]) if name not in (*SEVERAL_GPUS, "layer_decode")),
    f"experiment_{EXPERIMENT}",
]


def reports(*likes):
    return [whole(like)[0] for like in likes]


def drawn_texts(chart, monkeypatch):
    """Each text that reaches the picture, with its outline in pixels."""
    found, draw = [], Text.draw

    def record(text, renderer):
        draw(text, renderer)
        if text.get_visible() and text.get_text():
            found.append(text)

    with monkeypatch.context() as patch:
        patch.setattr(Text, "draw", record)
        chart.pixels()
    with styled(chart.font):
        return [(text, outline(text)) for text in found]


def assert_legible(chart, width_in, monkeypatch):
    texts, page = drawn_texts(chart, monkeypatch), chart.figure.bbox
    assert chart.figure.get_figwidth() == width_in
    assert len(texts) > 3
    names = [axis.label for ax in chart.figure.axes for axis in (ax.xaxis, ax.yaxis)]
    assert all(name.get_visible() for name in names if name.get_text())
    for text, box in texts:
        assert text.get_fontsize() >= 7
        assert not text.get_parse_math()
        assert all(page.contains(*corner) for corner in box.vertices), f"{text} is cut off"
    for (one, first), (other, second) in itertools.combinations(texts, 2):
        assert not first.intersects_path(second, filled=True), f"{one} touches {other}"


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    ("likes", "width_in"),
    [(["h100"], COLUMN_IN), (["h100", "h200"], COLUMN_IN), (["h100", "h200", "cpu"], PAGE_IN)],
)
def test_text_is_large_whole_and_apart(name, likes, width_in, monkeypatch):
    assert_legible(figures.draw(name, reports(*likes), LABELS, width_in), width_in, monkeypatch)


@functools.cache
def node(cards):
    """A machine whose link from card 0 to card 1 gives wrong results."""
    pairs = [
        Planted(f"{a}_to_{b}", {"source": str(a), "target": str(b)}, 1 / 24.6, "wall", "GB/s", bytes=1e9)
        for a, b in itertools.permutations(range(cards), 2)
    ]
    sums = [
        Planted(f"n{cards}_{size}", {"ranks": cards}, 1e-5 + size / 2e11, "wall", "GB/s", bytes=size)
        for size in (4096, 2**24, 2**30)
    ]
    extra = {"p2p": pairs, "all_reduce": sums}
    return analysed(f"n{cards}", benchmarks=[], extra=extra, wrong=["p2p:0_to_1"], passes=2, repetitions=2)[0]


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("name", SEVERAL_GPUS)
@pytest.mark.parametrize(("cards", "width_in"), [([8], COLUMN_IN), ([16], COLUMN_IN), ([2, 8, 16], PAGE_IN)])
def test_the_links_between_gpus_are_legible(name, cards, width_in, monkeypatch):
    assert_legible(figures.draw(name, list(map(node, cards)), {}, width_in), width_in, monkeypatch)


def test_the_matrix_gives_a_wrong_pair_no_rate_and_states_its_intervals():
    chart = figures.draw("p2p", [node(8)], width_in=COLUMN_IN)
    (ax,) = chart.figure.axes
    assert len(ax.texts) == ax.collections[0].get_array().count() == 8 * 7 - 1
    assert [line.get_xydata().tolist() for line in ax.lines] == [[[1.5, 0.5]]]
    reach = float(re.search(r"intervals within ([\d.]+)%", chart.caption)[1])
    assert 0 < (100 * (chart.data["value_high"] / chart.data["value"] - 1)).max() <= reach


def test_the_layers_figure_marks_the_ridge_of_each_precision(monkeypatch):
    both = [layers_only("a"), layers_only("a").model_copy(update={"run": "b"})]
    chart = figures.draw("layer_decode", both, width_in=COLUMN_IN)
    first, second = chart.figure.axes
    assert [text.get_text().partition(":")[0] for text in second.texts] == ["bf16", "fp8"]
    marked = [line.get_xdata()[0] for line in first.lines if line.get_marker() == "d"]
    assert marked == [line.value for line in chart.lines[:2]] == pytest.approx([200, 300], rel=0.03)
    assert_legible(chart, COLUMN_IN, monkeypatch)


def test_a_label_is_shown_as_typed_and_an_endless_one_is_cut(monkeypatch):
    labels = {"h100": LABELS["h100"], "h200": "wide " * 5000}
    chart = figures.draw("gemm_sweep", reports("h100", "h200"), labels, COLUMN_IN)
    shown = [text.get_text() for text, _ in drawn_texts(chart, monkeypatch)]
    assert LABELS["h100"] in shown
    assert any(text.startswith("wide") and text.endswith("…") for text in shown)
    assert_legible(chart, COLUMN_IN, monkeypatch)


@pytest.mark.parametrize("like", ["h100", "cpu"])
def test_the_full_roofline_places_every_case_inside_a_panel(like):
    (report,) = reports(like)
    chart = figures.draw("roofline_all", [report])
    data, (main, side) = chart.data.set_index(["benchmark", "case"]), chart.figure.axes
    assert sorted(data.index) == sorted(row.key for row in report.rows)
    for row in report.rows:
        place = data.loc[row.key]
        if row.flops:
            assert place["tflops"] == pytest.approx(row.flops / row.median_s / 1e12)
            assert main.viewLim.contains(row.flops / row.bytes, place["tflops"])
        else:
            assert side.viewLim.containsx(place["percent_of_limit"])
    dots = [each for ax in (main, side) for each in ax.collections if isinstance(each, PathCollection)]
    assert sum(len(each.get_offsets()) for each in dots) == len(report.rows)
    crosses = [line for ax in (main, side) for line in ax.lines if line.get_marker() == "x"]
    assert sum(len(line.get_xdata()) for line in crosses) == sum(row.correct is False for row in report.rows)


def test_the_roofline_tells_an_experiment_s_implementations_apart():
    (legend,) = figures.draw("roofline_all", reports("h100")).figure.legends
    marks = zip(legend.get_texts(), legend.legend_handles, strict=True)
    own = {text.get_text(): mark.get_marker() for text, mark in marks if EXPERIMENT in text.get_text()}
    assert f"{EXPERIMENT}: torch" in own and len(set(own.values())) == 2


def test_the_roofline_has_a_marker_for_each_of_five_implementations():
    cases = [Planted(name, {}, 1e-3, "device", "ms", 1e10, 1e9, 0, name) for name in "abcde"]
    chart = figures.draw("roofline", [analysed("a", benchmarks=[], extra={"k": cases})[0]])
    (dots,) = (each for each in chart.figure.axes[0].collections if isinstance(each, PathCollection))
    assert len({path.vertices.tobytes() for path in dots.get_paths()}) == 5


def test_tiny_operators_stand_on_the_edge_and_do_not_squeeze_the_rest():
    tiny = [Planted("add_1", {"curve": "add", "dtype": "bf16"}, 2e-6, "device", "us", flops=1, bytes=6)]
    benchmarks = ["bandwidth", "gemm_peak", "gemv_decode"]
    chart = figures.draw("roofline_all", [analysed("a", benchmarks=benchmarks, extra={"operators": tiny})[0]])
    main = chart.figure.axes[0]
    assert main.get_ylim()[0] > 0.01
    assert [[1 / 6, main.get_ylim()[0]]] in [line.get_xydata().tolist() for line in main.lines]
    assert chart.data.set_index("case").loc["add_1", "tflops"] == pytest.approx(5e-7, rel=0.02)


def test_cases_without_flops_stand_against_their_own_limit():
    data = figures.draw("roofline_all", reports("h100")).data.set_index(["benchmark", "case"])[
        "percent_of_limit"
    ]
    assert data["bandwidth", "copy"] == pytest.approx(94, abs=1)
    assert data["h2d", "pinned_1000MB"] == pytest.approx(100 * 50 / 63, abs=1)  # PCIe 5.0 x16
    assert data["launch_overhead", "eager"] == pytest.approx(12.5, abs=0.5)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("benchmarks", "missing"),
    [
        ([], "memory roof"),
        (["alloc"], "compute roof"),
        (["bandwidth", "working_set"], "compute roof"),
        (["gemm_peak", "gemv_decode", "workload_sweep"], "memory roof"),
        (["model_decode", "d2h"], "launch ceiling"),
    ],
)
def test_a_partial_run_of_one_pass_gets_a_roofline_that_says_what_is_missing(
    benchmarks, missing, monkeypatch
):
    report, _ = analysed("part", benchmarks=benchmarks, passes=1, telemetry=False, name="Unknown card")
    charts = {name: figures.draw(name, [report]) for name in figures.figure_names([report])}
    for name in ("roofline_all", "roofline")[: 1 + ("roof" in missing)]:
        assert missing in " ".join(charts[name].figure.axes[0].get_title("left").split())
    assert charts["attention"] is None
    assert "interval" not in charts["roofline"].caption and "1 passes" not in charts["roofline"].caption
    for chart in filter(None, charts.values()):
        assert_legible(chart, PAGE_IN, monkeypatch)


def test_a_run_gets_its_files_and_loses_those_of_data_that_it_no_longer_has(tmp_path):
    write_figures(analysed("a", benchmarks=["attention", "h2d"])[0], tmp_path)
    assert (tmp_path / "figures/attention.png").exists()
    written = write_figures(analysed("a", benchmarks=["h2d"])[0], tmp_path)
    assert sorted(tmp_path.rglob("*.png")) == sorted(written)
    assert [read_manifest(path).plan.artifact for path in written] == [
        "roofline.png",
        "figures/roofline_all.png",
        "figures/transfers.png",
    ]


@pytest.mark.parametrize(
    "name", ["gemm_sweep", "decode_ridge", "ladder", "roofline", "rooflines", "workload_sweep"]
)
def test_the_cases_in_a_figure_s_manifest_are_enough_to_draw_it_again(name, tmp_path):
    benchmarks = tuple(BENCHMARKS)
    report, _ = analysed("a", benchmarks=benchmarks)
    (tmp_path / "saved").write_bytes(render_figure(report, f"figures/{name}.png"))
    plan = read_manifest(tmp_path / "saved").plan
    wanted = {(each.benchmark, case) for each in plan.benchmarks for case in each.cases}
    assert len(wanted) < len(report.rows) / 2
    again, _ = analysed(
        "a", benchmarks=benchmarks, edit=lambda row: row if (row.benchmark, row.case) in wanted else None
    )
    old, new = (figures.draw(figures.figure_name(plan.artifact), [r]).data for r in (report, again))
    unseen = [] if name in ("gemm_sweep", "workload_sweep") else ["tag"]
    assert old.drop(columns=unseen).equals(new.drop(columns=unseen))


@pytest.mark.parametrize("kind", ["png", "pdf", "svg"])
def test_equal_data_gives_equal_bytes_with_every_run_s_manifest(kind, tmp_path):
    first, second = (
        figures.draw("input_sweep", reports("h100", "h200")).render(f"x.{kind}") for _ in range(2)
    )
    assert first == second
    (tmp_path / "saved").write_bytes(first)
    assert [manifest.run for manifest in read_manifests(tmp_path / "saved")] == ["h100", "h200"]


def test_a_pdf_has_the_asked_size_and_no_type_3_font():
    content = figures.draw("gemm_sweep", reports("h100"), width_in=COLUMN_IN, height_in=2).render("x.pdf")
    (page,) = pypdf.PdfReader(io.BytesIO(content)).pages
    assert (page.mediabox.width, page.mediabox.height) == pytest.approx((72 * COLUMN_IN, 144))
    assert {font.get_object()["/Subtype"] for font in page["/Resources"]["/Font"].values()} == {"/Type0"}
    assert b"/FontFile2" in content


def test_the_user_s_matplotlib_settings_change_nothing():
    import matplotlib

    plain = render_figure(reports("h100")[0], "figures/gemm_sweep.png")
    with matplotlib.rc_context({"text.usetex": True, "savefig.bbox": "tight", "font.size": 20}):
        assert render_figure(reports("h100")[0], "figures/gemm_sweep.png") == plain
    assert Image.open(io.BytesIO(plain)).width == 1400


def test_series_differ_without_colour_and_carry_their_intervals():
    chart = figures.draw("attention", reports("h100"))
    (ax,) = chart.figure.axes
    assert len({line.get_marker() for line in ax.lines}) == len(ax.lines) == 4
    whiskers = sorted(tuple(ends[:, 1]) for group in ax.collections for ends in group.get_segments())
    assert whiskers == sorted(zip(chart.data["value_low"], chart.data["value_high"], strict=True))


def own_figure(monkeypatch, cases, **traits):
    """The figure of a new benchmark that has a record and nothing else."""
    family = replace(ALLOC, name="scan", figure=Sweep("Items", "Scans in {setting}.", "{dtype}"), **traits)
    report, _ = analysed("a", benchmarks=[], extra={"scan": cases})
    monkeypatch.setitem(BUILTIN, "scan", family)
    rows = [row.model_copy(update={"origin": "built-in"}) for row in report.rows]
    return figures.draw("scan", [report.model_copy(update={"rows": rows})], width_in=COLUMN_IN)


def scans(*places):
    return [
        Planted(f"case{at}", {"items": items, "kind": kind, "dtype": "fp32"}, 1e-3 * at, "device", "ms")
        for at, (items, kind) in enumerate(places, 1)
    ]


def test_a_record_alone_gives_curves_and_no_two_rows_are_averaged(monkeypatch):
    cases = scans((10, "sum"), (100, "sum"), (100, "sum"), (10, "max"))
    chart = own_figure(monkeypatch, cases, axis="items", variant="kind")
    drawn = sorted(tuple(xy) for line in chart.figure.axes[0].lines for xy in line.get_xydata())
    assert drawn == sorted(zip(chart.data["items"], chart.data["value"], strict=True)) and len(drawn) == 4
    assert [text.get_text() for text in chart.figure.legends[0].get_texts()] == ["sum", "max"]
    assert chart.caption.startswith("Scans in fp32.")
    assert_legible(chart, COLUMN_IN, monkeypatch)


def test_a_record_with_no_axis_gives_each_row_its_own_bar(monkeypatch):
    chart = own_figure(monkeypatch, scans((1, "sum"), (1, "max"), (2, "sum")), axis=None, variant="kind")
    assert [bar.get_width() for bar in chart.figure.axes[0].patches] == list(chart.data["value"][[0, 2, 1]])


def test_the_ladder_shows_the_floor_as_an_estimate():
    chart = figures.draw("ladder", reports("h100"))
    data = chart.data[chart.data["model"] == "Llama-3.1-8B"]
    assert list(data["series"]) == ["eager", "graph", "fused", "floor (estimate)"]
    assert data["value"].iloc[-1] == pytest.approx(3200e9 / 15.01e9, rel=0.01)
    assert [tag == "Est." for tag in data["tag"]] == [False, False, False, True]
    with styled():
        white = [bar.get_facecolor() == (1, 1, 1, 1) for bar in chart.figure.axes[-1].patches]
    assert white == [False, False, False, True]
    assert "random weights" in chart.caption.lower()


def test_parity_states_the_median_and_the_worst_error():
    legend = figures.draw("prediction_parity", reports("h100")).figure.legends[0]
    assert [text.get_text() for text in legend.get_texts()] == [
        "graph: median error 2.0%, worst 10.0% (n = 9)"
    ]


def test_parity_draws_the_interval_of_each_error():
    chart = figures.draw("prediction_parity", reports("h100"))
    whiskers = [each for each in chart.figure.axes[1].collections if isinstance(each, LineCollection)]
    ends = [each for group in whiskers for each in group.get_segments()]
    upright = sorted((low, high) for (left, low), (right, high) in ends if left == right)
    assert len(upright) == 9
    assert all(low < 2 < high < 5 for low, high in upright[:-1]) and upright[-1][0] < 10 < upright[-1][1]


@pytest.mark.parametrize("name", ["attention", "decode_ridge"])
def test_like_cards_share_a_scale_and_a_cpu_is_not_flattened(name):
    alike, unlike = (figures.draw(name, reports("h100", other)).figure.axes for other in ("h200", "cpu"))
    assert alike[0].get_ylim() == alike[1].get_ylim()
    assert unlike[0].get_ylim() != unlike[1].get_ylim()


@pytest.mark.parametrize(("shape", "said"), [((8192, 8192, 8192), False), ((4224, 3072, 12288), True)])
def test_a_caption_says_when_a_listed_shape_set_a_roof(shape, said):
    (report,) = reports("h100")
    listed = {"tuned": False, **dict(zip("mnk", shape, strict=True))}
    rows = [
        row.model_copy(update={"params": row.params | listed}) if row.params.get("tuned") else row
        for row in report.rows
    ]
    caption = figures.draw("rooflines", [report.model_copy(update={"rows": rows})], {}).caption
    assert ("bf16 on a tuned shape" in caption) == said


def test_a_caption_states_the_statistic_the_counts_and_the_hardware():
    caption = figures.draw("gemm_sweep", reports("h100", "cpu"), {"h100": "Ours"}).caption
    assert "Medians of 20 repetitions in 4 passes, 95% intervals." in caption
    assert caption.endswith("Ours: NVIDIA H100 80GB HBM3; Planted CPU.")
    assert "(Ours: bf16; cpu: fp32)" in caption


def test_a_wrong_case_of_an_experiment_is_crossed_out():
    chart = figures.draw(f"experiment_{EXPERIMENT}", reports("h100"))
    crosses = [
        tuple(xy)
        for ax in chart.figure.axes
        for c in ax.lines
        if c.get_marker() == "x"
        for xy in c.get_xydata()
    ]
    assert crosses == [(256, chart.data.set_index("case").loc[WRONG_CASE, "value"])]


def test_an_impossible_rate_is_marked_and_bars_bear_the_implementation_s_name():
    cases = [
        Planted(f"case{at}", {"mask": mask}, seconds, "device", "ms", 1e11, 1e9, 0, name)
        for at, (name, mask, seconds) in enumerate([("torch", "full", 1e-3), ("Ours", "causal", 1e-6)])
    ]
    chart = figures.draw("experiment_k", [analysed("a", benchmarks=[], extra={"k": cases})[0]])
    (ax,) = chart.figure.axes
    assert [label.get_text() for label in ax.get_yticklabels()] == ["torch, mask full", "Ours, mask causal"]
    assert [list(line.get_ydata()) for line in ax.lines if line.get_marker() == "+"] == [[1]]
    assert "above a physical limit" in [text.get_text() for text in chart.figure.legends[0].get_texts()]


def test_an_experiment_without_a_numeric_axis_gets_bars_and_a_safe_file_name(monkeypatch):
    cases = [Planted(f"torch_{kind}", {"kind": kind}, 1e-3, "wall", "ms") for kind in ("a", "<b>", "$c$")]
    report, _ = analysed("a", benchmarks=[], extra={"my $x$": cases})
    name = figures.figure_names([report])[-1]
    assert name.startswith("experiment_my__x__")
    chart = figures.draw(name, [report], width_in=COLUMN_IN)
    assert len(chart.figure.axes[0].patches) == 3
    assert_legible(chart, COLUMN_IN, monkeypatch)


def test_an_unknown_figure_names_the_nearest():
    with pytest.raises(UserError, match="Did you mean gemm_sweep"):
        figures.draw("gem_sweep", reports("h100"))


def test_two_runs_with_two_precisions_name_their_roofs_in_the_legend(monkeypatch):
    options = Options(roofs=["bf16", "fp8"])
    chart = figures.draw("rooflines", reports("h100", "h200"), width_in=COLUMN_IN, options=options)
    assert all("bf16" in key.get_text() and "fp8" in key.get_text() for key in chart.figure.legends[0].texts)
    assert_legible(chart, COLUMN_IN, monkeypatch)
