"""Programs in the terminal, the page and the paper kit."""

import base64
import gzip
import io
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gpubench.analysis.program.profile import across_modules
from gpubench.base import paths
from gpubench.base.errors import UserError
from gpubench.cli.app import build_app
from gpubench.compare import compare_runs
from gpubench.config.settings import load_settings
from gpubench.importers.torch_trace import MODULE, read_trace
from gpubench.operators.program import store_program
from gpubench.report.figures import program_roofline
from gpubench.report.html import page, sections
from gpubench.report.paper import build_kit
from gpubench.report.paper.legibility import flaw
from gpubench.report.programs import Profiled
from gpubench.report.roofs import run_roofs
from gpubench.report.stored_programs import read_programs
from gpubench.report.tables import program as tables
from gpubench.store.artifacts import read_manifests
from gpubench.store.runs import Run
from gpubench.workflow import selection, stamps
from tests.support.paper import COLUMN_IN, cells, csv_rows, macros, pdf_text, two_runs
from tests.support.real_runs import STORED
from tests.support.traces import H100, Recording, inputs

HOSTILE = "<script>$x_{[bold]%&"


@pytest.fixture(autouse=True)
def _in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trace(name="t.json", neg_us=600, device=H100):
    """Two layers of a 1 TFLOP product, an operator of 0.4 GB, a copy, and a kernel with no operator."""
    made = Recording()
    made.mark("ProfilerStep#1", 0, 10_000)
    for layer in (0, 1):
        made.mark(f"{MODULE}blocks.{layer}.mlp", 2000 * layer, 10)
        made.call("aten::mm", 2000 * layer + 1, 1250, inputs([10_000, 5000], [5000, 10_000]))
    made.call("aten::neg", 4000, neg_us, inputs([10**8]))
    made.call("aten::copy_", 6000, 200, inputs([10**8], [10**8], "False"))
    made.kernel(8000, 8004, 700, HOSTILE)
    return made.write(Path(name), device)


@cache
def roofs():
    return run_roofs(STORED / "h100")


def shown(**changes):
    return Profiled("t", read_trace(trace(**changes)), roofs(), Path("t.json.gz"))


def run(*words):
    return CliRunner().invoke(build_app(), list(map(str, words)), catch_exceptions=False).stdout


def test_the_tables_add_up_and_fold_layers():
    found = shown()
    assert tables.modules(found).texts() == [
        ["blocks.*.mlp", "2", "2.50 ms", "62.5%"],
        ["(none)", "3", "1.50 ms", "37.5%"],
    ]
    first = tables.operators(found, 1)
    assert first.texts()[0][:10] == [
        *("1", "mm", "forward", "blocks.*.mlp", "10000x5000, 5000x10000", "bf16"),
        *("2", "2.50 ms", "62.5%", "800"),
    ]
    assert first.note == "3 more take 1.50 ms in all."
    step = {name: value for name, value, _ in tables.step(found).texts()}
    assert (step["Idle"], step["Model FLOPs utilization, datasheet roof"]) == ("6.00 ms", "20.2%")
    assert [row[0] for row in tables.ranking(found).texts()] == ["neg", "mm", "copy_"]
    assert tables.hidden(found).texts()[0][1:4] == ["700 µs", "17.5%", HOSTILE]
    layer = found.profile.operators[0]
    rows = [layer.model_copy(update={"module": name}) for name in ("a.1.query", "a.2.queue")]
    assert [row.module for row in across_modules(rows)] == ["a.*"]
    assert across_modules([layer.model_copy(update={"module": "2.fc1"})])[0].module == "2.fc1"


def test_marks_have_their_place_and_the_area_of_their_time():
    chart = program_roofline.draw(shown(), COLUMN_IN)
    plane, strip = (ax.collections[0] for ax in chart.figure.axes)
    assert plane.get_offsets().ravel().tolist() == pytest.approx([2500, 800, 0.25, 1 / 6])
    assert strip.get_offsets()[0][0] == pytest.approx(2000)
    assert list(chart.data["tag"][:2]) == ["HW-compute", "SW-bound"]
    circle, triangle = plane.get_sizes()
    assert (circle * 3.1416 / 4) / (triangle / 2) == pytest.approx(2500 / 600, rel=1e-3)
    assert flaw(chart.figure) is None
    assert "82% of it is drawn" in chart.caption and "measured in run h100" in chart.details


def test_profile_writes_the_roofline_and_names_what_is_next():
    said = run("profile", trace("my trace.json"))
    assert HOSTILE in said and "gpubench predict results/programs/my-trace.json.gz --run h200" in said
    for kind in ("pdf", "png"):
        assert (file := f"results/programs/my-trace.roofline.{kind}") in said
        assert [each.device.name for each in read_manifests(Path(file))] == [H100["name"]] * 2


def test_compare_takes_traces_and_programs():
    after = store_program(read_trace(trace("b.json", neg_us=200)), "after")
    found = json.loads(run("compare", "--json", trace(), after))
    assert [each["kernel_s"] for each in found["programs"]] == pytest.approx([4e-3, 3.6e-3])
    assert [(each["name"], round(each["change_s"] * 1e6)) for each in found["operators"]] == [("neg", -400)]
    assert "neg forward 600 µs 200 µs -400 µs 3.00" in " ".join(run("compare", trace(), after).split())
    with pytest.raises(UserError, match="is a file, and h100 is not"):
        run("compare", "h100", after)


