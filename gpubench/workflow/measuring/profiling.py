"""`gpubench profile SCRIPT`: a measuring job for a program with one case, which stores no failure."""

import os
import re
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path
from statistics import median

from gpubench.base import paths
from gpubench.base.errors import UserError
from gpubench.base.locks import device_lock
from gpubench.config.families import BUILTIN
from gpubench.config.programs import ProgramSettings
from gpubench.config.settings import Settings
from gpubench.experiments.declaration import checked_name
from gpubench.experiments.programs.attribution import with_step
from gpubench.experiments.programs.declaration import Script
from gpubench.experiments.programs.session import NOT_ON_GPU
from gpubench.measure.api import Case
from gpubench.measure.bench import inspect_device
from gpubench.measure.harness import Outcome
from gpubench.measure.telemetry import telemetry
from gpubench.operators.program import Program
from gpubench.store.runs import EVIDENCE, Run
from gpubench.workflow.measuring.cases import declare
from gpubench.workflow.measuring.job import Job
from gpubench.workflow.plan import automatic_name
from gpubench.workflow.requests import Request


class _AllOrNothing(Job):
    """Its passes take the place of earlier ones only once all have succeeded."""

    outcomes: tuple[Outcome, ...] = ()

    def keep(self, programs: Mapping[str, Program]) -> None:
        """Not yet: the step's time is that of all passes."""

    def finish(self) -> None:
        step_s = median(
            sample.seconds for each in self.outcomes if each.timed for sample in each.timed.samples
        )
        super().keep({name: with_step(each, step_s) for name, each in self.outcomes[0].programs.items()})
        self.series.ask(self.plan.digest, self.manifest)

    def take_note(self, case: Case, outcome: Outcome) -> None:
        if outcome.status != "ok":
            raise UserError(f"{self.plan.settings['script']} could not be profiled: {outcome.reason}")
        Run(self.series.run_folder).begin(self.machine)
        self.outcomes += (outcome,)
        super().take_note(case, outcome)


def _script(file: str, arguments: Sequence[str], name: str | None, steps: int | None) -> Script:
    """Its data or its environment may have changed, so it is always measured anew."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", Path(file).stem)[:56]
    if not stem[:1].isalpha() or stem.casefold() in (*BUILTIN, EVIDENCE):
        stem = f"program_{stem}"
    script = Script.of(checked_name(name or stem, "a program"), ProgramSettings(script=file, steps=steps))
    launches = {case: replace(launch, arguments=list(arguments)) for case, launch in script.launches.items()}
    return replace(script, launches=launches, occasion=os.urandom(8).hex())


def _measure(script: Script, settings: Settings) -> Run:
    began, request = time.time(), Request(script.name, (), script)
    bench = inspect_device(settings, settings.device, settings.run or "")
    run = Run(paths.RESULTS / (settings.run or automatic_name(bench.manifest)))
    bench = replace(bench, manifest=bench.manifest.model_copy(update={"run": run.name, "selection": True}))
    run.require_same_stack(bench.manifest)
    if (earlier := run.series(script.name).asked_plan()) and earlier.origin != script.origin:
        raise UserError(
            f"Run {run.name!r} has another benchmark called {script.name!r}. Give another --name."
        )
    with device_lock(bench.description.lock_name), telemetry(bench.description.sensor) as logger:
        plan, cases = declare(request, settings, bench.description.info, run.series(script.name))
        job = _AllOrNothing(settings, run, bench, request, plan, cases, began)
        for index in range(plan.passes):
            job.measure_pass(index, logger)
            print(
                f"{run.name}: {script.name}, {index + 1} of {plan.passes} passes, {time.time() - began:.0f} s"
            )
        job.finish()
    return run


def profile_script(
    file: str, arguments: Sequence[str], settings: Settings, name: str | None = None, steps: int | None = None
) -> tuple[str, Path]:
    """Measure a script into a run. Gives its name there, and the stored program."""
    script = _script(file, arguments, name, steps)
    with redirect_stdout(sys.stderr):
        try:
            run = _measure(script, settings)
        except UserError as error:
            if settings.device != "auto" or NOT_ON_GPU not in str(error):
                raise
            print("The script uses no GPU, so it is measured as a program of the CPU.")
            run = _measure(script, settings.model_copy(update={"device": "cpu"}))
    return script.name, run.programs()[script.name, "step"]
