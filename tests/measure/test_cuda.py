"""The CUDA device on real hardware. Without a GPU these skip."""

from functools import partial

import pytest
import torch

from gpubench.config.settings import load_settings
from gpubench.measure.api import Case, Check, Workload
from gpubench.measure.bench import inspect_device
from gpubench.measure.harness import Harness

pytestmark = pytest.mark.skipif(not torch.version.cuda or not torch.cuda.device_count(), reason="needs a GPU")


def measure(*setups, timing="device", **more):
    bench = inspect_device(load_settings(), "cuda", "test")
    cases = [Case(str(at), {}, setup, timing, "us", **more) for at, setup in enumerate(setups)]
    return Harness(bench.device, bench.description.info, 0, 9, 60).run(cases, {}), bench


def median_s(outcome):
    return sorted(sample.seconds for sample in outcome.timed.samples)[4]


def spin(cycles, context):
    return Workload(partial(torch.cuda._sleep, cycles), lambda: Check(True))


@pytest.mark.parametrize("timing", ["device", "wall", "burst"])
def test_a_spin_kernel_takes_its_cycles(timing):
    (short, long), bench = measure(partial(spin, 2_000_000), partial(spin, 8_000_000), timing=timing)
    at_top_clock_s = 2_000_000 / (bench.manifest.device.max_sm_clock_mhz * 1e6)
    assert at_top_clock_s * 0.99 <= median_s(short) <= at_top_clock_s * 2
    assert median_s(long) / median_s(short) == pytest.approx(4, rel=0.03)


def test_a_call_that_waits_for_the_device_is_timed_by_events_and_spoils_nothing():
    def waits(context):
        x = context.normal(1000)
        return Workload(lambda: x.sum().item(), lambda: Check(True))

    outcomes, _ = measure(waits, partial(spin, 1000))
    assert [outcome.timed.clock for outcome in outcomes] == ["events", "graph"]


def test_lack_of_memory_is_an_outcome():
    outcomes, _ = measure(lambda context: torch.empty(10**13, device=context.device), partial(spin, 1000))
    assert [outcome.status for outcome in outcomes] == ["oom", "ok"]


def test_random_numbers_work_after_a_capture_that_the_driver_voided():
    def forks_a_stream(context):
        x, side = context.normal(1000), torch.cuda.Stream()

        def call():
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                x.add_(1)

        return Workload(call, lambda: Check(bool(context.normal(1000).any())))

    outcomes, _ = measure(forks_a_stream, partial(spin, 1000))
    assert [(outcome.status, outcome.timed.clock) for outcome in outcomes] == [
        ("ok", "events"),
        ("ok", "graph"),
    ]
