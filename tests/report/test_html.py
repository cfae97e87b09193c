"""The page as its rule writes it, and as headless Chromium shows it."""

import csv
import io
import math
import random
import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from PIL import Image, ImageStat
from selenium.webdriver import Keys
from selenium.webdriver.support.ui import Select

from gpubench.benchmarks.gemm.product import Gemm
from gpubench.compare import compare_runs
from gpubench.compare.model import Comparison
from gpubench.config.families import GEMV_DECODE
from gpubench.config.paper import PaperSettings
from gpubench.config.settings import load_settings
from gpubench.report.capacity import Capacity
from gpubench.report.evidence_pack import read_pack, write_pack
from gpubench.report.html import render_page, sections
from gpubench.report.html.page import opening_findings
from gpubench.report.paper.tabular import tabular_lines
from gpubench.report.precisions import ITEM_BYTES
from gpubench.report.programs import Programs
from gpubench.report.tables.csv import csv_file
from gpubench.report.tables.headline import at_a_glance
from gpubench.report.tables.results import implementations
from gpubench.report.tables.runs import Runs
from gpubench.store import artifacts
from gpubench.store.manifest import Imported
from gpubench.workflow.script import command
from gpubench.workflow.stamps import stamp_report
from tests.support.browser import Reader, start_chromium
from tests.support.planted import Planted
from tests.support.planted_reports import (
    EXPERIMENT,
    HOSTILE,
    LABELS,
    WRONG_CASE,
    analysed,
    layers_only,
    whole,
)

LIKES = ("h100", "h200", "cpu")
OPERATORS = 500


