"""`gpubench profile`"""

import json
import os
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from gpubench.base.errors import UserError
from gpubench.cli.measure import given
from gpubench.cli.options import ConfigFile, Device, Json, RunName

# Two show whether processes differ, and each start of a large model takes many seconds.
_PASSES = 2


def _is_script(file: Path) -> bool:
    if file.suffix or not file.is_file():
        return file.suffix == ".py"
    with file.open("rb") as opened:
        return opened.read(2) == b"#!"


class Command(TyperCommand):
    """All that follows a script is its own. A trace's options may stand anywhere."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.allow_interspersed_args = False
        source = self.make_parser(ctx).parse_args(list(args))[0].get("source")
        ctx.allow_interspersed_args = not (isinstance(source, str) and _is_script(Path(source)))
        return super().parse_args(ctx, args)


def _measured(
    script: str,
    arguments: list[str],
    name: str | None,
    steps: int | None,
    keys: dict[str, Any],
    configfile: Path | None,
) -> tuple[str, Path]:
    """The name of its program, and the file."""
    from gpubench.config.settings import load_settings
    from gpubench.measure import host

    settings, asked = load_settings(keys, configfile), os.getenv("OMP_NUM_THREADS", "")
    threads = settings.threads or (int(asked) if asked.isdecimal() else None)
    settings = settings.model_copy(update={"passes": settings.passes or _PASSES, "threads": threads})
    host.prepare_environment()
    from gpubench.workflow.measuring.profiling import profile_script

    return profile_script(script, arguments, settings, name, steps)


def command(
    source: Annotated[
        str, typer.Argument(metavar="FILE", help="A script, a trace of torch.profiler, or a stored program.")
    ],
    arguments: Annotated[list[str] | None, typer.Argument(help="The script's own.")] = None,
    steps: Annotated[int | None, typer.Option(min=1, max=100_000, help="Steps to time in a pass.")] = None,
    passes: Annotated[int | None, typer.Option(help=f"Processes to time them in; {_PASSES}.")] = None,
    run: RunName = None,
    device: Device = None,
    roofs: Annotated[
        str | None, typer.Option(help="The run whose roofs to use. Else one of that card, or its datasheet.")
    ] = None,
    name: Annotated[str | None, typer.Option(help="The name to store the program under.")] = None,
    step: Annotated[str | None, typer.Option(help="The annotation around each step of the trace.")] = None,
    configfile: ConfigFile = None,
    as_json: Json = False,
) -> None:
    """Show where a PyTorch program's step goes, operator by operator, and store the program."""
    file, keys, title = Path(source), given(run=run, device=device, passes=passes), None
    if _is_script(file):
        if step:
            raise UserError("--step is for a trace. In a script, call gpubench.step() after each step.")
        if roofs:  # A slip in it must not cost the measurement.
            from gpubench.store.runs import open_run

            open_run(roofs)
        (title, file), name = _measured(source, arguments or [], name, steps, keys, configfile), None
    elif arguments or steps or keys:
        raise UserError(f"{file} is no script. It takes no arguments, --steps, --passes, --run or --device.")
    from gpubench.importers.torch_trace import open_program
    from gpubench.operators.program import store_program
    from gpubench.report.programs import Profiled, stem_of
    from gpubench.report.roofs import find_roofs, run_roofs

    if name is not None and not re.fullmatch(r"\w[\w.+-]{0,59}", name):
        raise UserError(f"{name!r} cannot name a program. Use up to 60 letters, digits, and . _ + -")
    if configfile:  # What an option alone needs is imported for it alone.
        from gpubench.config.settings import load_settings
    datasheets = load_settings(configfile=configfile).datasheets if configfile else ()
    program, stored = open_program(file, step)
    if roofs:
        from gpubench.store.runs import open_run
    used = (
        run_roofs(open_run(roofs).folder.absolute(), datasheets) if roofs else find_roofs(program, datasheets)
    )
    if name:  # The trace's own name stays out of the program, since it often holds the host's.
        program = program.model_copy(update={"manifest": program.manifest.model_copy(update={"run": name})})
    if name or not stored:
        file = store_program(program, name or re.sub(r"(\.pt|\.trace|\.json|\.gz)+$", "", file.name))
    shown = Profiled(title or stem_of(file), program, used, file)
    if as_json:
        print(json.dumps(shown.profile.model_dump(mode="json")))
        return
    from gpubench.report.terminal.program import print_profile

    print_profile(shown)
