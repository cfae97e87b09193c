"""examples/paper, from the shipped runs."""

import io
import re

import pypdf
import pytest
import yaml

from gpubench.base import paths
from gpubench.config.settings import load_settings
from gpubench.report.figures import draw
from gpubench.report.paper import build_kit, figures
from gpubench.report.paper.legibility import flaw
from tests.support import paper
from tests.support.real_runs import SHIPPED, STORED, whole_report

EXAMPLE = paths.ROOT / "examples/paper"


@pytest.fixture(scope="module")
def reports():
    return [whole_report(folder)[0] for folder in SHIPPED]


@pytest.fixture(scope="module")
def kit(reports):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "FORMATS", ("pdf",))  # all that LaTeX reads, in half the time
        return build_kit(reports, load_settings(yaml.safe_load((EXAMPLE / "config.yaml").read_text())))


def words_in(kit, figure):
    return " ".join(pypdf.PdfReader(io.BytesIO(kit.files[figure])).pages[0].extract_text().split())


def test_every_figure_is_legible_at_both_widths(kit):
    assert kit.notes == []


def test_the_roofline_is_small_and_names_a_few_points_without_a_legend(reports):
    for report in reports:
        chart = draw("roofline", [report], width_in=3.33)
        assert chart.figure.get_figheight() < 2.8 and not chart.figure.legends
        assert len(chart.figure.axes) == 1 and flaw(chart.figure) is None
        assert 3 <= len(chart.data) <= 6 and chart.data["label"].all()


def test_a_caption_takes_three_lines_of_a_column_and_holds_no_version(kit, reports):
    captions = [data.decode() for name, data in kit.files.items() if name.endswith(".caption.tex")]
    texts = [re.search(r"\]\{(.*)\}%", caption)[1] for caption in captions]
    assert len(texts) > 15 and max(map(len, texts)) < 220  # at 8 pt
    assert not any(reports[0].manifest.software.driver in text or "torch" in text for text in texts)


def test_a_figure_prints_a_number_as_the_text_does(kit):
    macros = paper.macros(kit.files["macros.tex"])
    roofline = words_in(kit, "figures/roofline-h100_page.pdf")
    assert f"Memory: {macros['h100/bandwidth'][0]} GB/s" in roofline
    assert f"bf16: {macros['h100/burst/bf16'][0]} TFLOP/s" in roofline
    assert f"Ridge: {macros['h100/ridge/bf16'][0]} FLOP/byte" in roofline
    ridge = "H100: ridge at batch {} ({}\N{EN DASH}{})".format(*macros["h100/decode_ridge"])
    assert ridge in words_in(kit, "figures/decode_ridge_page.pdf")
    floor = macros["h200/model_decode/SmolLM2-135M_graph_b1_c256/floor"][0]
    assert floor in words_in(kit, "figures/ladder_page.pdf")


def test_a_figure_s_data_holds_its_roofs_and_ridges(kit, reports):
    def lines(name):
        rows = paper.csv_rows(kit.files[f"figures/{name}.csv"])
        return {row["line"]: float(row["value"]) for row in rows if row["line"] and row["run"] == "h200"}

    roofline, ridge = reports[1].roofline, reports[1].decode_ridge
    assert lines("rooflines") == pytest.approx(
        {
            "bandwidth": roofline.bandwidth_gbs,
            "burst/bf16": roofline.peak_tflops["bf16"],
            "ridge/bf16": roofline.ridge_flops_per_byte["bf16"],
        }
    )
    fit = lines("decode_ridge")
    assert [fit["flat_line"] / fit["rising_line"], fit["decode_ridge"]] == pytest.approx([ridge.batch] * 2)


def test_tables_give_a_version_as_its_makers_do_and_zero_no_minus():
    reports = [whole_report(STORED / name)[0] for name in ("h100", "h200")]
    assert any(-5e-4 < row.error < 0 for report in reports for row in report.predictions if row.error)
    kit = paper.kit_of(reports, contents=["disclosure", "predictions"])
    assert ["cuDNN", "9.19.0", "9.19.0"] in paper.cells(kit.files["tables/disclosure.tex"])
    errors = [row[-1] for row in paper.cells(kit.files["tables/predictions.tex"])[1:]]
    assert errors and r"\ensuremath{-}0.0" not in errors


@paper.needs_latex
def test_it_compiles_with_all_of_the_kit(kit, tmp_path):
    kit.write(tmp_path / "results/paper")
    paper.assert_clean(paper.pdflatex(tmp_path, EXAMPLE / "paper.tex"))
    recorded = (tmp_path / "paper.log").read_text().replace("\n", "")
    assert [name for name in kit.files if name.endswith(".tex") and name not in recorded] == []
    macros = paper.macros(kit.files["macros.tex"])
    bandwidth, count, mean = (
        macros[key][0] for key in ("h100/bandwidth", "h200/speedup/count", "h200/speedup/geomean")
    )
    text = paper.pdf_text(tmp_path / "paper.pdf").replace(" ", "")
    assert f"H100moves{bandwidth}GB/s" in text and f"meanover{count}casesis{mean}" in text
    assert re.fullmatch(r"\d+", count) and re.fullmatch(r"\d\.\d+", mean)
    assert paper.fonts(tmp_path / "paper.pdf") == {("/Type0", True), ("/Type1", True)}
