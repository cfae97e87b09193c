import functools
import io

import pandas as pd
import pypdf
import pytest
from PIL import Image

from gpubench.base.errors import UserError
from gpubench.report.tables.csv import csv_file
from gpubench.store.artifacts import read_manifests
from tests.support import paper as support
from tests.support.compared import slowed_report, stock_report
from tests.support.paper import cells, csv_rows, kit_of, macros, needs_latex
from tests.support.planted_reports import whole
from tests.support.real_runs import stored_report

RUN_LABELS = {"old": "<script> a_b & 50%", "new": r"$x$ Zoë \input{nothing}"}
LABELS = {"mine": "=1+1 ours", "=1+1": "[*] #1 ~^", "bandwidth:copy": "@copy  $$"}
PREAMBLE = r"""\documentclass[twocolumn]{article}
\usepackage[letterpaper,textwidth=7in,textheight=9in,columnsep=0.33in]{geometry}
\input{my kit/macros.tex}\begin{document}
"""


@functools.cache
def hostile_kit():
    few = {"speedup": {"cases": ["bandwidth"]}, "results": {"cases": ["bandwidth:copy", "kernel"]}}
    contents = ["speedup_kernel", "experiment_kernel", "checks_kernel", few, "roofs", "disclosure"]
    return kit_of(run_labels=RUN_LABELS, labels=LABELS, contents=contents)


def test_each_figure_has_three_formats_at_two_widths_with_its_data_and_caption():
    kit = hostile_kit()
    assert kit.notes == []
    assert sum(name.startswith("figures/") for name in kit.files) == 3 * 8
    for width, inches in (("column", 3.33), ("page", 7)):
        pdf, svg, png = (kit.files[f"figures/speedup_{width}.{kind}"] for kind in ("pdf", "svg", "png"))
        assert pypdf.PdfReader(io.BytesIO(pdf)).pages[0].mediabox.width == pytest.approx(72 * inches)
        assert f'width="{72 * inches:g}pt"'.encode() in svg and b"<script" not in svg
        assert Image.open(io.BytesIO(png)).width == pytest.approx(300 * inches, abs=1)
    caption = kit.files["figures/speedup.caption.tex"].decode()
    assert "Medians of 20 repetitions in 4 passes" in caption and "NVIDIA H100 80GB HBM3" in caption


def test_fonts_are_embedded_outlines_of_at_least_7_pt():
    for content in (content for name, content in hostile_kit().files.items() if name.endswith(".pdf")):
        assert support.fonts(io.BytesIO(content)) == {("/Type0", True)}
        operations = pypdf.PdfReader(io.BytesIO(content)).pages[0].get_contents().operations
        assert min(operands[1] for operands, operator in operations if operator == b"Tf") >= 7


def test_every_file_names_its_runs_and_only_the_cases_behind_it(tmp_path):
    kit = hostile_kit()
    kit.write(tmp_path)
    for name, content in kit.files.items():
        if name.endswith(".csv"):
            assert {row["run"] for row in csv_rows(content)} - {"old"} == {"new"}
        else:
            found = [(each.run, each.plan.artifact) for each in read_manifests(tmp_path / name)]
            assert found == [("old", f"paper/{name}"), ("new", f"paper/{name}")]
    plans = read_manifests(tmp_path / "tables/results.tex")[0].plan.benchmarks
    assert {plan.benchmark: len(plan.cases) for plan in plans} == {"bandwidth": 1, "kernel": 12}


def test_no_cell_is_a_formula_and_numbers_stay_numbers():
    data = pd.DataFrame({"run": ["=1+1", " @x", "-a", "+b", 'é, "c"'], "error": [-1.5, 2, 3, 4, None]})
    rows = csv_rows(csv_file(data))
    assert [row["run"] for row in rows] == ["'=1+1", "' @x", "'-a", "'+b", 'é, "c"']
    assert [row["error"] for row in rows] == ["-1.5", "2", "3", "4", ""]
    shown = {row["implementation"] for row in csv_rows(hostile_kit().files["figures/experiment_kernel.csv"])}
    assert shown == {"torch", "'=1+1 ours", "[*] #1 ~^"}


def test_macros_hold_the_planted_numbers_and_withhold_a_wrong_one():
    found = macros(hostile_kit().files["macros.tex"])
    value, low, high, unit, _ = found["new/bandwidth"]
    assert float(low) < float(value) == pytest.approx(3000, rel=0.01) and float(high) > float(value)
    assert unit == r"\,GB/s"
    assert float(found["old/speedup_kernel/mine/geomean"][0]) == pytest.approx(4, rel=0.01)
    assert float(found["new/speedup/bandwidth/copy"][0]) == pytest.approx(1.5, rel=0.01)
    assert found["old/decode_ridge_estimate"][4] == "Est."
    assert found["new/bandwidth/add"][0] == found["new/speedup/bandwidth/add"][0] == "{[}wrong result{]}"
    assert found["old/kernel/mine_n256"][0] == "{[}could not run{]}"


