import os
import select
import termios

import pytest

from gpubench.base import paths
from gpubench.config.settings import load_settings
from gpubench.measure.bench import inspect_device
from gpubench.store.runs import Run
from gpubench.workflow import display
from gpubench.workflow.invocation import Invocation
from gpubench.workflow.measuring.narrator import _expected_s
from gpubench.workflow.opening import print_opening
from gpubench.workflow.plan import Target
from gpubench.workflow.progress import Course, finish_job, rough, write_course
from gpubench.workflow.requests import requests
from tests.support.real_runs import STORED

BENCHMARKS = ["bandwidth", "gemm_peak", "mine"]


@pytest.fixture
def invocation(tmp_path):
    home = paths.Home(tmp_path / "results", tmp_path / "work")
    target = Target(name="lab", device="auto", home=home)
    settings = load_settings()
    return Invocation(
        settings=settings, home=home, targets=[target], benchmarks=BENCHMARKS, profile=False, runs=["lab"]
    )


def in_second_benchmark(invocation):
    (target,) = invocation.targets
    expected = {"bandwidth": 0, "gemm_peak": 240, "mine": 60}
    write_course(target, Course(expected_s=expected, benchmark="gemm_peak", pass_index=2, began=0, ends=1))
    target.marker("bandwidth").touch()
    shown = display.Display()
    shown.invocation = invocation
    return shown


def test_the_time_left_follows_the_pace_of_what_is_done():
    expected = {"a": 20.0, "b": 100.0, "c": 50.0}
    assert Course(expected_s=expected, benchmark="a", began=1000).left_s(1005) == (165, True)
    slow = Course(expected_s=expected, took_s={"a": 60}, benchmark="b", began=1000)
    assert slow.left_s(1010) == (290, True)
    assert slow.model_copy(update={"ends": 1040}).left_s(1010) == (130, True)
    assert slow.left_s(9999) == (100, True)


def test_a_users_benchmark_counts_once_a_pass_has_shown_its_pace():
    course = Course(expected_s={"a": 20.0, "mine": None}, took_s={"a": 20}, benchmark="mine", began=0)
    assert course.left_s(5) == (0, False)
    assert course.model_copy(update={"ends": 30}).left_s(5) == (25, True)


@pytest.mark.parametrize(("seconds", "text"), [(0, "5 s"), (47, "45 s"), (89, "2 min"), (290, "5 min")])
def test_an_estimate_is_rounded(seconds, text):
    assert rough(seconds) == text


def test_the_line_has_the_benchmark_its_place_and_the_time_left_and_fits(invocation):
    shown = in_second_benchmark(invocation)
    assert shown.line() == "[2/3] gemm_peak: pass 3 of 4, 0 s, about 60 s left"
    assert shown.line(80).endswith("[########--------]")
    assert all(len(shown.line(width) + "^C") < width for width in (20, 60, 70, 80, 200))
    (target,) = invocation.targets
    finish_job(target)
    for name in BENCHMARKS:
        target.marker(name).touch()
    assert shown.line().startswith("Analysing 1 run")


def test_without_a_terminal_a_step_that_lasts_gets_plain_lines(invocation, monkeypatch):
    monkeypatch.setattr(display, "_REDRAW_S", 0.001)
    monkeypatch.setattr(display, "_PLAIN_S", 0.002)
    source, sink = os.pipe()
    with os.fdopen(source) as lines, in_second_benchmark(invocation).shown(sink):
        assert all(lines.readline().startswith("[2/3] gemm_peak: pass 3 of 4") for _ in range(2))
    os.close(sink)


def test_on_a_terminal_output_passes_whole_and_the_line_is_erased_at_the_end(invocation, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    source, sink = os.openpty()
    termios.tcsetwinsize(sink, (24, 61))
    screen, before = b"", os.dup(1)
    os.dup2(sink, 1)
    try:
        with in_second_benchmark(invocation).shown():
            assert os.get_terminal_size(1).columns == 61
            for text, awaited in ((b"half ", b"half "), (b"a line\n", b"left")):
                os.write(1, text)
                while awaited not in screen:
                    screen += os.read(source, 1000)
            os.write(1, b"last words\n")
        while select.select([source], [], [], 0)[0]:
            screen += os.read(source, 1000)
    finally:
        os.dup2(before, 1)
        for number in (before, source, sink):
            os.close(number)
    left = [line.rpartition(b"\r\x1b[K")[2] for line in screen.split(b"\r\n")]
    assert left == [b"half a line", b"last words", b""]


@pytest.mark.parametrize(("device", "said"), [("auto", True), ("cpu", False)])
def test_the_opening_says_why_the_cpu_stands_in(invocation, monkeypatch, capsys, device, said):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    manifest = Run(STORED / "h100").manifest()
    manifest = manifest.model_copy(update={"device": manifest.device.model_copy(update={"kind": "cpu"})})
    invocation = invocation.model_copy(update={"settings": load_settings({"device": device})})
    print_opening(
        invocation, invocation.targets[0], manifest, Course(expected_s={"gemm_peak": 200, "mine": None})
    )
    opening = " ".join(capsys.readouterr().out.split())
    assert ("No GPU: CUDA_VISIBLE_DEVICES is ''" in opening) == said
    assert "about 3 min of measuring, plus mine (1 of 3 benchmarks are done)" in opening
    assert "publishing" not in opening


def test_decode_modes_that_the_device_cannot_run_add_nothing_to_the_estimate(tmp_path):
    def expected(*modes):
        settings = load_settings({"only": ["model_decode"], "benchmarks": {"model_decode": {"modes": modes}}})
        bench = inspect_device(settings, "cpu", "lab")
        return _expected_s(requests(settings)[0], settings, bench, Run(tmp_path), speed=None)

    assert expected("eager", "graph", "fused") == expected("eager") > expected("graph")