@pytest.fixture
def programs():
    device = two_runs()[0].manifest.device
    program = read_trace(trace(device={"id": 0, "name": device.name, "numSms": device.sm_count}))
    Path("bad.json.gz").write_text("no")
    files = [store_program(program, "t"), store_program(program, "again"), Path("bad.json.gz")]
    return read_programs(files, [Path("old"), Path("new")], two_runs(), load_settings())


def test_the_page_shows_each_program_once_and_as_text(programs, monkeypatch):
    monkeypatch.setattr(sections, "draw", lambda *_: None)  # The runs' own figures take seconds.
    html = page.render_page(two_runs(), compare_runs(two_runs(), load_settings()), {}, programs=programs)
    assert 'id="program-1-ranking"' in html and 'id="program-2"' not in html
    assert "&lt;script&gt;$x_" in html and HOSTILE not in html
    assert "A program is left out: bad.json.gz" in html and "measured in run old" in html
    saved = json.loads(gzip.decompress(base64.b64decode(re.search('id="table-data">([^<]+)', html)[1])))
    sources = json.loads(saved["program-1-ranking"]["manifest"])["runs"]
    assert [each["run"] for each in sources] == [programs.found[0].program.manifest.run, "old"]


def test_the_kit_has_its_figure_tables_and_difference(programs):
    def kit(*names):
        return build_kit(two_runs(), load_settings({"paper": {"contents": {n: {} for n in names}}}), both)

    (before,) = programs.found
    after = replace(before, program=shown(neg_us=200).program, run="new", run_label="new", baseline=before)
    both = replace(programs, found=[before, after])
    files = kit("program_roofline-t", "program_hidden-t", "program_difference-t-new").files
    assert [row["name"] for row in csv_rows(files["figures/program_roofline-t.csv"])][:2] == ["mm", "neg"]
    assert b"$x_{" not in files["tables/program_hidden-t.tex"].partition(b"\\endinput")[0]
    assert cells(files["tables/program_difference-t-new.tex"])[-1][::5] == ["neg", "3.00"]
    with pytest.raises(UserError, match="program_ranking-t"):
        kit("program_ranking-u")
    with pytest.raises(UserError, match="holds nothing"):
        kit("program_difference-t")


def test_the_kit_quotes_a_program_s_numbers_and_names_the_operators_that_the_config_asks_for(programs):
    def kit(**choice):
        settings = load_settings({"paper": {"contents": {"program_roofline-t": choice}}})
        return build_kit(two_runs(), settings, programs)

    files = kit(points=[{"mm": "Our MLP"}], unit="GFLOP/s").files
    words = pdf_text(io.BytesIO(files["figures/program_roofline-t_column.pdf"]))
    assert "Our MLP" in words and "#" not in words and "TFLOP" not in words
    found = macros(files["macros.tex"])
    quoted = [found[f"program/t/{name}"][::3] for name in ("step", "kernel", "idle_share")]
    assert quoted == [["10.0", r"\,ms"], ["4.00", r"\,ms"], ["60.0", r"\%"]]
    with pytest.raises(UserError, match=r"no drawn operator or rank 'nek'\. Did you mean neg"):
        kit(points=["nek"])


def test_shipped_programs_come_with_shipped_runs_and_change_the_stamp(tmp_path, monkeypatch):
    def stamp(runs):
        stamps.stamp_report([], load_settings(), paths.WORK, selection.programs_to_report(runs, paths.HERE))
        return stamps.read_stamp(stamps.report_stamp_path(paths.WORK))

    source = tmp_path / "wheel" / selection.SHIPPED_PROGRAMS
    source.mkdir(parents=True)
    (source / "small.json.gz").write_bytes(b"1")
    (tmp_path / "wheel/h100").symlink_to(paths.SHIPPED / "h100")
    monkeypatch.setattr(paths, "SHIPPED", tmp_path / "wheel")
    monkeypatch.setattr(selection, "_problem", lambda *_: None)
    first = stamp(selection.runs_to_report(load_settings(), []))
    assert (first.programs, stamp(["mine"]).programs) == (
        [Path("results/programs/shipped/small.json.gz")],
        [],
    )
    first.programs[0].write_bytes(b"2")
    assert stamp(["h100"]).digest != first.digest


def test_a_program_that_two_runs_hold_is_compared_with_the_first(monkeypatch):
    key = ("kernel", "torch_n256")
    files = {
        name: store_program(read_trace(trace(neg_us=us)), name) for name, us in (("old", 600), ("new", 900))
    }
    monkeypatch.setattr(Run, "programs", lambda run: {key: files[run.name]})
    settings = load_settings({"labels": {"new": "Ours"}})
    old, new = read_programs([files["old"]], [*map(Path, files)], two_runs(), settings).found
    assert (old.baseline, new.baseline, new.label) == (None, old, "kernel:torch_n256 on Ours")
    assert new.profile.step_s == pytest.approx(256e-6, rel=0.01)  # of all passes, and not the file's
    assert tables.difference(new).texts()[-1][::5] == ["neg", "+300 µs"]


def test_an_operator_with_hardly_any_flops_does_not_stretch_the_plane(monkeypatch):
    data = program_roofline.operators(shown())
    data.loc[data["name"] == "neg", ["name", "intensity"]] = "native_layer_norm_backward", 1e-6
    monkeypatch.setattr(program_roofline, "operators", lambda _: data)
    plane, strip = program_roofline.draw(shown(), COLUMN_IN).figure.axes
    assert plane.get_xlim()[0] > 0.01 and len(strip.collections[0].get_offsets()) == 2
    assert any(text.get_text().endswith(" layer_norm bwd") for text in strip.texts)