def _with_operators(like):
    """A whole run, with as many operator rows as a real one has."""
    square = {"curve": "linear", "dtype": "bf16", "inputs": 4096, "outputs": 4096}
    cases = [
        Planted(f"linear_bf16_{i}x4096", {**square, "rows": i}, 2e-5 + i * 1e-7,
                unit="us", flops=i * 3.3e7, bytes=3.3e7)
        for i in range(1, OPERATORS + 1)
    ]  # fmt: skip
    report, evidence = whole(like)
    more, more_evidence = analysed(like, like=like, benchmarks=[], extra={"operators": cases}, repetitions=2)
    return report.model_copy(update={"rows": report.rows + more.rows}), evidence + more_evidence


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    """results/report.html of three runs with hostile labels, written by the rule's script."""
    folder = tmp_path_factory.mktemp("page")
    (folder / "claims.csv").write_text(
        f'name,benchmark,case,value,unit\n"{HOSTILE}",bandwidth,read,9999,GB/s\n', encoding="utf-8"
    )
    settings, reports = load_settings({"labels": LABELS, "claims": [str(folder / "claims.csv")]}), []
    for like in LIKES:
        report, evidence = _with_operators(like)
        write_pack(report, evidence, folder / "results" / like / "evidence")
        artifacts.write_json(folder / "results" / like / "report.json", report, report.manifest)
        reports.append(report)
    manifest = artifacts.embedded([report.manifest for report in reports])
    artifacts.write_json(folder / "results/comparison.json", compare_runs(reports, settings), manifest)
    stamp_report([], settings, folder / "work")
    inputs = [f"results/{like}/{name}" for like in LIKES for name in ("report.json", "evidence/index.json")]
    script = [*command("html"), "--input", "work/report.stamp", "results/comparison.json", *inputs]
    subprocess.run([*script, "--output", "results/report.html"], cwd=folder, check=True)
    alone = tmp_path_factory.mktemp("sent round")
    return Path(shutil.copy(folder / "results/report.html", alone))


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with start_chromium(tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture
def reader(chromium, page, tmp_path):
    """Whatever a test does, the page runs no user's text, requests nothing, and logs no error."""
    reader = Reader(chromium, tmp_path)
    reader.open(page.as_uri())
    yield reader
    assert chromium.execute_script("return window.hacked") is None
    assert chromium.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert chromium.get_log("browser") == []


def test_three_runs_fit_one_small_file_that_holds_their_manifests(page):
    assert page.stat().st_size < 5_000_000
    assert [manifest.run for manifest in artifacts.read_manifests(page)] == list(LIKES)


def test_the_answer_comes_first_and_users_text_is_escaped(page):
    text = page.read_text(encoding="utf-8")
    found = re.findall('<section id="([^"]+)"', text)
    assert found[:4] == ["answer", "experiments", "runs", "rooflines"]
    assert {"comparison", "claims", "cost", "not-run", "manifests"} < set(found)
    opening = text.partition('<section id="answer"')[2].partition("</section>")[0]
    assert opening.count("<li>") == 5
    assert opening.index('id="glance"') < opening.index('id="explorer"') < opening.index("<li>")
    assert "window.hacked=1&lt;/script&gt;" in text
    assert "<script>window.hacked" not in text and "<img src=x" not in text


def test_one_partial_run_gives_the_same_page_each_time_and_figures_stop_at_a_few_runs(tmp_path, monkeypatch):
    report, evidence = analysed("a", benchmarks=["bandwidth"], passes=1, name="Unknown card")
    write_pack(report, evidence, tmp_path)

    def render(reports, workers=1):
        packs = {"a": read_pack(tmp_path)}
        return render_page(reports, compare_runs(reports, load_settings()), packs, workers=workers)

    text = render([report])
    assert text == render([report], workers=3)
    assert "none is guessed" in text and 'id="comparison"' not in text
    monkeypatch.setattr(sections, "MAX_DRAWN_RUNS", 1)
    two = render([report, report.model_copy(update={"run": "b"})])
    assert two.count("<figure") == 1 and "Figures show the first 1 " in two


def test_a_cpu_run_has_a_place_among_the_findings_and_does_not_crowd_out_the_cards():
    reports = [whole(like)[0] for like in LIKES]
    first, second, *_ = findings = opening_findings(Runs(reports), compare_runs(reports, load_settings()))
    assert first.startswith("h200 has 1.44x") and "h200 decodes" in second
    assert len(findings) == 5 and any(each.startswith("cpu: ") for each in findings)
    assert not any("cpu" in each and "h100" in each for each in findings)


def test_a_run_without_roofs_opens_with_its_ridges_and_gets_no_empty_roofline():
    reports = [layers_only("a"), analysed("b", benchmarks=["alloc"], passes=1)[0]]
    runs, comparison = Runs(reports), compare_runs(reports, load_settings())
    assert opening_findings(runs, comparison)[0].startswith("a: In bf16, the products of M's layers")
    assert at_a_glance(runs, comparison).rows[1][0] == "Ridge of M's layers, bf16 (batch)"
    material = sections.Material(runs, comparison, {}, Programs(), Capacity())
    assert not next(sections._rooflines(material)).has_content


def test_a_headline_ratio_is_given_only_where_the_passes_settle_it():
    def ratios(**changes):
        source = first.roofline.sources["bandwidth_gbs"]
        rows = [row.model_copy(update=changes) if row.name == source else row for row in second.rows]
        reports = [first, second.model_copy(update={"rows": rows})]
        table = at_a_glance(Runs(reports), Comparison(baseline="h100", runs=[]))
        assert table.columns[-1].name == "h200 / h100"
        return next((row[-1].text, row[-1].tone) for row in table.cells() if "bandwidth" in row[0].text)

    first, second = whole("h100")[0], whole("h200")[0]
    assert ratios() == ("1.44x", "good")
    assert ratios(pass_medians_s=[0.002, 0.02]) == ("inconclusive", "muted")
    assert ratios(flags=["above_limit"]) == ("", None)


def test_commands_programs_and_imported_runs_have_their_own_sections():
    def run(name, origins, **manifest):
        rows = [row for row in report.rows if row.benchmark == EXPERIMENT and row.params["rows"] == 512]
        rows = [row.model_copy(update={"benchmark": f"my_{o}", "origin": o}) for o in origins for row in rows]
        renamed = report.manifest.model_copy(update={"run": name, **manifest})
        return report.model_copy(update={"run": name, "rows": rows, "manifest": renamed})

    report, _ = whole("h100")
    theirs = run("theirs", ["imported"], imported=[Imported(file="<b>.csv", sha256="0", format="table")])
    reports = [run("mine", ["command", "program"]), theirs]
    of = sections.Material(Runs(reports), Comparison(baseline="mine", runs=[]), {}, Programs(), Capacity())
    own = [section for make in sections.SECTIONS[:3] for section in make(of) if section.has_content]
    assert [(each.id, [picture.title for picture in each.pictures]) for each in own] == [
        ("commands", ["my_command"]),
        ("programs", ["my_program"]),
        ("imported", ["my_imported"]),
    ]
    for section in own:
        rows = section.tables[-1].texts()
        assert len(rows) == 6 and all(section.pictures[0].title in row for row in rows)
    assert "<b>.csv" in own[2].tables[0].texts()[0]


def test_every_row_has_a_tag_that_opens_its_evidence(reader):
    expected = sum(len(whole(like)[0].rows) + OPERATORS for like in LIKES)
    rows, links, dead = reader.browser.execute_async_script(
        """unpack("evidence-data").then(views => arguments[0]([
            document.querySelectorAll("#cases tbody tr").length,
            new Set([...document.querySelectorAll("#cases tbody a.tag")].map(a => a.hash)).size,
            [...document.querySelectorAll("a.tag:not(.Est)")]
                .filter(a => views[a.hash.slice(1)]?.tag != a.text).length,
        ]))"""
    )
    assert (rows, links, dead) == (expected, expected, 0)
    reader.paste("#results input", "n64_device hacked")
    link = reader.find("#results tbody tr:not([hidden]) a")
    link.click()
    shown = reader.evidence()
    assert (
        f"{HOSTILE}: gemm_sweep bf16_n64_device" in shown
        and "SW-bound" in shown
        and "gpubench rerun" in shown
    )
    address = reader.browser.current_url
    reader.press(Keys.ESCAPE)
    reader.until(lambda: "#" not in reader.browser.current_url)
    assert reader.browser.switch_to.active_element == link
    here = reader.browser.current_url
    for leave in (reader.browser.back, lambda: reader.click(3.5, 300.25)):
        link.click()
        reader.evidence()
        reader.click(*reader.middle("#evidence-body"))
        assert reader.evidence() == shown
        leave()
        reader.until(lambda: reader.closed() and reader.browser.current_url == here)
    reader.open(address)
    assert reader.evidence() == shown
    reader.click(3.5, 300.25)
    reader.until(lambda: reader.closed() and reader.browser.current_url.startswith(here.partition("?")[0]))


def test_tables_filter_and_sort(reader):
    Select(reader.find("#results select[aria-label=Result]")).select_by_value("wrong")
    wrong = reader.rows("#results")
    assert [(row["Case"], row["Run"]) for row in wrong] == [
        (WRONG_CASE, LABELS["h100"]),
        (WRONG_CASE, HOSTILE),
    ]
    assert all(row["Tag"] for row in wrong)
    Select(reader.find("#results select[aria-label=Result]")).select_by_value("")
    Select(reader.find("#results select[aria-label=Run]")).select_by_value(HOSTILE)
    reader.paste("#results input", "gemm_sweep _device")
    median = reader.find("#results th:nth-child(10) button")
    assert median.text == "Median"
    sizes = [f"bf16_n{64 * 2**step}_device" for step in range(9)]  # their medians run from µs to ms
    for order in (sizes, sizes[::-1]):
        median.click()
        assert [row["Case"] for row in reader.rows("#results")] == order
    reader.find("#operators summary").click()
    reader.until(lambda: reader.browser.find_elements("css selector", "#operators input"))
    reader.paste("#operators input", "_77x")
    assert len(reader.rows("#operators")) == len(LIKES)


def test_a_table_is_saved_as_its_renderers_write_it_with_the_rows_shown(reader):
    table = implementations(Runs([whole(like)[0] for like in LIKES], LABELS), "experiment")
    assert reader.save("#against-baseline", "CSV").read_bytes() == csv_file(table)
    Select(reader.find("#against-baseline select[aria-label=Run]")).select_by_value(HOSTILE)
    reader.find("#against-baseline th:nth-child(6) button").click()
    shown = [(row["Case"], row["Run"]) for row in reader.rows("#against-baseline")]
    places = [[tuple(row[1:3]) for row in table.texts()].index(key) for key in shown]
    assert len(places) == 12 and places != sorted(places)
    picked = replace(table, rows=[table.rows[place] for place in places])
    assert reader.save("#against-baseline", "CSV").read_bytes() == csv_file(picked)
    saved = reader.save("#against-baseline", "LaTeX")
    head, rows, foot = tabular_lines(table, PaperSettings())
    assert "\n".join([*head, *(rows[place] for place in places), *foot]) in saved.read_text("ascii")
    assert [manifest.run for manifest in artifacts.read_manifests(saved)] == list(LIKES)
    header, _, bandwidth, *_ = csv.reader(io.StringIO(reader.save("#glance", "CSV").read_text("utf-8")))
    assert header[1:] == [LABELS["h100"], HOSTILE, "Ratio (x)", f"'{LABELS['cpu']}", "Ratio (x)"]
    planted = [3200, 4600, 4600 / 3200, 20, 20 / 3200]
    assert [float(field) for field in bandwidth[1:]] == pytest.approx(planted, rel=0.015)


def test_figures_are_saved_with_their_manifests_and_follow_the_dark_mode(reader):
    figure = "figure[data-name=gemm_sweep]"
    saved = reader.save(figure, "SVG")
    assert artifacts.read_manifests(saved)[0].plan.artifact == "figures/gemm_sweep.svg"
    for scheme in ("light", "dark"):
        reader.cdp("Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": scheme}])
        for part in (f"{figure} img", "#explorer-stage", "#glance"):
            picture = Image.open(io.BytesIO(reader.find(part).screenshot_as_png)).convert("L")
            seen = ImageStat.Stat(picture)
            assert (seen.mean[0] < 60) == (scheme == "dark") and seen.extrema[0][1] - seen.extrema[0][0] > 120
    saved = reader.save("#explorer", "SVG")
    assert [manifest.run for manifest in artifacts.read_manifests(saved)] == list(LIKES)
    texts = [each.text for each in ElementTree.parse(saved).findall(".//{*}text")]
    assert any(text.startswith(f"{HOSTILE[:11]}…: bf16") for text in texts)


