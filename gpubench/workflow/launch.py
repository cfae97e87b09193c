"""Starting the workflow from the command line."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from gpubench.base import paths
from gpubench.base.errors import CASES_FAILED, UserError
from gpubench.base.processes import die_with_parent
from gpubench.config.settings import Settings, load_settings
from gpubench.measure import host
from gpubench.workflow import allocations, logs, script
from gpubench.workflow import invocation as state
from gpubench.workflow.display import Display
from gpubench.workflow.home_caches import cache_variables
from gpubench.workflow.measuring.preloader import preloader
from gpubench.workflow.opening import open_complete_runs
from gpubench.workflow.plan import job_environment, plan_targets

LOG = paths.WORK / "snakemake.log"
_SHOWN_LINES = 12
# After Ctrl-C, which reaches Snakemake too, it gets this long to cancel its Slurm jobs.
_CANCEL_S = 60
# Runs are analysed side by side, at some 400 MB each. A measuring job takes every core, and so runs alone.
_MAX_CORES = 8


def _environment() -> dict[str, str]:
    environment = {**os.environ, **job_environment(), state.SETTLED_VARIABLE: str(Path.cwd())}
    environment.pop("SNAKEMAKE_PROFILE", None)  # A site's default would send the jobs to other machines.
    return environment | cache_variables()


def _preload(settings: Settings, held: ExitStack) -> None:
    """A first run is sure to measure, so its jobs' torch is imported while the device is looked at."""
    first = not state.invocation_path(paths.HERE).exists()
    if first and sys.platform == "linux" and not settings.stacks and not settings.targets:
        with suppress(OSError):  # The jobs then import by themselves.
            held.enter_context(preloader(script.command("preload"), _environment()))


def _snakemake(target: str, invocation: state.Invocation, keep_stdout: bool) -> bool:
    """Run the settled invocation. Says whether all went well."""
    due = allocations.due(invocation.targets)
    cores = 1 if invocation.settings.targets else min(host.thread_count(), _MAX_CORES)
    command = [sys.executable, "-P", "-m", "gpubench.workflow.snakemake_main", target, "--cores", str(cores)]
    command += ["--snakefile", paths.SNAKEFILE]
    command += ["--workflow-profile", str(paths.ROOT / "profiles" / "default")]
    if due:
        command += allocations.snakemake_arguments()
        print(
            f"Submitting to Slurm: {', '.join(due)}. Progress is under {allocations.LOGS}/.", file=sys.stderr
        )
    with LOG.open("w") as log:
        snakemake = subprocess.Popen(
            command,
            stdout=2 if keep_stdout else None,
            stderr=log,
            env=_environment(),
            preexec_fn=die_with_parent,
        )
    try:
        return snakemake.wait() == 0
    except KeyboardInterrupt:
        with suppress(subprocess.TimeoutExpired):
            snakemake.wait(_CANCEL_S if due else 0)
        raise
    finally:
        snakemake.kill()
        snakemake.wait()


def _silent_failure() -> str:
    """What Snakemake knows of a failure that left no word in a job's log."""
    text = LOG.read_text(errors="replace")
    if cause := allocations.slurm_failure(text):
        return cause
    if killed := re.search(r"died with <Signals\.(\w+)|exit status (137)\b", text):
        signal = killed[1] or "SIGKILL"
        hint = ", as happens when the host runs out of memory" if signal == "SIGKILL" else ""
        return f"A job was killed by {signal}{hint} (see {LOG}). The same command goes on where it stopped."
    return "\n".join([f"The workflow failed. The end of {LOG}:", *text.strip().splitlines()[-_SHOWN_LINES:]])


def run_workflow(
    target: str,
    overrides: Mapping[str, Any] | None = None,
    configfile: Path | None = None,
    *,
    measure: bool = False,
    profile: bool = False,
    keep_stdout: bool = False,
) -> bool:
    """Make a target of the workflow in the current directory. Says whether no measured case failed.

    With `keep_stdout`, progress goes to standard error.
    """
    settings = load_settings(overrides, configfile)
    state.check_files(settings)
    with state.folder_lock(), Display().shown(2 if keep_stdout else 1) as display, ExitStack() as held:
        if measure:
            _preload(settings, held)
        # Under the lock: a look at the device would disturb the invocation that is measuring it.
        targets = plan_targets(settings, check=True) if measure else []
        invocation = state.settle(settings, targets, profile, configfile=configfile)
        with redirect_stdout(sys.stderr if keep_stdout else sys.stdout):
            open_complete_runs(invocation)
        while True:
            display.invocation = invocation
            since = logs.file_time()
            if _snakemake(target, invocation, keep_stdout):
                return True
            if (cause := logs.job_errors(since)) == CASES_FAILED:
                return False
            if logs.disk_trouble() or not (rest := state.without(invocation, logs.failed_analyses(since))):
                raise UserError(cause or _silent_failure())
            invocation = rest
            invocation.write()
