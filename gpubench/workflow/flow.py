"""What the rules ask. Their input functions are a Flow's methods, so the DAG decides what is measured.

The paths that these return are relative to the workflow: Snakemake puts a module's `prefix` before them.
"""

import atexit
import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from gpubench.base import paths
from gpubench.base.collector import collect_seldom
from gpubench.base.errors import UserError, plain_errors
from gpubench.base.output import unbreakable_output
from gpubench.base.textfile import parse_yaml
from gpubench.config.settings import load_settings, read_config
from gpubench.store.runs import Run, open_run
from gpubench.workflow import allocations, logs, script, stamps
from gpubench.workflow import invocation as state
from gpubench.workflow.display import Display
from gpubench.workflow.home_caches import matplotlib_variables
from gpubench.workflow.measuring import preloader
from gpubench.workflow.opening import open_complete_runs
from gpubench.workflow.plan import Target, job_environment, plan_targets
from gpubench.workflow.selection import bring_shipped_run

# Every derived file of a run is asked for, so that a deleted one is made again.
_DERIVED = (
    *("summary.parquet", "roofline.json", "ridge.json", "report.json", "tagged.parquet"),
    *("evidence/index.json", "roofline.png", "figures/.made"),
)
# So many of the page's sections have figures that take long.
_MAX_PAGE_THREADS = 4
_FLOWS: dict[paths.Home, "Flow"] = {}


def flow_of(workflow: Any, config: Mapping[str, Any]) -> "Flow":
    """One Flow for each `prefix`: Snakemake reads a module's Snakefile again for every `use rule`."""
    prefixed = workflow.modifier.path_modifier.replace_prefix
    home = paths.Home(Path(prefixed(f"{paths.RESULTS}/")), Path(prefixed(f"{paths.WORK}/")))
    with plain_errors():
        if home not in _FLOWS or _FLOWS[home].workflow is not workflow:
            _FLOWS[home] = Flow(workflow, config, home)
        if _FLOWS[home].config != config:
            raise UserError(f"Two gpubench modules would write {home.results}/. Give each its own `prefix`.")
    return _FLOWS[home]