def test_the_tables_say_what_was_planted_and_a_verdict_finds_the_rows_that_are_counted(reader):
    (bandwidth,) = [row for row in reader.rows("#headline") if row["Quantity"] == "Memory bandwidth (GB/s)"]
    assert [float(bandwidth[LABELS[like]]) for like in LIKES] == pytest.approx([3200, 4600, 20], rel=0.01)
    read = next(row for row in reader.rows("#speedups") if (row["Case"], row["Run"]) == ("read", HOSTILE))
    assert (read["Verdict"], read["Cause"], read["Speed-up"][:3]) == ("faster", "bandwidth", "1.4")
    assert [(row["Claim"], row["Verdict"]) for row in reader.rows("#claims-0")] == [(HOSTILE, "fails")]
    own = {row["Case"]: row["Speed-up"] for row in reader.rows("#against-baseline") if row["Run"] == HOSTILE}
    assert (own["torch_rows512_cols256"], own[WRONG_CASE]) == ("baseline", "not credible")
    assert own[WRONG_CASE.replace("512_cols256", "4096_cols4096")].startswith("1.7")
    assert "this device has no graphs" in {row["Reason"] for row in reader.rows("#skipped")}
    assert all("random weights" in row["Model"] for row in reader.rows("#predictions"))
    costs = reader.rows("#all-cost")
    assert all("random weights" in row["Case"] for row in costs)
    assert max(len(row["tokens/$"].replace(",", "").rstrip("0")) for row in costs) == 3
    counts = reader.rows("#verdicts")
    for word in ("slower", "same"):
        reader.paste("#speedups input", word)
        assert [row["Verdict"] for row in reader.rows("#speedups")] == [word] * sum(
            int(row[word.title()]) for row in counts
        )


