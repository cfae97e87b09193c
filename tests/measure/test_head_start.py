"""Starts and compilations go on side by side, and change nothing of what a pass records."""

import os
import time
from contextlib import closing
from dataclasses import replace

import psutil
import pytest

from gpubench.measure import host
from gpubench.measure.api import Case
from gpubench.measure.head_start import HeadStartHarness
from tests.support.fake_device import FakeDevice, Truth

CASES = [Case(name, {}, lambda context: None, "device", "us", compiles=name != "a") for name in "abcde"]


def harness(journal, kind=FakeDevice, threads=1, **truth):
    device = kind(1, Truth(journal=str(journal), **truth))
    info = replace(device.describe().info, threads=threads)
    return closing(HeadStartHarness(device, info, 0, 5, 60, {case.name: case for case in CASES}))


def set_up(journal):
    """The names of the cases, by process."""
    by_process = {}
    for pid, name in map(str.split, journal.read_text().splitlines() if journal.exists() else []):
        by_process[pid] = by_process.get(pid, "") + name
    return list(by_process.values())


def test_each_group_has_a_fresh_process_and_none_is_left(tmp_path):
    before = psutil.Process().children()
    with harness(tmp_path / "journal", faults={"d": "crash"}) as own:
        outcomes = [*own.run(CASES[:2], {}), *own.run(CASES[2:], {}), *own.run(CASES[::-4], {})]
    assert [outcome.status for outcome in outcomes] == ["ok", "ok", "ok", "crash", "ok", "ok", "ok"]
    assert set_up(tmp_path / "journal") == ["ab", "cd", "e", "ea"]
    assert psutil.Process().children() == before


def test_a_waiting_process_learns_what_was_chosen_after_its_fork(tmp_path):
    class Echoing(FakeDevice):
        def note_release(self, nbytes):
            self.released = nbytes

        def prepare(self, case, context):
            told = {**context.earlier, **context.earlier_details, "released": self.released}
            return replace(super().prepare(case, context), params=told)

    with harness(tmp_path / "journal", Echoing) as own:
        own.run([replace(CASES[0], memory_bytes=9)], {})
        (outcome,) = own.run(CASES[:1], {"a": {"m": 7}}, {"a": '{"n": 8}'})
    assert outcome.params == {"m": 7, "n": 8, "released": 9}


def test_a_process_that_dies_while_it_waits_is_a_crash(tmp_path):
    class Driverless(FakeDevice):
        def load_driver(self):
            os._exit(3)

    with harness(tmp_path / "journal", Driverless) as own:
        outcomes = own.run(CASES[:2], {})
    assert [(each.status, each.reason) for each in outcomes] == [
        ("crash", "the process exited with status 3")
    ] * 2


def test_a_driver_that_hangs_is_a_timeout_however_much_is_to_be_sent():
    class Stuck(FakeDevice):
        def load_driver(self):
            time.sleep(600)

    device = Stuck(1, Truth())
    with closing(HeadStartHarness(device, device.describe().info, 0, 5, 0.1, {})) as own:
        (outcome,) = own.run(CASES[:1], {}, {"a": "x" * 10**6})
    assert outcome.status == "timeout"


@pytest.mark.parametrize(
    ("threads", "free_bytes", "host_bytes", "shares"),
    [(8, 78e9, 64e9, "b c d e"), (2, 78e9, 64e9, "bd ce"), (8, 3.5e9, 64e9, "be c d"),
     (8, 78e9, 5e9, "bd ce"), (1, 78e9, 64e9, ""), (8, 1.5e9, 64e9, "")],
)  # fmt: skip
def test_compiling_takes_as_many_processes_as_fit(
    tmp_path, monkeypatch, threads, free_bytes, host_bytes, shares
):
    monkeypatch.setattr(host, "memory_bytes", lambda: (host_bytes, host_bytes))
    with harness(tmp_path / "journal", threads=threads, free_bytes=free_bytes, faults={"e": "error"}) as own:
        own.begin(CASES)
    assert sorted(set_up(tmp_path / "journal")) == shares.split()


def test_compiling_has_the_environment_of_measuring(tmp_path, monkeypatch):
    """Triton keys its cache by some variables."""

    class Noting(FakeDevice):
        def prepare(self, case, context):
            with (tmp_path / "seen").open("a") as seen:
                print(hash(frozenset(os.environ.items())), file=seen)
            return super().prepare(case, context)

    monkeypatch.delenv("TRITON_F32_DEFAULT", raising=False)
    monkeypatch.setattr(host, "memory_bytes", lambda: (64e9, 64e9))
    with harness(tmp_path / "journal", Noting, threads=2) as own:
        own.begin(CASES)
        own.run(CASES[1:2], {})
    seen = (tmp_path / "seen").read_text().split()
    assert seen == seen[:1] * 5
