"""What a measuring job tells of its progress. A target's first job also gives the opening."""

import math
import time
from contextlib import suppress
from functools import partial
from typing import Any

from gpubench.base.errors import UserError
from gpubench.base.numbers import counted
from gpubench.base.output import is_live, printable
from gpubench.base.processes import in_fork
from gpubench.config.families import BUILTIN
from gpubench.config.modes import DECODE_MODES
from gpubench.config.settings import Settings
from gpubench.measure import duration
from gpubench.measure.bench import Bench
from gpubench.measure.harness import too_large
from gpubench.store.raw import SETTLED
from gpubench.store.runs import Run
from gpubench.workflow.invocation import Invocation
from gpubench.workflow.measuring.cases import declare
from gpubench.workflow.opening import print_opening
from gpubench.workflow.plan import Target
from gpubench.workflow.progress import Course, elapsed, read_course, write_course
from gpubench.workflow.requests import Request, requests


def _expected_s(request: Request, settings: Settings, bench: Bench, run: Run, speed: duration.Speed) -> float:
    """Of the passes that `run` lacks."""
    info, series = bench.description.info, run.series(request.benchmark)
    if BUILTIN[request.benchmark].work == "model":
        # To declare these would import transformers, and fetch the weights. Each of their lists is an axis.
        axes = dict(settings.benchmark_settings(request.benchmark, info.facts.kind == "cpu"))
        if "modes" in axes and not info.graphs:
            axes["modes"] = [mode for mode in axes["modes"] if DECODE_MODES[mode].host_paced]
        count = math.prod(len(axis) for axis in axes.values() if isinstance(axis, list))
        return duration.estimate_models_seconds(count, settings.pass_count(), info)
    plan, cases = declare(request, settings, info, series)
    cases = [case for case in cases if not case.skip and not too_large(case, info.free_bytes, "")]
    statuses = series.read(plan.digest).statuses()
    lacking = [statuses.get((at, case.name)) not in SETTLED for at in range(plan.passes) for case in cases]
    share = sum(lacking) / max(len(lacking), 1)
    return duration.JOB_S + share * (duration.estimate_seconds(plan, cases, speed) - duration.JOB_S)


def _expectations(due: list[Request], settings: Settings, bench: Bench, run: Run) -> dict[str, float]:
    """Call it in a fork. A user's file is not run a second time for this."""
    info, stacks = bench.description.info, len(settings.stacks)
    speed = duration.guess(info) or duration.gauge(bench.device, info)
    turns_s = stacks * settings.pass_count() * duration.INTERPRETER_S
    return {
        each.benchmark: turns_s + max(stacks, 1) * _expected_s(each, settings, bench, run, speed)
        for each in due
    }


class Narrator:
    def __init__(self, invocation: Invocation, target: Target, benchmark: str, began: float) -> None:
        self.invocation, self.target, self.benchmark, self.began = invocation, target, benchmark, began
        self.schedule, self.passes = invocation.schedule(), invocation.settings.pass_count()
        if target.allocation:  # The other targets are measured at the same time, elsewhere.
            self.schedule = invocation.schedule([target])
        self.course = read_course(target) or Course(expected_s={})
        self.first_pass: tuple[int, float] | None = None  # that this job measured, and when it began

    def _note(self, **changes: Any) -> None:
        self.course = self.course.model_copy(update=changes)
        write_course(self.target, self.course)

    def _say(self, text: str) -> None:
        print(printable(f"{self.schedule.place(self.target, self.benchmark)}: {text}"), flush=True)

    def _open(self, bench: Bench, run: Run) -> None:
        settings, target = self.invocation.settings, self.target
        due = [
            each
            for each in requests(settings)
            if each.benchmark == self.benchmark
            or (target.own([each.benchmark]) and not target.marker(each.benchmark).exists())
        ]
        expected: dict[str, float | None] = dict.fromkeys(each.benchmark for each in due)
        if built_in := [each for each in due if not each.own]:
            with suppress(UserError):  # The job that it concerns will meet it too, and say so.
                expected |= in_fork(partial(_expectations, built_in, settings, bench, run), "Estimating")
        self.course, self.began = Course(expected_s=expected), time.time()
        print_opening(self.invocation, target, bench.manifest, self.course)

    def begin(self, bench: Bench, run: Run, cases: int) -> None:
        """Call it with the device's lock. Under stacks, each turn does."""
        self.began += bench.waited_s
        if not self.course.expected_s:
            self._open(bench, run)
        if self.course.benchmark != self.benchmark:
            self._note(benchmark=self.benchmark, began=self.began, pass_index=0, ends=None)
            if not is_live(1):
                self._say(", ".join(filter(None, [counted(cases, "case"), self.schedule.time_left()])))

    def begin_pass(self, index: int) -> None:
        now = time.time()
        first, since = (
            (0, self.course.began) if self.invocation.settings.stacks else self.first_pass or (index, now)
        )
        self.first_pass = first, since
        ends = now + (now - since) / (index - first) * (self.passes - index) if index > first else None
        self._note(pass_index=index, ends=ends)

    def end(self, run: Run, tally: str) -> None:
        if self.course.pass_index == self.passes - 1 or not self.invocation.settings.stacks:
            under = f" under {run.name.removeprefix(self.target.name + '+')}" * (run.name != self.target.name)
            self._say(f"{tally}{under}, {elapsed(time.time() - self.course.began)}")