def test_runs_precision_and_benchmark_choose_the_points(reader):
    dtype, benchmark = (Select(reader.find(f"#explorer-{name}")) for name in ("dtype", "benchmark"))
    reader.find("#explorer-runs label:nth-of-type(1) input").click()
    dtype.select_by_value("fp8")
    benchmark.select_by_value("gemm_peak")
    (place,) = reader.points()
    assert reader.hover(*place).startswith(f"{HOSTILE}: gemm_peak fp8_n8192_burst\n")
    assert reader.find("#explorer-missing").text == f"{LABELS['cpu']} has no fp8 roof."
    benchmark.select_by_value("gemv_decode")
    assert len(reader.points()) == sum(len(whole(like)[0].rows_of(GEMV_DECODE)) for like in LIKES[1:])
    assert [row["Precision"] for row in reader.rows("#calculator-table")] == ["bf16", "fp32"]
    dtype.select_by_value("fp64")
    assert not reader.points() and reader.find("#explorer-missing").text == "These points are in bf16, fp32."


def test_a_click_opens_the_point_in_the_tooltip_at_any_pixel_density(reader):
    chance, tips = random.Random(0), []
    reader.run("window.opened = []; history.pushState = (_, __, address) => opened.push(address.slice(1))")
    for density in (2, 1.25):
        reader.emulate(1281, 900, density)
        points = reader.points()
        # Between two points that nearly cover each other, a rounded position would pick the wrong one.
        close = [(a, b) for a in points for b in points if 0.1 < math.dist(a, b) < 1.5]
        tips.clear()
        for a, b in chance.sample(close, 8):
            place = [0.6 * near + 0.4 * far for near, far in zip(a, b, strict=True)]
            tips.append(reader.hover(*place).partition("\n")[0])
            reader.click(*place)
            reader.until(lambda: reader.run("return opened.length === arguments[0]", len(tips)))
        titles = "return unpack('evidence-data').then(all => opened.splice(0).map(id => all[id].title))"
        assert reader.run(titles) == tips


