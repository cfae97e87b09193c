"""A measuring job: one benchmark, on one device, into one run. It skips the passes that the run has."""

import json
import math
import sys
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress

from gpubench.base import atomic
from gpubench.base.errors import UserError
from gpubench.base.output import folded
from gpubench.config.settings import Settings
from gpubench.measure.api import Case, Scalar
from gpubench.measure.bench import Bench, take_device
from gpubench.measure.harness import Harness, Outcome, too_large
from gpubench.measure.head_start import HeadStartHarness
from gpubench.measure.loaded.record import edited, record
from gpubench.measure.loaded.watch import Seen
from gpubench.measure.rows import raw_rows
from gpubench.measure.telemetry import Telemetry, telemetry
from gpubench.operators.program import Program, program_bytes
from gpubench.store.manifest import BenchmarkPlan, Manifest, Plan
from gpubench.store.raw import FAILED, SETTLED, PassInfo
from gpubench.store.runs import Run
from gpubench.workflow.measuring.cases import declare
from gpubench.workflow.measuring.narrator import Narrator
from gpubench.workflow.requests import Request


def pass_order(cases: Sequence[Case], pass_index: int) -> list[list[Case]]:
    """The cases by process, in the order of one pass. Every other pass runs backwards."""
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.group, []).append(case)
    ordered = list(groups.values())
    return [group[::-1] for group in ordered[::-1]] if pass_index % 2 else ordered


class Job:
    def __init__(
        self,
        settings: Settings,
        run: Run,
        bench: Bench,
        request: Request,
        plan: BenchmarkPlan,
        cases: Sequence[Case],
        since: float,
    ) -> None:
        self.plan, self.cases, self.info, self.since = plan, cases, bench.description.info, since
        self.series = run.series(plan.benchmark)
        self.machine, self.sources = bench.manifest, request.files.values()
        repetitions = math.ceil(plan.repetitions / plan.passes)
        usual = Harness(bench.device, self.info, plan.seed, repetitions, settings.timeout_s)
        self.harness = (
            request.own.harness(usual)
            if request.own
            else HeadStartHarness(**vars(usual), known={case.name: case for case in cases})
        )
        contents = self.series.read(plan.digest)
        for problem in contents.problems:
            print(f"  {problem}", flush=True)
        self.statuses = contents.statuses()
        columns = (contents.table[name].to_pylist() for name in ("case", "status", "params", "details"))
        stored = {case: texts for case, status, *texts in zip(*columns, strict=True) if status == "ok"}
        self.earlier: dict[str, dict[str, Scalar]] = {
            case: json.loads(params) for case, (params, _) in stored.items()
        }
        self.earlier_details: dict[str, str] = {case: details for case, (_, details) in stored.items()}
        timed = (file for file in contents.files if "ok" in file.table["status"].to_pylist())
        self.compilers = next((plan.compilers for file in timed for plan in file.manifest.plans.values()), {})
        self.hopeless: dict[str, Outcome] = {}  # what this job will not try in a further pass
        self.said: set[str] = set()
        checks = zip(*(contents.table[name].to_pylist() for name in ("case", "correct")), strict=True)
        self.wrong = {case for case, correct in checks if correct is False}

    @property
    def manifest(self) -> Manifest:
        return self.machine.model_copy(update={"plan": Plan(benchmarks=[self.plan])})

    def _record_code(self, seen: Seen) -> None:
        """Add what a process loaded to the plan. Passes of two versions must never share a digest."""
        loaded = record(seen, self.sources)
        if changed := [key for key, state in loaded.items() if self.plan.loaded.get(key, state) != state]:
            raise edited(changed[0].partition(" ")[2])
        self.plan = self.plan.model_copy(update={"loaded": self.plan.loaded | loaded})

    def _prepare(self) -> None:
        """A rebuild may give other bytes. Another compiler gives another program."""
        self.plan = self.plan.model_copy(update=self.harness.prepare())
        for name, version in self.plan.compilers.items():
            if self.compilers.get(name, version) != version:
                raise UserError(
                    f"{self.plan.benchmark} was begun with another {name} ({self.compilers[name]} then, "
                    f"{version} now). Start a new run with --fresh, or give another name."
                )

    def say(self, message: str) -> None:
        if message not in self.said:
            self.said.add(message)
            print(folded(message, "  "), flush=True)

    def _foregone(self, case: Case) -> Outcome | None:
        reason = case.skip or too_large(case, self.info.facts.memory_bytes or math.inf, "in all")
        return Outcome("unsupported", reason) if reason else self.hopeless.get(case.name)

    def _lacking(self, cases: Sequence[Case], pass_index: int) -> list[Case]:
        return [case for case in cases if self.statuses.get((pass_index, case.name)) not in SETTLED]

    def lacks(self, pass_index: int) -> bool:
        return bool(self._lacking(self.cases, pass_index))

    def measure_pass(self, pass_index: int, logger: Telemetry) -> None:
        """Measure what this pass lacks, publishing a file after each process."""
        groups = pass_order(self.cases, pass_index)
        order = {case.name: at for at, case in enumerate(case for group in groups for case in group)}
        if pass_index == 0:
            self.harness.begin([case for case in self._lacking(self.cases, 0) if not self._foregone(case)])
        for group in groups:
            if todo := self._lacking(group, pass_index):
                self._measure_group(todo, pass_index, order, logger)

    def _measure_group(
        self, cases: list[Case], pass_index: int, order: dict[str, int], logger: Telemetry
    ) -> None:
        outcomes = {case.name: known for case in cases if (known := self._foregone(case))}
        runnable = [case for case in cases if case.name not in outcomes]
        self._prepare()
        if others := logger.start(energy=any(case.energy or case.timing == "sustained" for case in runnable)):
            self.say(f"Warning: {others}. The passes that it disturbs will be flagged.")
        measured = self.harness.run(runnable, self.earlier, earlier_details=self.earlier_details)
        for case, outcome in zip(runnable, measured, strict=True):
            outcomes[case.name] = outcome
            self.take_note(case, outcome)
        log = logger.stop()
        for at, outcome in enumerate(measured, 1):
            if outcome.seen and (at == len(measured) or outcome.last_in_process or not measured[at].seen):
                self._record_code(outcome.seen)  # A process's last report holds all its earlier ones.
        rows = []
        for case in cases:
            self.keep(outcomes[case.name].programs)
            rows += raw_rows(
                self.plan.benchmark, case, pass_index, order[case.name], outcomes[case.name], log
            )
            self.statuses[pass_index, case.name] = outcomes[case.name].status
        now = time.time()
        info = PassInfo(elapsed_s=now - self.since, disturbance=log.disturbance if runnable else None)
        self.series.add(self.plan.digest, rows, self.manifest, info)
        self.since = now

    def keep(self, programs: Mapping[str, Program]) -> None:
        for name, program in programs.items():
            manifest = self.machine.model_copy(update={"run": program.manifest.run})
            data = program_bytes(program.model_copy(update={"manifest": manifest}))
            atomic.publish(self.series.programs(self.plan.digest) / name, data)

    def take_note(self, case: Case, outcome: Outcome) -> None:
        if outcome.status == "ok":
            self.earlier[case.name] = {**case.params, **outcome.params}
            self.earlier_details[case.name] = outcome.details
        elif outcome.status in ("unsupported", "timeout"):
            self.hopeless[case.name] = outcome
        if outcome.status in (*FAILED, "oom"):
            self.say(f"{self.plan.benchmark}:{case.name}: {outcome.status}: {outcome.reason}")
        elif outcome.check and not outcome.check.correct:
            self.wrong.add(case.name)
            self.say(f"{self.plan.benchmark}:{case.name}: wrong result: {outcome.reason}")

    def tally(self) -> str:
        worst = {
            case: status for (_, case), status in sorted(self.statuses.items(), key=lambda x: x[1] != "ok")
        }
        words = {"unsupported": "skipped", "oom": "out of memory", **dict.fromkeys(FAILED, "failed")}
        planned = (case for case in self.plan.cases if case in worst)
        counts = Counter(
            "wrong" if case in self.wrong else words.get(worst[case], worst[case]) for case in planned
        )
        return ", ".join(f"{count} {status}" for status, count in counts.most_common())