class Flow:
    def __init__(self, workflow: Any, config: Mapping[str, Any], home: paths.Home) -> None:
        self.workflow, self.config, self.home = workflow, config, home
        collect_seldom()
        self._held = ExitStack()
        atexit.register(self._held.close)  # Unless the preloader is waited for, `time` misses its jobs.
        self._showing = ExitStack()
        atexit.register(self._showing.close)
        self._invocation: state.Invocation | None = None
        self._began = 0.0  # by the file system's clock, once the folder is locked
        self._stored_only = self._runs_fixed = self._reporting = False
        self._stamped: set[str] = set()
        self._due: set[Path] = set()
        os.environ.update(job_environment() | matplotlib_variables())
        # `gpubench` settles the invocation before it starts Snakemake, and so does a job's own Snakemake.
        self._settled = (
            os.environ.get(state.SETTLED_VARIABLE) == str(Path.cwd()) or not workflow.is_main_process
        )
        if not self._settled:
            self._held.enter_context(unbreakable_output())
            if workflow.modifier.is_main_snakefile():
                self._read_config_again()
            self._settings = load_settings(config)

    def _read_config_again(self) -> None:
        """Snakemake's own reader lets a repeated key pass, and splits [1,024] in two."""
        for name in self.workflow.overwrite_configfiles:
            read_config(Path(name))
        for key, _, value in (arg.partition("=") for arg in self.workflow.config_settings.config_args or ()):
            if isinstance(self.config.get(key), dict | list) and value[:1] in "[{":
                parse_yaml(value, f"option --config {key}")

    script = staticmethod(script.command)

    def show_progress(self) -> None:
        """`gpubench` has a display of its own."""
        if not self._settled and self._invocation:
            self._hush()
            open_complete_runs(self._invocation)
            self._showing.enter_context(Display().shown()).invocation = self._invocation

    def _hush(self) -> None:
        """Quiet about progress, Snakemake still announces each job. Its log file keeps that."""
        output = self.workflow.output_settings
        wanted = output.verbose or output.printshellcmds or not self.workflow.local_exec
        if not wanted and any(each.name == "PROGRESS" for each in output.quiet or ()):
            for handler in self.workflow.logger_manager.logger.handlers:
                if handler.name == "DefaultStreamHandler":
                    handler.setLevel(logging.WARNING)

    def end_progress(self) -> None:
        self._showing.close()

    def explain_failure(self) -> None:
        self.end_progress()
        if not self._settled:
            cause = (
                logs.job_errors(self._began, self.home)
                or f"a job failed. See the logs under {self.home.work}/."
            )
            print(f"gpubench: {cause}", file=sys.stderr)

    # Settling, which begins when the first rule asks. Snakemake asks its target rules before all others.

    @property
    def _executing(self) -> bool:
        """Not so in a dry run, or with options such as --summary and --dag."""
        return self.workflow.execution_settings is not None and not self.workflow.dryrun

    @cached_property
    def _collecting(self) -> bool:
        """`snakemake --report` collects the stored runs, not one that is yet to be measured."""
        return self.workflow.execution_settings is None and any(a.startswith("--report") for a in sys.argv)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        with plain_errors():
            if not self._began and not self._settled:
                state.check_files(self._settings)
                # First the lock: a look at the device would disturb the invocation that is measuring it.
                self._held.enter_context(state.folder_lock(self.home))
                self._began = logs.file_time(self.home)
            yield
        # Snakemake lists a folder once, and would miss what has been written or dropped since.
        self.workflow.iocache.clear()
        self.workflow.iocache.exists_local.has_inventory.clear()

    def _settle(self, plan: Callable[[], list[Target]], profile: bool = False) -> None:
        """Add the targets that `plan` gives to those that are measured."""
        if self._settled:
            return
        with self._writing():
            before = self._invocation
            targets = [*(before.targets if before else []), *([] if self._collecting else plan())]
            self._invocation = state.settle(
                self._settings,
                targets,
                profile or bool(before and before.profile),
                self.home,
                dry=not self._executing,
                runs=before.runs if before and self._runs_fixed else None,
                configfile=next(map(Path, self.workflow.overwrite_configfiles), None),
            )

    def _planned(self) -> list[Target]:
        return (
            [] if self._invocation and self._invocation.targets else plan_targets(self._settings, self.home)
        )

    @property
    def invocation(self) -> state.Invocation:
        """Where only files are asked for, the run that the config names is the one to measure."""
        if self._invocation is None and self._settled:
            self._invocation = state.read_invocation(state.invocation_path(self.home))
        elif self._invocation is None:
            named = self._settings.run not in (None, *paths.SHIPPED_RUNS) and not self._stored_only
            self._settle(self._planned if named else list)
        assert self._invocation
        return self._invocation

    def _adopt(self, run: str, asked_for_marker: bool) -> None:
        """If the config names no run, one that is asked for and is not there is measured under that name."""
        if self._settled or self._stored_only or (settings := self._settings).run or settings.targets:
            return
        targets = self._invocation.targets if self._invocation else []
        if any(
            run == target.name or run in (own.name for own in target.runs(settings)) for target in targets
        ):
            return
        adopted = self.home.work / run / "adopted"  # so that it goes on after an interruption
        new = run not in paths.SHIPPED_RUNS and not (self.home.results / run).exists()
        # `report` asks for every stored run, and must not measure into one that a file once began.
        if asked_for_marker or new or (adopted.exists() and not self._reporting):
            self._settle(lambda: plan_targets(settings.model_copy(update={"run": run}), self.home))
            if new and self._executing:
                adopted.parent.mkdir(exist_ok=True)
                adopted.touch()

    def _relative(self, files: Iterable[Path]) -> list[str]:
        return [str(paths.WORK / file.relative_to(self.home.work)) for file in files]

    # The target rules.

    def measuring(self, wildcards: Any) -> list[str]:
        self._settle(self._planned)
        return self._everything()

    def measuring_with_counters(self, wildcards: Any) -> list[str]:
        self._settle(self._planned, profile=True)
        return self._everything()

    def stored(self, wildcards: Any) -> list[str]:
        self._stored_only = True
        return self._everything()

    def stored_paper(self, wildcards: Any) -> list[str]:
        self._stored_only = True
        return [f"{paths.RESULTS}/paper/{name}" for name in ("macros.tex", "tables/.made", "figures/.made")]

    def _everything(self) -> list[str]:
        self._reporting = True
        markers = {marker for run in self.invocation.runs for marker in self.invocation.markers(run, True)}
        return [
            *self._relative([state.invocation_path(self.home)]),
            *(f"{paths.RESULTS}/{name}" for name in ("report.html", "comparison.json")),
            *(f"{paths.RESULTS}/{run}/{name}" for run in self.invocation.runs for name in _DERIVED),
            *self._relative(sorted(markers)),
        ]

    # The measuring rules.

    def invocation_file(self, wildcards: Any) -> list[str]:
        """What a measuring job reads. It must ask for that job."""
        with plain_errors():
            self._adopt(wildcards.run, asked_for_marker=True)
            target = self.invocation.target(wildcards.run)
            if benchmark := wildcards.get("benchmark"):
                if target.allocation:
                    raise UserError("With `targets`, ask for `report`, and choose benchmarks with `only`.")
                self.invocation.position(benchmark)
            if self._executing and self.workflow.is_main_process:
                self._check_executor()
                if benchmark and not target.marker(benchmark).exists():
                    self._preload(target.marker(benchmark))
        return self._relative([state.invocation_path(self.home)])

    def _check_executor(self) -> None:
        """Run here, a target would measure this machine. Without one, each job could get another card."""
        if self.workflow.local_exec and allocations.due(self.invocation.targets):
            raise UserError(f"The config's `targets` need Slurm: add --profile {allocations.PROFILE}")
        if not self.workflow.local_exec and not self.invocation.settings.targets:
            raise UserError(
                "To measure on a cluster, name what to ask it for in the config, such as "
                "`targets: {a100: {partition: gpu, gpu: a100}}` (docs/clusters.md)."
            )
        # Slurm's plugin asks sacct, which without a database never hears of a job, and would wait for ever.
        executor = self.workflow.executor_settings
        if getattr(executor, "status_command", None) == "sacct" and not allocations.has_accounting():
            executor.status_command = "squeue"

    def _preload(self, marker: Path) -> None:
        """From the second job on, import torch once for all. A stack's jobs have a Python of their own."""
        self._due.add(marker)
        wanted = len(self._due) > 1 and sys.platform == "linux" and not self.invocation.settings.stacks
        if wanted and preloader.VARIABLE not in os.environ:
            with suppress(OSError):  # The jobs then import by themselves.
                self._held.enter_context(preloader.preloader(script.command("preload")))

    def priority(self, wildcards: Any) -> int:
        """Benchmarks run in one order everywhere, and before any analysis."""
        return len(self.invocation.benchmarks) - self.invocation.position(wildcards.benchmark) + 1

    def resource(self, name: str) -> Callable[[Any], str | int | None]:
        """What an allocation asks Slurm for."""

        def of(wildcards: Any) -> str | int | None:
            with plain_errors():
                asked = self.invocation.settings.targets[self.invocation.allocation(wildcards.run)]
            return allocations.resources(asked)[name]

        return of

    def markers(self, wildcards: Any) -> list[str]:
        return self._relative(self.invocation.markers(wildcards.run, with_counters=False))

    # The analysing rules.

    def markers_with_counters(self, wildcards: Any) -> list[str]:
        return self._relative(self.invocation.markers(wildcards.run, with_counters=True))

    def run_stamp(self, wildcards: Any) -> list[str]:
        name = wildcards.run
        if name not in self._stamped and self.workflow.is_main_process:
            with self._writing():
                self._adopt(name, asked_for_marker=False)
                markers = self.invocation.markers(name, with_counters=True)
                if not markers:
                    open_run(name, self.home.results)
                    if self._executing:
                        bring_shipped_run(name, self.home)
                due = [marker.name for marker in markers if not marker.exists()]
                run = Run(self.home.results / name)
                stamps.stamp_run(run, self.invocation.settings, self.home.work, due)
                self._stamped.add(name)
        return self._relative([stamps.run_stamp_path(name, self.home.work)])

    def report_stamp(self, wildcards: Any) -> list[str]:
        self._runs_fixed = True
        return self._relative([stamps.report_stamp_path(self.invocation.home.work)])

    def page_threads(self, wildcards: Any) -> int:
        """The cores that the runs' figures leave free. For more, the page would have to wait."""
        return max(1, min(self.workflow.cores - len(self.invocation.runs), _MAX_PAGE_THREADS))

    def of_each_run(self, *names: str) -> Callable[[Any], list[str]]:
        return lambda wildcards: [f"{paths.RESULTS}/{run}/{n}" for run in self.invocation.runs for n in names]