def test_a_drag_zooms_until_a_double_click_shows_everything_again(reader):
    def view():
        return reader.run(
            "return [...byId('explorer-plot').querySelectorAll(':scope > text')].map(t => t.outerHTML)"
        )

    everything, whole_view = reader.points(), view()
    x, y = reader.middle("#explorer-stage")
    box = (x + 20.5, y - 150.25), (x + 250.75, y - 30.5)
    inside = [at for at in everything if all(a <= p <= b for a, p, b in zip(box[0], at, box[1], strict=True))]
    reader.drag(*box)
    assert 0 < len(reader.points()) == len(inside) < len(everything) and reader.closed()
    zoomed = view()
    for _ in range(2):
        reader.find("#explorer-runs label:nth-of-type(2) input").click()
        assert view() == zoomed != whole_view
    reader.click(*reader.points()[0], times=2)
    assert view() == whole_view and len(reader.points()) == len(everything)
    reader.run("return new Promise(done => setTimeout(done, 400))")
    assert reader.closed()


def test_the_keyboard_zooms_and_finds_a_point_in_a_few_keys(reader):
    count = len(reader.points())
    reader.run("byId('explorer-runs').lastChild.control.focus()")
    reader.press(Keys.TAB, Keys.END)
    last = reader.tip()
    reader.press("++")
    assert 0 < len(reader.points()) < count and reader.tip() == last
    reader.press(Keys.HOME)
    assert reader.tip() not in ("", last)
    reader.press("0")
    assert len(reader.points()) == count
    reader.press(Keys.TAB)
    assert reader.browser.switch_to.active_element.get_attribute("id") == "explorer-benchmark"
    reader.press(Keys.TAB, Keys.TAB, "fp64 burst")
    assert reader.tip().startswith(f"{LABELS['cpu']}: gemm_peak fp64_n2048_burst\n")
    assert "TFLOP/s at 171 FLOP/byte" in reader.tip()
    reader.press(Keys.DOWN, Keys.ENTER)
    assert "fp64_n8192_burst" in reader.evidence()


