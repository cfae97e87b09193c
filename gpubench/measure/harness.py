"""One pass over some cases, in a fresh process. Whatever goes wrong with a case becomes its outcome."""

import gc
import json
import time
import traceback
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import torch

from gpubench.base.privacy import scrubbed
from gpubench.base.processes import Child, ChildDiedError, ChildTimeoutError, forked
from gpubench.measure import precision
from gpubench.measure.api import (
    Case,
    Check,
    Context,
    DeviceInfo,
    ExperimentError,
    Scalar,
    Unsupported,
    Workload,
)
from gpubench.measure.devices.base import Device
from gpubench.measure.loaded import watch
from gpubench.measure.timers import Timed, Timer
from gpubench.operators.program import Program
from gpubench.store.raw import RawRow, Status

MAX_REASON_CHARACTERS = 3000


@dataclass(frozen=True)
class Outcome:
    """What became of one case in one pass."""

    status: Status
    reason: str | None = None
    timed: Timed | None = None
    check: Check | None = None
    details: str = "{}"
    params: Mapping[str, Scalar] = field(default_factory=dict)
    flops: float | None = None
    bytes: float | None = None
    peak_memory_bytes: float | None = None
    programs: Mapping[str, Program] = field(default_factory=dict)  # to store beside the rows, by file name
    timestamp: float = field(default_factory=time.time)
    last_in_process: bool = False  # the process is no longer fit to measure in
    seen: watch.Seen | None = None  # the code that an experiment's process has loaded so far
    reported: Sequence[RawRow] = ()  # by a program that times itself; they lack pass, order and telemetry
    span: tuple[float, float] = (0.0, 0.0)  # the Unix times between which that program ran


def too_large(case: Case, available_bytes: float, which: str) -> str | None:
    """Why the case is not even tried. Some drivers spill to host memory where they should fail."""
    if case.memory_bytes <= available_bytes:
        return None
    needs, has = case.memory_bytes / 1e9, available_bytes / 1e9
    return f"it does not fit: it needs {needs:.1f} GB of memory, and the device has {has:.1f} GB {which}"


def set_up(device: Device, case: Case, context: Context) -> Workload:
    """Under the precision switches of its dtype, which are also part of Triton's cache key."""
    precision.set_for(case.params.get("dtype"))
    return device.prepare(case, context)


@dataclass(frozen=True)
class Harness:
    device: Device
    info: DeviceInfo
    seed: int
    repetitions: int  # in one pass
    timeout_s: float  # for one case

    def prepare(self) -> dict[str, Any]:
        """Do what must be over before telemetry starts. Gives the fields that this adds to the plan."""
        return {}

    def begin(self, cases: Sequence[Case]) -> None:
        """Called once, with the cases that the first pass lacks."""

    def close(self) -> None:
        """Called after the last pass."""

    def run(
        self,
        cases: Sequence[Case],
        earlier: Mapping[str, Mapping[str, Scalar]],
        earlier_details: Mapping[str, str] | None = None,
    ) -> list[Outcome]:
        """Measure `cases` in order. After a crash, a hang or an error, a new process takes the rest.

        `earlier` and `earlier_details` hold, by case, the params and the details of an earlier pass.
        """
        outcomes: list[Outcome] = []
        while rest := cases[len(outcomes) :]:
            with self._child(rest, earlier, earlier_details or {}) as child:
                for _ in rest:
                    try:
                        outcome = child.receive(self.timeout_s)
                    except ChildDiedError as error:
                        outcome = Outcome("crash", str(error), last_in_process=True)
                    except ChildTimeoutError:
                        reason = f"it took more than timeout_s = {self.timeout_s:g} s"
                        outcome = Outcome("timeout", reason, last_in_process=True)
                    outcomes.append(outcome)
                    if outcome.last_in_process:
                        break
        return outcomes

    def _child(
        self,
        cases: Sequence[Case],
        earlier: Mapping[str, Mapping[str, Scalar]],
        earlier_details: Mapping[str, str],
    ) -> AbstractContextManager[Child]:
        return forked(partial(self._serve, cases, earlier, earlier_details))

    def _serve(
        self,
        cases: Sequence[Case],
        earlier: Mapping[str, Mapping[str, Scalar]],
        earlier_details: Mapping[str, str],
        pipe: Connection,
    ) -> None:
        gc.freeze()  # Collections between cases then skip all that was imported.
        self.device.activate()
        context = self.device.context(self.info, self.seed)
        timer = Timer(self.device, self.info.graphs)
        # Read once: what a group's cases keep in `shared` is part of each one's stated need.
        room_bytes = self.device.free_bytes()
        for case in cases:
            if reason := too_large(case, room_bytes, "free"):
                pipe.send(Outcome("oom", reason))
                continue
            details = json.loads(earlier_details.get(case.name, "{}"))
            own = replace(context, earlier=earlier.get(case.name, {}), earlier_details=details)
            outcome = replace(self._attempt(case, own, timer), seen=watch.seen())
            if outcome.status == "error" or not self.device.is_healthy():
                pipe.send(replace(outcome, last_in_process=True))
                return
            gc.collect()
            self.device.release_memory()
            pipe.send(outcome)

    def _attempt(self, case: Case, context: Context, timer: Timer) -> Outcome:
        try:
            with torch.no_grad():
                return self._measure(case, context, timer)
        except Unsupported as error:
            return Outcome("unsupported", scrubbed(str(error)))
        except Exception as error:
            if self.device.is_out_of_memory(error):
                return Outcome("oom", scrubbed(f"out of memory: {str(error).partition(chr(10))[0][:200]}"))
            if isinstance(error, ExperimentError):  # It has shown the user's own traceback.
                return Outcome("error", str(error)[:MAX_REASON_CHARACTERS])
            traceback.print_exc()
            return Outcome("error", scrubbed(f"{type(error).__name__}: {error}")[:MAX_REASON_CHARACTERS])

    def _measure(self, case: Case, context: Context, timer: Timer) -> Outcome:
        workload = set_up(self.device, case, context)
        timed = timer.time(case, workload, self.repetitions)
        check = workload.check()
        peak = None
        if case.peak_memory:
            if workload.reset:
                workload.reset()
            peak = self.device.peak_memory_bytes(workload.first_call)
        return Outcome(
            "ok",
            scrubbed(check.reason) if check.reason else None,
            timed,
            check,
            json.dumps(dict(workload.details), sort_keys=True),
            dict(workload.params),
            workload.flops,
            workload.bytes,
            peak,
        )