def test_a_table_agrees_with_the_macros_and_has_the_tag():
    files = hostile_kit().files
    heading, first, *_ = cells(files["tables/roofs.tex"])
    value, low, high, _, tag = macros(files["macros.tex"])["old/bandwidth"]
    row = dict(zip(heading, first, strict=True))
    assert [row[name] for name in ("Value", "Datasheet", "Tag")] == [value, "3350", tag] and tag
    assert row[r"95\% interval"] == rf"{low}\textendash{{}}{high}"
    assert sum(row[-1] == "WRONG RESULT" for row in cells(files["tables/checks_kernel.tex"])) == 1
    assert ["Driver", "580.65.06", "580.65.06"] in cells(files["tables/disclosure.tex"])


def test_a_run_s_caveats_reach_the_author():
    old, new = support.two_runs()
    noted = [
        old.model_copy(update={"notes": ["Not in the kit."]}),
        new.model_copy(update={"notes": ["Slow."]}),
    ]
    assert kit_of(noted, runs=["new"], contents=["roofs"]).summary().endswith("Tables: roofs\nOn new: Slow.")


def test_captions_name_a_slowed_median_where_they_use_it():
    runs = [stock_report("h100"), slowed_report()]
    contents = [{f"speedup-{case}": {"cases": [f"bandwidth:{case}"]}} for case in ("read", "copy")]
    files = kit_of(runs, {"format1": "H200"}, contents=contents).files
    said = b"Slow passes may understate H200"
    for folder in ("figures", "tables"):
        assert said in files[f"{folder}/speedup-read.caption.tex"]
        assert b"understate" not in files[f"{folder}/speedup-copy.caption.tex"]


def test_tables_mark_a_listed_shape_as_tuned_and_never_the_square():
    cases = ["gemm_peak:bf16_n8192_burst", "gemm_peak:bf16_4224x3072x12288_burst"]
    files = kit_of([stored_report("h100")], contents=["results"], cases=cases).files
    assert ["tuned shape" in row[-1] for row in cells(files["tables/results.tex"])[1:]] == [False, True]


def test_predictions_are_marked_as_estimates_with_their_errors():
    files = kit_of([whole("h100")[0]], contents=["predictions"], cases=["model_decode:*_graph_*"]).files
    heading, *rows = cells(files["tables/predictions.tex"])
    assert heading[-4:] == ["Tag", "Floor (Est.)", "Pred. (Est.)", r"Error, \%"]
    assert [row[-1] for row in rows] == ["+10.0"] + ["+2.0"] * 8
    found = macros(files["macros.tex"])
    assert [found[f"h100/prediction_error/{name}"][0] for name in ("median", "worst")] == ["2.0", "10.0"]


@needs_latex
def test_hostile_labels_compile_and_read_as_typed(tmp_path):
    hostile_kit().write(tmp_path / "my kit")
    body = r"""\listoffigures\section{On \gpubench{old/label}}
    First \gpubench{new/label}. Second \gpubench[unit]{old/speedup_kernel/=1+1/geomean}.
    Third \gpubench[interval]{old/bandwidth}, \gpubench[range]{old/bandwidth},
    \gpubench[unit]{new/bandwidth/add}.
    \gpubenchfigure[page]{speedup}\gpubenchrest\end{document}"""
    (tmp_path / "a.tex").write_text(PREAMBLE + body)
    support.assert_clean(support.pdflatex(tmp_path, "a.tex"))
    text = support.pdf_text(tmp_path / "a.pdf").replace(" ", "")
    assert "On<script>ab&50%" in text  # TeX draws an underscore as a rule
    assert "First$x$Zo" in text and r"\input{nothing}.Second1.14" in text
    ends = "\N{EN DASH}".join(macros(hostile_kit().files["macros.tex"])["old/bandwidth"][1:3])
    assert f"Third{ends}GB/s,{ends},[wrongresult]." in text
    assert "Figure3:" in text and "Figure4:" not in text and "Table7:" in text
    assert support.fonts(tmp_path / "a.pdf") == {("/Type0", True), ("/Type1", True)}


@needs_latex
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (r"\gpubench{old/bandwith}", "no number `old/bandwith'"),
        (r"\gpubench[units]{old/bandwidth}", "no part `units'"),
        (r"\gpubenchfigure{roofs}", "no figure `roofs'"),
        (r"\gpubenchtable[wide]{roofs}", "no width `wide'"),
    ],
)
def test_a_mistyped_name_stops_latex(use, message, tmp_path):
    hostile_kit().write(tmp_path / "my kit")
    (tmp_path / "a.tex").write_text(PREAMBLE + use + r"\end{document}")
    assert f"! Package gpubench Error: There is {message}" in support.pdflatex(tmp_path, "a.tex")


