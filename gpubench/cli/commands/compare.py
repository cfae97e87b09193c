"""`gpubench compare`."""

from dataclasses import replace
from itertools import tee
from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from gpubench.base import paths
from gpubench.base.collector import no_collection
from gpubench.base.errors import UserError
from gpubench.cli import options


def _compare_programs(files: list[Path], everything: bool, as_json: bool) -> None:
    from gpubench.analysis.program import differences
    from gpubench.importers.torch_trace import open_program
    from gpubench.report.programs import Profiled, stem_of
    from gpubench.report.tables.program import caveats
    from gpubench.report.terminal.program import print_difference
    from gpubench.store.manifest import SCHEMA_VERSION, ManifestSet

    names = [*map(stem_of, files)] if len({*map(stem_of, files)}) == len(files) else [*map(str, files)]
    programs = [
        Profiled(name, open_program(file)[0], None, file) for name, file in zip(names, files, strict=True)
    ]
    first, *others = programs
    if not as_json:
        for other in others:
            print_difference(replace(other, baseline=first), everything)
        return
    totals = {"file", "device", "steps", "step_s", "kernel_s", "idle_s", "model_flops"}
    document = {
        "schema_version": SCHEMA_VERSION,
        "programs": [{"name": each.name, **each.profile.model_dump(include=totals)} for each in programs],
        "operators": [
            {"program": other.name, **change.model_dump()}
            for other in others
            for change in differences(first.program, other.program)
        ],
        "notes": list(dict.fromkeys(note for other in others for note in caveats(first, other))),
        "manifest": ManifestSet(runs=[each.program.manifest for each in programs]).model_dump(mode="json"),
    }
    print(dumps(document, indent=1))


def command(
    runs: Annotated[
        list[str],
        typer.Argument(metavar="RUN RUN...", help="Runs, by name or folder; or programs and traces."),
    ],
    everything: Annotated[bool, typer.Option("--all", help="Show every case, with its evidence.")] = False,
    configfile: options.ConfigFile = None,
    json: options.Json = False,
) -> None:
    """Compare runs with the first: speed-ups, verdicts, and why they differ. Or programs, by operator."""
    if len(runs) < 2:
        raise UserError("Give two or more runs, the baseline first, such as `gpubench compare h100 my-run`.")
    files = [name for name in runs if Path(name).is_file() and not (paths.RESULTS / name).is_dir()]
    if files and (others := [name for name in runs if name not in files]):
        raise UserError(
            f"{files[0]} is a file, and {others[0]} is not. Compare runs with runs, by name or folder, "
            "and programs or traces with each other. `gpubench import` makes a run of a bundle."
        )
    if files:
        _compare_programs([*map(Path, files)], everything, json)
        return
    from gpubench.cli.stored_runs import print_json, print_notes, read_reports
    from gpubench.compare import compare_runs
    from gpubench.config.settings import load_settings

    settings = load_settings(configfile=configfile)
    with no_collection():  # The rows make no cycles, and each collection would walk those of all runs.
        arriving, kept = tee(read_reports(runs, settings))
        comparison, reports = compare_runs(arriving, settings), list(kept)
        print_notes(reports)
        if json:
            print_json(comparison, reports, "comparison.json")
            return
    from gpubench.report.terminal.comparison import print_comparison

    print_comparison(comparison, everything)
