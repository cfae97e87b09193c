"""Finding the roofs to hold a program against."""

import hashlib
import json
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gpubench.analysis.datasheet import find_card
from gpubench.analysis.program import Roofs, counters
from gpubench.analysis.results import Roofline
from gpubench.base import paths
from gpubench.base.errors import UserError
from gpubench.operators.program import Program
from gpubench.store.manifest import DeviceFacts, Manifest, digest_of, read_run_manifest

if TYPE_CHECKING:
    from gpubench.importers.ncu.stored import Profile

Files = Sequence[str | Path]
Stored = tuple[Manifest, Path, Callable[[], Roofs]]  # a run's manifest, its folder, and what reads its roofs
# The shipped runs' fits, by a digest of their raw files. Fitting imports pandas and scipy, which takes twice
# as long as all the rest of `gpubench profile`. `python -m gpubench.report.roofs` writes the file anew.
FITS = Path(__file__).with_name("shipped_fits.json")


def _raw_digest(folder: Path) -> str:
    files = sorted((folder / "raw").rglob("[!.]*.*"))
    return digest_of([hashlib.sha256(path.read_bytes()).hexdigest() for path in files])


def _fitted(folder: Path, datasheets: Files) -> Roofline:
    from gpubench.analysis.roofline import CEILING_BENCHMARKS, fit_roofline
    from gpubench.analysis.summary import summarize
    from gpubench.store.runs import Run

    measured = Run(folder).read(CEILING_BENCHMARKS, whole=True)
    return fit_roofline(summarize(measured, datasheets).rows, measured.manifest)


def shipped_fits() -> dict[str, Any]:
    """What FITS must hold."""
    folders = [paths.SHIPPED / name for name in paths.SHIPPED_RUNS]
    return {_raw_digest(folder): _fitted(folder, ()).model_dump(mode="json") for folder in folders}


def run_roofs(folder: Path, datasheets: Files = ()) -> Roofs:
    """The roofs that the run in `folder` measured, with its counters."""
    return replace(_stored_roofs(folder, datasheets), counters=_counters(folder))


def _stored_roofs(folder: Path, datasheets: Files) -> Roofs:
    manifest = read_run_manifest(folder / "manifest.json")
    shipped = folder.name in paths.SHIPPED_RUNS and not datasheets
    fit = json.loads(FITS.read_bytes()).get(_raw_digest(folder)) if shipped else None
    roofline = Roofline.model_validate(fit) if fit else _fitted(folder, datasheets)
    if not roofline.bandwidth_gbs and not roofline.peak_tflops:
        raise UserError(f"Run {manifest.run!r} has no roofs. Measure its benchmarks bandwidth and gemm_peak.")
    return fitted_roofs(manifest, roofline, datasheets)


def _counters(folder: Path) -> "dict[str, Profile]":
    if not (folder / "raw" / "evidence" / counters.DIGEST).is_dir():
        return {}
    from gpubench.importers.ncu.stored import read_profiles
    from gpubench.store.runs import Run

    return {each.case: each for each in read_profiles(Run(folder)).cases if each.digest == counters.DIGEST}


def fitted_roofs(manifest: Manifest, roofline: Roofline, datasheets: Files = ()) -> Roofs:
    card = find_card(manifest.device, datasheets)
    return Roofs(roofline, manifest.device, card, "run", manifest.run, manifest)


def same_model(ours: DeviceFacts, theirs: DeviceFacts) -> bool:
    """A slice of a card has fewer SMs, and so may another card that the driver gives the same name."""
    counts = {ours.sm_count, theirs.sm_count} - {None}
    return (ours.kind, ours.name) == (theirs.kind, theirs.name) and len(counts) < 2


def best_roofs(program: Program, runs: Iterable[Stored], datasheets: Files = ()) -> Roofs | None:
    """Of one of these runs that is of the program's model of card, else of its datasheet.

    The program's own card comes first, then the user's runs before the shipped ones, and the latest first.
    A smoke run's sizes reach no roof. Counters come from all runs of that model, since one that holds
    only programs has no roofs.
    """
    facts, taken = program.manifest.device, dict[str, "Profile"]()
    alike = [run for run in runs if program.device and same_model(facts, run[0].device)]

    def rank(run: Stored) -> tuple[bool, bool, str, str]:
        own_card = bool(facts.uuid_hash) and run[0].device.uuid_hash == facts.uuid_hash
        return own_card, run[0].run not in paths.SHIPPED_RUNS, run[0].date, run[0].run

    ranked = sorted(alike, key=rank)
    for _, folder, _ in ranked:
        with suppress(UserError):
            taken |= _counters(folder)
    for manifest, _, load in reversed(ranked):
        if manifest.preset != "smoke":
            with suppress(UserError):
                if (roofs := load()).roofline.bandwidth_gbs and roofs.roofline.peak_tflops:
                    return replace(roofs, counters=taken)
    card = find_card(facts, datasheets)
    return Roofs(Roofline(), facts, card, "datasheet", card.name, counters=taken) if card else None


def find_roofs(program: Program, datasheets: Files = (), results: Path = paths.RESULTS) -> Roofs | None:
    """The best of all stored runs. One in `results` hides the shipped run of its name, as everywhere."""
    shipped, runs = (paths.SHIPPED / name / "manifest.json" for name in paths.SHIPPED_RUNS), []
    by_name = {path.parent.name: path for path in (*shipped, *results.glob("[!.]*/manifest.json"))}
    for path in by_name.values():
        with suppress(UserError):  # Another run's damage is no reason to refuse this program.
            folder = path.parent.absolute()
            runs.append((read_run_manifest(path), folder, partial(_stored_roofs, folder, datasheets)))
    return best_roofs(program, runs, datasheets)


if __name__ == "__main__":
    FITS.write_text(json.dumps(shipped_fits(), indent=1) + "\n")
