"""The body of the rule `measure`."""

import argparse
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from gpubench import paths
from gpubench.config.settings import read_settings
from gpubench.errors import UserError, plain_errors
from gpubench.measure import host
from gpubench.measure.processes import die_with_parent
from gpubench.store.runs import Run
from gpubench.workflow.invocation import read_invocation
from gpubench.workflow.markers import write_marker
from gpubench.workflow.requests import requests
from gpubench.workflow.stamps import stamp_run
from gpubench.workflow.turns import measure_in_turns


@contextmanager
def _errors_on_terminal() -> Iterator[None]:
    """A job's standard error goes to its log. What a user's own code prints or raises, they must see."""
    log = os.dup(2)
    os.dup2(1, 2)
    try:
        yield
    finally:
        os.dup2(log, 2)
        os.close(log)


def measure_target(
    settings_file: Path, name: str, benchmark: str, turn: tuple[str, int] | None, began: float
) -> None:
    """Measure what a target lacks of a benchmark, and mark it. A `turn` is one pass of one stack's run."""
    die_with_parent()  # An orphan would keep the device, and write into the next invocation's work.
    settings, target = read_settings(settings_file), read_invocation().target(name)
    request = {request.benchmark: request for request in requests(settings)}.get(benchmark)
    if request is None:
        raise UserError(f"The config no longer declares {benchmark!r}: a file changed during the run.")
    asked = request.digest(settings)  # now: the user may edit their file while it is measured
    if settings.stacks and not turn:
        measure_in_turns(settings, target, benchmark)
    else:
        host.prepare_environment()
        from gpubench.measure.job import measure

        run, only_pass = turn or (name, None)
        with _errors_on_terminal() if request.experiment else nullcontext():
            measure(settings, target.device, Run(paths.RESULTS / run), request, began, only_pass)
    if not turn:
        for own in target.runs(settings):
            stamp_run(own, settings)
        write_marker(target, benchmark, asked, settings)


def measuring_job(arguments: Sequence[str], began: float) -> None:
    """The rule's program, from its arguments to its exit status."""
    parser = argparse.ArgumentParser()
    parser.add_argument("settings", type=Path)
    parser.add_argument("target")
    parser.add_argument("benchmark")
    parser.add_argument("--turn", nargs=2, metavar=("RUN", "PASS"), help="one pass of one stack's run")
    given = parser.parse_args(arguments)
    with plain_errors():
        turn = (given.turn[0], int(given.turn[1])) if given.turn else None
        measure_target(given.settings, given.target, given.benchmark, turn, began)