def _hash_triton() -> None:
    """Triton takes 0.5 s to hash itself at a process's first launch. Done here, the forks inherit it."""
    if "triton.language" in sys.modules:
        with suppress(ImportError):
            from triton.runtime.cache import triton_key

            triton_key()


def _keep_sources(request: Request, run: Run, digest: str) -> None:
    """A user's files go with what was measured from them, so that a bundle can carry them."""
    for name, path in request.files.items():
        with suppress(FileExistsError):
            folder = run.series(request.benchmark).folder / digest / "sources"
            atomic.publish(folder / name, path.read_bytes())


def measure(
    settings: Settings,
    device_name: str,
    run: Run,
    request: Request,
    began: float,
    only_pass: int | None = None,
    narrator: Narrator | None = None,
) -> None:
    """Measure the passes of a benchmark that `run` lacks, or just one of them."""
    with take_device(settings, device_name, run) as bench:
        began += bench.waited_s
        plan, cases = declare(request, settings, bench.description.info, run.series(request.benchmark))
        if narrator:
            narrator.begin(bench, run, len(cases))
        _hash_triton()
        job = Job(settings, run, bench, request, plan, cases, began)
        job.series.ask(plan.digest, job.manifest)
        if request.own and request.own.keeps_sources:
            _keep_sources(request, run, plan.digest)
        with telemetry(bench.description.sensor) as logger, closing(job.harness):
            for index in range(plan.passes) if only_pass is None else [only_pass]:
                if narrator and job.lacks(index):
                    narrator.begin_pass(index)
                job.measure_pass(index, logger)
        if narrator:
            narrator.end(run, job.tally())
