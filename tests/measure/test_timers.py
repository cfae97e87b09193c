"""The timing policies, on a sleep and on a device whose clock the test owns."""

import itertools
import statistics
import time

import pytest

from gpubench.measure import timers
from gpubench.measure.api import Case, Check, Unsupported, Workload
from gpubench.measure.devices.cpu import CpuDevice
from gpubench.measure.timers import Timer
from tests.support.fake_device import FakeDevice, Truth


def run(device, call, timing="device", repetitions=5, reset=None, timer=None, **more):
    case = Case("case", {}, lambda context: None, timing, "us", **more)
    workload = Workload(call, lambda: Check(True), reset)
    return (timer or Timer(device, graphs=True)).time(case, workload, repetitions)


def seconds(timed):
    return [sample.seconds for sample in timed.samples]


@pytest.fixture
def device():
    return FakeDevice(1, Truth(noise=0))


@pytest.mark.parametrize("timing", ["device", "wall", "cold"])
def test_a_sleep_takes_what_it_takes_by_its_own_clock(timing):
    slept = []

    def sleep():
        start = time.perf_counter()
        time.sleep(0.03)
        slept.append(time.perf_counter() - start)

    timed = run(CpuDevice(1), sleep, timing, repetitions=7)
    assert (timed.clock, timed.calls) == ("host", 1)
    assert min(seconds(timed)) >= 0.03
    ratios = [measured / own for measured, own in zip(seconds(timed), slept[-7:], strict=True)]
    assert statistics.median(ratios) == pytest.approx(1, rel=0.03)


def test_a_slow_first_call_is_not_timed(device):
    costs = iter([5.0])
    timed = run(device, lambda: device.spend(next(costs, 2e-4)))
    assert seconds(timed) == pytest.approx([2e-4] * 5)
    assert (timed.clock, timed.calls) == ("graph", 5)


def test_memory_that_a_capture_releases_is_cleared_before_the_timing(device, monkeypatch):
    quiet_at = [0.0]

    def capture(run):
        quiet_at[0] = device.clock + 0.2
        return run

    monkeypatch.setattr(device, "capture", capture)
    monkeypatch.setattr(device, "wait_until_quiet", lambda: device.rest(max(0, quiet_at[0] - device.clock)))
    timed = run(device, lambda: device.spend(3.4e-4 if device.clock < quiet_at[0] else 3e-4))
    assert seconds(timed) == pytest.approx([3e-4] * 5)


@pytest.mark.parametrize("repetitions", [5, 10, 23])
@pytest.mark.parametrize("earlier_graphs", [0, 2, 3])
def test_the_median_of_a_late_graph_does_not_grow_with_the_repetitions(
    device, monkeypatch, earlier_graphs, repetitions
):
    def capture(run):
        """As on Hopper."""
        device.graphs_captured += 1
        late, replays = device.graphs_captured > 3, itertools.count(1)
        return lambda: device.spend(1.1e-3 if late and next(replays) > 5 else 1e-3)

    device.graphs_captured = earlier_graphs
    monkeypatch.setattr(device, "capture", capture)
    timed = run(device, lambda: device.spend(1e-3), repetitions=repetitions)
    assert statistics.median(seconds(timed)) == pytest.approx(1e-3)
    assert earlier_graphs == 3 or device.graphs_captured == earlier_graphs + 1


@pytest.mark.parametrize("cold", [[1e-4], [1e-3, 1e-4]])
def test_a_cold_trial_does_not_leave_the_events_cost_to_a_few_calls(device, monkeypatch, cold):
    bare, costs = device.device_seconds, iter([5.0, *cold])
    monkeypatch.setattr(device, "device_seconds", lambda *given: bare(*given) + 2.5e-6)
    timed = run(device, lambda: device.spend(next(costs, 2e-6)))
    assert seconds(timed) == pytest.approx([2e-6] * 5, rel=0.005)


def test_a_graph_holds_whole_turns_of_the_rotation(device):
    timed = run(device, [lambda cost=cost: device.spend(cost) for cost in (1e-4, 2e-4, 6e-4)])
    assert timed.calls % 3 == 0
    assert seconds(timed) == pytest.approx([3e-4] * 5)


def test_single_calls_go_on_rotating_across_repetitions(device):
    order = []
    calls = [lambda at=at: (order.append(at), device.spend(1.0)) for at in range(3)]
    run(device, calls, "wall", repetitions=4)
    assert order == [0, 1, 2, 0, 1, 2]


def test_a_reset_precedes_each_call_and_is_not_timed(device):
    log = []
    timed = run(
        device,
        lambda: (log.append("call"), device.spend(1e-6)),
        "cold",
        reset=lambda: (log.append("reset"), device.spend(9.0)),
    )
    assert log == ["reset", "call"] * (len(log) // 2)
    assert seconds(timed) == pytest.approx([1e-6] * 5, rel=1e-3)


def test_what_cannot_be_captured_is_timed_by_events(device, monkeypatch):
    def refuse(run):
        raise Unsupported("no")

    monkeypatch.setattr(device, "capture", refuse)
    timed = run(device, lambda: device.spend(1e-4))
    assert timed.clock == "events"
    assert seconds(timed) == pytest.approx([1e-4] * 5)


class Capped(FakeDevice):
    """Halves its speed once it has been under load for `after_s`."""

    def __init__(self, after_s):
        super().__init__(1, Truth(noise=0))
        self.after_s, self.rested_at = after_s, 0.0

    def rest(self, seconds):
        super().rest(seconds)
        self.rested_at = self.clock

    def work(self, seconds):
        self.spend(seconds * (2 if self.clock - self.rested_at >= self.after_s else 1))


@pytest.mark.parametrize("call_s", [0.001, 0.02, 0.045])
def test_a_burst_never_sees_the_power_cap(call_s):
    device = Capped(timers.BURST_WINDOW_S)
    timed = run(device, lambda: device.work(call_s), "burst", repetitions=200, capturable=False)
    assert seconds(timed) == pytest.approx([call_s] * 200)


def test_a_sustained_timing_sees_only_the_power_cap_and_the_next_case_does_not():
    device = Capped(2.9)
    timer = Timer(device, graphs=False)
    assert seconds(run(device, lambda: device.work(0.01), "sustained", timer=timer)) == pytest.approx(
        [0.02] * 5
    )
    assert not device.rests
    assert seconds(run(device, lambda: device.work(0.01), timer=timer)) == pytest.approx([0.01] * 5)


def test_energy_lengthens_the_timing_to_the_counters_window(device):
    timed = run(device, lambda: device.spend(0.01), energy=True)
    assert sum(seconds(timed)) * timed.calls >= timers.ENERGY_WINDOW_S
