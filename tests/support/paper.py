"""What the tests of the paper kit share."""

import csv
import functools
import io
import re
import shutil
import subprocess

import pypdf
import pytest

from gpubench.config.settings import load_settings
from gpubench.report.paper import build_kit
from tests.support.planted import Planted
from tests.support.planted_reports import analysed

COLUMN_IN = load_settings().paper.column_in
needs_latex = pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")

# The planted speed-ups of each implementation over torch. None cannot run.
SPEEDUPS = {"mine": {64: 2, 128: 8, 256: None}, "=1+1": {64: 0.5, 128: 1, 256: 3}, "mine_v2": {64: None}}


def experiment():
    for n in (64, 128, 256):
        for name, speedups in {"torch": {n: 1}, **SPEEDUPS}.items():
            speedup = speedups.get(n)
            yield Planted(
                f"{name}_n{n}", {"n": n, "baseline": f"torch_n{n}"}, speedup and n * 1e-6 / speedup,
                "device", "us", 1e6 * n, 1e5 * n, implementation=name, skip="too large",
            )  # fmt: skip


@functools.cache
def two_runs():
    """`new` has 1.5 times the bandwidth, a wrong `add`, a wrong `=1+1_n256`, and no decode sweep."""
    common = {"extra": {"kernel": list(experiment())}, "noise": 1e-3, "pass_noise": 1e-3}
    old = analysed("old", benchmarks=["bandwidth", "gemm_peak", "gemv_decode"], bandwidth_gbs=2000, **common)
    wrong = ["bandwidth:add", "kernel:=1+1_n256"]
    new = analysed("new", benchmarks=["bandwidth"], bandwidth_gbs=3000, seed=1, wrong=wrong, **common)
    return old[0], new[0]


def kit_of(reports=None, run_labels=None, **paper):
    return build_kit(reports or two_runs(), load_settings({"paper": paper, "labels": run_labels or {}}))


def csv_rows(content):
    return list(csv.DictReader(io.StringIO(content.decode())))


def macros(content):
    """Key -> value, low, high, unit and tag."""
    lines = re.findall(r"^\\gpubench@define\{(.*)\}$", content.decode(), re.MULTILINE)
    return {key: fields for key, *fields in (line.split("}{") for line in lines)}


def cells(content):
    """The rows of a tabular, its heading first."""
    lines = content.decode().partition("\\endinput")[0].splitlines()
    return [[cell.strip() for cell in line[:-2].split(" & ")] for line in lines if line.endswith("\\\\")]


def fonts(pdf):
    """Each font of a PDF and of the figures in it: its type, and whether it is embedded."""

    def within(resources):
        for font in resources.get("/Font", {}).values():
            inner = font.get_object().get("/DescendantFonts", [font])[0].get_object()
            descriptor = inner.get("/FontDescriptor", inner).get_object()
            yield font.get_object()["/Subtype"], any(key.startswith("/FontFile") for key in descriptor)
        for form in resources["/XObject"].values() if "/XObject" in resources else ():
            if "/Resources" in form.get_object() and form.get_object()["/Resources"] is not resources:
                yield from within(form.get_object()["/Resources"])

    return {found for page in pypdf.PdfReader(pdf).pages for found in within(page["/Resources"])}


def pdf_text(pdf):
    return " ".join(" ".join(page.extract_text() for page in pypdf.PdfReader(pdf).pages).split())


def pdflatex(folder, source):
    """Run it twice, and give its log."""
    for _ in range(2):
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", source]
        done = subprocess.run(command, cwd=folder, capture_output=True, timeout=120, stdin=subprocess.DEVNULL)
        if done.returncode:
            break
    return done.stdout.decode(errors="replace")


def assert_clean(log):
    assert "Output written" in log, log[-2000:]
    assert not re.findall(
        r"^(?:!|Overfull|LaTeX Warning: (?:Float too|Reference|Label)).*", log, re.MULTILINE
    )