@needs_latex
def test_long_labels_wrap_and_a_long_table_comes_in_parts_that_fit(tmp_path):
    labels = {"old": "WIDE_M " * 25, "new": "a long label " * 400}
    kit = kit_of(
        run_labels=labels, contents={"results": {"cases": ["bandwidth", "kernel"]}, "disclosure": None}
    )
    parts = kit.floats[0].parts
    assert len(parts) > 2
    assert sum(len(cells(kit.files[f"tables/{part}.tex"])) - 1 for part in parts) == 2 * (5 + 12)
    kit.write(tmp_path / "my kit")
    (tmp_path / "a.tex").write_text(PREAMBLE + r"Text.\gpubenchrest\end{document}")
    support.assert_clean(support.pdflatex(tmp_path, "a.tex"))


def test_config_picks_runs_cases_and_sizes(tmp_path):
    choice = {"runs": "old", "cases": ["gemv_decode:*_b?"], "column_height_in": 2.5, "page_height_in": 1}
    kit = kit_of(runs=["new"], column_in=3.25, contents={"decode_ridge-small": choice})
    data = [row for row in csv_rows(kit.files["figures/decode_ridge-small.csv"]) if row["case"]]
    assert {row["run"] for row in data} == {"old"} and max(int(row["batch"]) for row in data) < 10
    kit.write(tmp_path)
    box = pypdf.PdfReader(tmp_path / "figures/decode_ridge-small_column.pdf").pages[0].mediabox
    assert (box.width, box.height) == (3.25 * 72, 2.5 * 72)
    (note,) = kit.notes
    assert note.startswith("figures/decode_ridge-small_page: a panel is under")
    (manifest,) = read_manifests(tmp_path / "figures/decode_ridge-small_page.svg")
    fitted = next(plan for plan in manifest.plan.benchmarks if plan.benchmark == "gemv_decode")
    assert len(fitted.cases) > len(data)  # the ridge rests on the whole sweep


@pytest.mark.parametrize(
    ("paper", "message"),
    [
        ({"runs": ["olf"]}, "paper.runs: there is no reported run 'olf'. Did you mean old"),
        ({"cases": ["bandwith"]}, "paper.cases: .* Did you mean bandwidth"),
        ({"cases": ["bandwidth:cpy"]}, "no bandwidth case 'cpy'. Did you mean copy"),
        ({"labels": {"mien": "x"}}, "paper.labels: .* Did you mean mine"),
        ({"labels": {"mine": "torch"}}, "mine and torch have one label"),
        ({"contents": ["speedups"]}, "no figure or table 'speedups'. Did you mean speedup"),
        ({"contents": ["roofline-olf"]}, "no reported run 'olf'. Did you mean old"),
        ({"contents": {"roofs-../x": {"runs": ["old"]}}}, "it names files"),
        ({"contents": {"roofs": {"case": ["a"]}}}, "contents.roofs.case: unknown key. Did you mean cases"),
        ({"contents": ["roofs", {"roofs": {"runs": ["old"]}}]}, "paper.contents: .*roofs is listed twice"),
        ({"contents": ["attention"]}, "old, new hold nothing for it"),
        ({"contents": ["speedup-old"]}, "It needs two runs"),
        ({"font": "serf"}, "paper.font: no font 'serf' is installed. Did you mean serif"),
        ({"font_pt": 5}, "paper.font_pt: .* 7"),
        ({"roofs": ["bf61"]}, "paper.roofs: there is no measured roof 'bf61'. Did you mean bf16"),
        ({"points": ["kernel:torch_n65"]}, "paper.points: .* Did you mean torch_n64"),
        ({"points": ["bandwidth:copy"]}, "bandwidth:copy has no place on a roofline"),
        ({"points": ["gemv_decode"]}, "cases match, and 12 can be named"),
        ({"points": {"kernel:torch*": "Torch"}}, "is 3 cases, and a text can name only one"),
        ({"points": 3}, "paper.points: should be a list of names"),
        ({"contents": {"rooflines": {"unit": "GFLOPS"}}}, "no unit 'GFLOPS'. Did you mean GFLOP/s"),
        ({"contents": {"rooflines": {"unit": "ms"}}}, "rooflines.unit: it cannot be shown in ms"),
        ({"contents": {"experiment_kernel": {"unit": "Gb/s"}}}, "no unit 'Gb/s'"),
        ({"contents": {"experiment_kernel": {"unit": "tokens/s"}}}, "no count of tokens is known for kernel"),
        ({"contents": {"speedup": {"unit": "ms"}}}, "speedup.unit: it takes no unit"),
        ({"contents": {"decode_ridge": {"roofs": ["bf16"]}}}, "it takes no roofs"),
        ({"column_in": 240}, "paper.column_in: .* 20"),
    ],
)
def test_a_mistake_in_the_config_is_named(paper, message):
    with pytest.raises(UserError, match=message):
        kit_of(**paper)
