"""Starting the workflow from the command line."""

import os
import re
import subprocess
import sys
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from gpubench import paths
from gpubench.config.settings import Settings, load_settings
from gpubench.errors import UserError
from gpubench.measure.processes import die_with_parent
from gpubench.store.runs import Run
from gpubench.workflow import allocations, logs
from gpubench.workflow import invocation as state
from gpubench.workflow.home_caches import cache_variables
from gpubench.workflow.plan import job_environment, plan_targets, wants_measuring

LOG = paths.WORK / "snakemake.log"
_SHOWN_LINES = 12
# After Ctrl-C, which reaches Snakemake too, it gets this long to cancel its Slurm jobs.
_CANCEL_S = 60


def _snakemake(targets: Collection[str], keep_stdout: bool) -> bool:
    """Run the settled invocation. Says whether all went well."""
    command = [sys.executable, "-P", "-m", "snakemake", *targets, "--cores", "1"]
    command += ["--snakefile", str(paths.ROOT / "Snakefile")]
    command += ["--workflow-profile", str(paths.ROOT / "profiles" / "default")]
    if due := allocations.due(state.read_invocation().targets):
        command += allocations.snakemake_arguments()
        print(
            f"Submitting to Slurm: {', '.join(due)}. Progress is under {allocations.LOGS}/.", file=sys.stderr
        )
    environment = {**os.environ, **job_environment(), state.SETTLED_VARIABLE: str(Path.cwd())}
    environment |= cache_variables()
    environment.pop("SNAKEMAKE_PROFILE", None)  # A site's default would send the jobs to other machines.
    with LOG.open("w") as log:
        snakemake = subprocess.Popen(
            command,
            stdout=2 if keep_stdout else None,
            stderr=log,
            env=environment,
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


def finish_without_damaged_runs(
    targets: Collection[str], settings: Settings, since: float, keep_stdout: bool = False
) -> bool:
    """After a failure, make `targets` without the stored runs whose analysis failed. Says whether it did."""
    while not logs.disk_trouble() and state.leave_out(logs.failed_analyses(since), settings):
        if _snakemake(targets, keep_stdout):
            return True
    return False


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
    keep_stdout: bool = False,
) -> list[Run]:
    """Make a target of the workflow in the current directory, and give the runs that were measured into.

    With `keep_stdout`, progress goes to standard error.
    """
    settings = load_settings(overrides, configfile)
    state.check_files(settings)
    with state.folder_lock():
        # Under the lock: a look at the device would disturb the invocation that is measuring it.
        targets = plan_targets(settings, check=True) if wants_measuring({target}, settings) else []
        invocation = state.settle(settings, targets, profile=target == "evidence")
        since = logs.file_time()
        if not (
            _snakemake([target], keep_stdout)
            or finish_without_damaged_runs([target], settings, since, keep_stdout)
        ):
            raise UserError(logs.job_errors(since) or _silent_failure())
    return invocation.measured_runs(settings)
