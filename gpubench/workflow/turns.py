"""Measuring one benchmark under several stacks in turns, so that the machine's drift favours none."""

import os
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from gpubench import paths
from gpubench.config.settings import Settings
from gpubench.errors import UserError
from gpubench.measure.processes import die_with_parent
from gpubench.workflow.invocation import SETTINGS_FILE
from gpubench.workflow.plan import Target


def measure_in_turns(settings: Settings, target: Target, benchmark: str) -> None:
    """One pass under each stack, then the next pass with the stacks reversed."""
    stacks = list(zip(settings.stacks.items(), target.runs(settings), strict=True))
    with TemporaryDirectory() as folder:
        # The other interpreter must find this gpubench, and none of the packages that lie beside it.
        Path(folder, "gpubench").symlink_to(paths.PACKAGE)
        for index in range(settings.pass_count()):
            for (name, stack), run in stacks[::-1] if index % 2 else stacks:
                environment = {**os.environ, **stack.env}
                environment["PYTHONPATH"] = os.pathsep.join(
                    filter(None, [folder, environment.get("PYTHONPATH")])
                )
                script = [
                    str(paths.script("measure")),
                    str(SETTINGS_FILE),
                    target.name,
                    benchmark,
                ]
                command = [stack.interpreter(), "-P", *script, "--turn", run.name, str(index)]
                done = subprocess.run(
                    command, env=environment, stderr=subprocess.PIPE, text=True, preexec_fn=die_with_parent
                )
                if done.returncode:
                    cause = (done.stderr.strip().splitlines() or [f"status {done.returncode}"])[-1]
                    raise UserError(
                        f"Stack {name!r} could not measure {benchmark}: {cause.removeprefix('gpubench: ')} "
                        "(A stack's environment needs gpubench's dependencies.)"
                    )
                os.write(2, done.stderr.encode())
