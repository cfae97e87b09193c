"""The timing policies: warm-up, calls in a repetition, rests and soaks. docs/method.md gives the reasons."""

import itertools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from gpubench.base.collector import no_collection
from gpubench.measure.api import GRAPHS_PER_PROCESS, Case, Unsupported, Workload
from gpubench.measure.devices.base import Device

# How long a repetition should last. A pair of events costs about 3 us, and a synchronize about 10 us;
# the host's time needs more to average its jitter, and a sustained one spans the power regulator's swing.
REPETITION_S = {"graph": 1e-3, "events": 1e-3, "host": 10e-3}
SUSTAINED_REPETITION_S = 0.12
# What the events add to a trial: as much as the shortest kernels take.
EVENTS_S = 2.5e-6
# A graph's cost to capture grows with its calls. Past these, the timer's own share is already negligible.
MAX_CALLS = {"graph": 400, "events": 100, "host": 5000}
# A trial on a cold code path includes the host's time, and so asks for too few calls to spread the cost
# of the events over. A call below this is tried three times.
RETRIED_BELOW_S = 2e-3
# A graph past its process's first few is captured again after this many repetitions, most of which are then
# over before it slows down. To instantiate it again does not help.
LATE_GRAPH_REPETITIONS = 5
# The longest that the device is kept spinning while the host queues a repetition.
MAX_LEAD_S = 0.02

BURST_WINDOW_S = 0.1
BURST_REST_S = 0.25
# After a sustained load, the clock takes this long to climb back. No case starts sooner; starting
# a new process takes about as long by itself.
RECOVERY_S = 1.0
# Three steps of the energy counter, which moves about every 100 ms.
ENERGY_WINDOW_S = 0.33


@dataclass(frozen=True)
class Sample:
    timestamp: float
    seconds: float  # for one call


@dataclass(frozen=True)
class Timed:
    samples: list[Sample]
    calls: int
    clock: str
    span: tuple[float, float]  # Unix times between which the device did nothing else


@dataclass(frozen=True)
class _Repetition:
    time: Callable[[], float]  # runs one, and gives its seconds
    calls: int
    clock: str
    expected_s: float


class Timer:
    """Times cases on one device, in one process."""

    def __init__(self, device: Device, graphs: bool) -> None:
        self._device = device
        self._graphs = graphs
        self._recovered_at = -math.inf

    def _recover(self) -> None:
        """Wait until an earlier sustained load no longer slows the device."""
        if (left_s := self._recovered_at - self._device.now_s()) > 0:
            self._device.rest(left_s)

    def time(self, case: Case, workload: Workload, repetitions: int) -> Timed:
        with no_collection():
            repetition = self._warm_up(case, workload)
            if case.timing == "sustained":
                self._soak(repetition, case.soak_s)
            else:
                self._recover()
            start, began = time.time(), self._device.now_s()
            samples: list[Sample] = []
            load_s = math.inf
            while len(samples) < repetitions or (
                case.energy and self._device.now_s() - began < ENERGY_WINDOW_S
            ):
                if case.timing == "burst" and load_s + repetition.expected_s > BURST_WINDOW_S:
                    load_s = self._start_burst(repetition)
                if self._is_worn(case, repetition, len(samples)):
                    same = replace(case, calls=repetition.calls)
                    del repetition  # with its graph's memory
                    repetition = self._warm_up(same, workload)
                before = time.time()
                seconds = repetition.time()
                samples.append(Sample((before + time.time()) / 2, seconds / repetition.calls))
                load_s += seconds
        if case.timing == "sustained":
            self._recovered_at = self._device.now_s() + RECOVERY_S
        return Timed(samples, repetition.calls, repetition.clock, (start, time.time()))

    def _is_worn(self, case: Case, repetition: _Repetition, done: int) -> bool:
        """Never within a span that must hold nothing else, such as that of an energy reading."""
        late = repetition.clock == "graph" and self._device.graphs_captured > GRAPHS_PER_PROCESS
        breakable = case.timing == "device" and not case.energy
        return late and breakable and done > 0 and done % LATE_GRAPH_REPETITIONS == 0

    def _soak(self, repetition: _Repetition, soak_s: float) -> None:
        until = self._device.now_s() + soak_s
        while self._device.now_s() < until:
            repetition.time()

    def _start_burst(self, repetition: _Repetition) -> float:
        """Rest, then wake the device with one untimed repetition if the window has room. Gives its load."""
        self._device.rest(BURST_REST_S)
        return repetition.time() if repetition.expected_s < BURST_WINDOW_S / 4 else 0.0

    def _warm_up(self, case: Case, workload: Workload) -> _Repetition:
        """Run the case until lazy set-up is over, and settle how a repetition is made."""
        device = self._device
        variants = workload.rotation
        turns = itertools.cycle(variants)
        reset = workload.reset or (lambda: None)

        def run(calls: int) -> None:
            for call in itertools.islice(turns, calls):
                call()

        on_host = case.timing in ("wall", "cold") or device.device_clock == "host"
        clock = "host" if on_host else device.device_clock
        reset()
        run(1)
        reset()
        call_s, queue_s = self._trial(lambda: run(1), on_host)
        wanted_graph = not on_host and self._graphs and case.capturable and not workload.reset
        single = bool(workload.reset) or case.timing == "cold"
        if not on_host and not single and call_s < RETRIED_BELOW_S:
            call_s = min(call_s, *(self._trial(lambda: run(1), on_host)[0] for _ in range(2)))
        calls = 1 if single else _call_count(case, call_s, len(variants), "graph" if wanted_graph else clock)

        def batch() -> None:
            run(calls)

        work: Callable[[], object] = batch
        lead_s = min(1.5 * queue_s * calls, MAX_LEAD_S)
        if wanted_graph:
            run(len(variants) - 1)  # Each variant has then run outside the capture.
            with suppress(Unsupported):
                work, clock, lead_s = device.capture(batch), "graph", 0.0
        if case.timing == "sustained":
            lead_s = 0.0  # A spin would be a break in the load.

        def once() -> float:
            reset()
            return device.host_seconds(work) if on_host else device.device_seconds(work, lead_s)

        # A slow call has now run twice, which is enough. A graph's first replay also uploads it.
        expected_s = once() if calls > 1 or clock == "graph" or call_s < REPETITION_S["host"] else call_s
        device.wait_until_quiet()  # Only now: a capture releases memory too.
        return _Repetition(once, calls, clock, expected_s)

    def _trial(self, call: Callable[[], None], on_host: bool) -> tuple[float, float]:
        """Rough seconds of one call, and of queueing it."""
        device, queued = self._device, []

        def run() -> None:
            start = device.now_s()
            call()
            queued.append(device.now_s() - start)

        # The lead covers the queueing of a call whose code path is still cold.
        seconds = device.host_seconds(run) if on_host else device.device_seconds(run, 100e-6)
        return max(seconds, 1e-9), queued[0]


def _call_count(case: Case, call_s: float, variants: int, clock: str) -> int:
    target_s = SUSTAINED_REPETITION_S if case.timing == "sustained" else REPETITION_S[clock]
    call_s = max(call_s - EVENTS_S, 1e-9) if clock == "graph" else call_s
    calls = case.calls or min(max(1, round(target_s / call_s)), MAX_CALLS[clock])
    # A graph repeats exactly, so it must hold whole turns of the rotation.
    return math.ceil(calls / variants) * variants if clock == "graph" else calls
