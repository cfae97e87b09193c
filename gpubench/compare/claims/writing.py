"""A claims table from a run, for its author to publish."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import yaml

from gpubench.analysis.results import Row, RunReport
from gpubench.base import atomic
from gpubench.base.delimited import escaped
from gpubench.base.errors import UserError, did_you_mean
from gpubench.base.units import parse_unit
from gpubench.compare.claims.columns import COLUMNS
from gpubench.compare.claims.measured import Measured, measured_speedup, measured_value
from gpubench.compare.claims.model import DEFAULT_TOLERANCE, Claim
from gpubench.compare.claims.tables import MAX_CLAIMS
from gpubench.compare.sides import Side
from gpubench.compare.speedup import card_spread, clock_of, noise_of
from gpubench.config.noise import NoiseSettings
from gpubench.store.manifest import SCHEMA_VERSION

# More digits than reruns can tell apart would claim a precision that was not measured.
SIGNIFICANT_DIGITS = 4


def chosen_rows(report: RunReport, only: Sequence[str]) -> list[Row]:
    """The rows that a table is written from: those that match `only`, or all that anyone quotes."""

    def matches(row: Row, pattern: str) -> bool:
        return pattern == row.benchmark or fnmatchcase(f"{row.benchmark}:{row.case}", pattern)

    for pattern in only:
        if not any(matches(row, pattern) for row in report.rows):
            near = did_you_mean(pattern, {row.benchmark for row in report.rows})
            raise UserError(f"No case of run {report.run!r} matches {pattern!r}.{near}")
    if only:
        return [row for row in report.rows if any(matches(row, pattern) for pattern in only)]
    return [row for row in report.rows if row.traits.table != "curves"] or report.rows


def _figures(row: Row, side: Side) -> Iterator[tuple[Measured | None, str, Row | None]]:
    def sound(each: Row) -> bool:
        return each.credible and not side.unsteady(each) and not side.follows_unsteady_host(each)

    if not sound(row):
        return
    yield measured_value(row, parse_unit(row.unit)), row.unit, None
    baseline = side.rows.get((row.benchmark, str(row.params.get("baseline"))))
    if baseline and baseline is not row and sound(baseline):
        yield measured_speedup(row, baseline), "x", baseline


def claims_of(report: RunReport, noise: NoiseSettings, only: Sequence[str] = ()) -> list[Claim]:
    """A claim for each correct case, and for its speed-up if it has a baseline.

    The tolerance covers the run's own interval, the rerun noise, and another card of the model. A case too
    unsteady for any tolerance, or for its median to be trusted, makes no claim; nor does one that an
    unsteady host sets.
    """
    side, device, claims = Side(report, report.run), report.manifest.device, []
    for row in chosen_rows(report, only):
        for figure, unit, baseline in _figures(row, side):
            if not figure or figure.low is None or figure.high is None:
                continue
            value = float(f"{figure.value:.{SIGNIFICANT_DIGITS}g}")
            spread = max(figure.high / value - 1, 1 - figure.low / value)
            tolerance = max(
                DEFAULT_TOLERANCE, noise_of(clock_of(row, device), noise), card_spread(row), spread
            )
            if tolerance <= 1:
                claims.append(
                    Claim(
                        name=f"{row.benchmark} {row.case}" + (f" over {baseline.case}" if baseline else ""),
                        benchmark=row.benchmark,
                        case=row.case,
                        value=value,
                        unit=unit,
                        tolerance=math.ceil(round(100 * tolerance, 6)) / 100,
                        baseline=baseline.case if baseline else None,
                        device=device.name,
                    )
                )
    return claims


def _cells(claim: Claim) -> dict[str, str]:
    cells = {name: str(getattr(claim, name) or "") for name in COLUMNS}
    cells |= {"value": f"{claim.value:.15g}", "tolerance": f"{100 * claim.tolerance:.12g}%"}
    return {name: escaped(text) for name, text in cells.items()}


def claims_text(claims: Sequence[Claim], run: str, suffix: str = ".csv") -> str:
    """The table as CSV, or as TSV or YAML by the suffix. No cell is a formula to a spreadsheet."""
    rows = [_cells(claim) for claim in claims]
    if suffix.casefold() in (".yaml", ".yml"):
        entries = [
            {**{name: text for name, text in row.items() if text}, "value": claim.value}
            for row, claim in zip(rows, claims, strict=True)
        ]
        document = {"schema_version": SCHEMA_VERSION, "run": run, "claims": entries}
        return yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if suffix.casefold() == ".tsv" else ",", lineterminator="\n")
    writer.writerow([*COLUMNS, "run"])
    writer.writerows([*row.values(), escaped(run)] for row in rows)
    return text.getvalue()


def write_claims(path: Path, claims: Sequence[Claim], run: str) -> None:
    """Write a new table. One that is there may have been edited by hand, and is never overwritten."""
    if path.suffix.casefold() not in (".csv", ".tsv", ".yaml", ".yml"):
        raise UserError(f"Name the claims table {path} with .csv, .tsv or .yaml, which chooses its format.")
    if not claims:
        raise UserError(f"Run {run!r} has no correct case that is steady over two or more passes to claim.")
    if len(claims) > MAX_CLAIMS:
        raise UserError(f"That is more than the limit of {MAX_CLAIMS} claims. Choose some with --only.")
    try:
        atomic.publish(path, claims_text(claims, run, path.suffix).encode())
    except FileExistsError:
        raise UserError(f"{path} exists. Give another name, or delete it first.") from None