def test_on_a_phone_a_swipe_scrolls_a_tap_opens_and_no_value_is_cut(reader):
    reader.emulate(390, 844, 2, touch=True)
    assert reader.run("return document.documentElement.scrollWidth") == 390
    assert reader.cut("#glance td, #headline td") == []
    reader.until(lambda: reader.cut("details[open] td, #calculator-table td") == [])
    heading = "return getComputedStyle(document.querySelector('#speedups td'), '::before').content"
    assert reader.run(heading) == '"Benchmark: "'
    before, top = reader.points(), reader.run("return scrollY")
    x, y = reader.middle("#explorer-stage")
    reader.touch(*((x + 0.3 * step, y + 90.5 - 20.25 * step) for step in range(10)))
    reader.until(lambda: reader.run("return scrollY") > top + 100)
    assert len(reader.points()) == len(before) and reader.closed()
    Select(reader.find("#explorer-dtype")).select_by_value("fp64")
    Select(reader.find("#explorer-benchmark")).select_by_value("gemm_peak")
    x, y = min(reader.points())
    reader.touch((x + 6.5, y - 7.25))
    assert f"{LABELS['cpu']}: gemm_peak fp64_n2048_burst" in reader.evidence()
    reader.touch((195.5, 20.5))
    reader.until(reader.closed)


def test_the_calculator_gives_the_planted_roofs_and_the_benchmarks_intensities(reader):
    def answer():
        row = reader.rows("#calculator-table")[0]
        return row["Limit"].split()[0], float(row["Burst TFLOP/s"]), *row["Burst time"].split(), row["Tag"]

    def about(limit, tflops, time, unit):
        found = answer()
        assert (found[0], *found[3:]) == (limit, unit, "Est.")
        assert (found[1], float(found[2])) == pytest.approx((tflops, time), rel=0.015)

    for text in ("8192", "8 192", "8,192 x 8,192 x 8,192", "8192,8192,8192", "8,192"):
        reader.paste("#calculator-gemm", text)
        about("compute", 800, 2 * 8192**3 / 800e9, "ms")
    reader.type("#calculator-work", "8,000")
    about("compute", 800, 10, "ms")
    assert reader.find("#calculator-gemm").get_attribute("value") == "8,192"
    reader.type("#calculator-work", Keys.BACKSPACE)
    reader.type("#calculator-gemm", "1 x 4096 x 4096")
    about("memory", 3.2, 2 * 4096**2 / 3200e3, "µs")
    reader.type("#calculator-gemm", "64")
    about("launch", 2 * 64**3 / 1.25e6, 1.25, "µs")
    reader.type("#calculator-intensity", "12,5")
    about("memory", 40, 25, "µs")
    for field, text in (("intensity", "-1"), ("gemm", "8.000"), ("gemm", "4 x 4"), ("gemm", "<b>")):
        reader.type(f"#calculator-{field}", text)
        assert reader.rows("#calculator-table") == []
        assert reader.find("#calculator-message").text.startswith("Enter ")
    for dtype in ITEM_BYTES:
        Select(reader.find("#explorer-dtype")).select_by_value(dtype)
        for m, n, k in ((8192, 8192, 8192), (4096, 1024, 16384)):
            reader.paste("#calculator-gemm", f"{m} x {n} x {k}")
            measured = Gemm(dtype, m, n, k)
            limit = reader.rows("#calculator-table")[0]["Limit"]
            assert limit.endswith(f"({measured.flops / measured.bytes:.0f} FLOP/byte)")
