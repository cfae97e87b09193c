"""A caption of two or three lines, and the details that do not fit in it."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

from gpubench.analysis.findings import listed
from gpubench.analysis.results import Row, RunReport
from gpubench.analysis.summary import SLOWED_ABOVE
from gpubench.compare.sides import Side

CaseKey = tuple[str, str, str]  # run, benchmark, case
_DASH = "\N{EN DASH}"


@dataclass(frozen=True)
class Caption:
    text: str
    details: str = ""


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def span(values: Collection[int], to: str = " to ") -> str:
    low, high = min(values), max(values)
    return str(low) if low == high else f"{low}{to}{high}"


def have_intervals(rows: Iterable[Row]) -> bool:
    return any(row.ci_low_s is not None for row in rows)


def statistic(rows: Sequence[Row]) -> str:
    """What these rows' values are."""
    others = [row for row in rows if row.origin == "imported" or row.p95_s is None]
    if others:
        kinds = " or ".join(dict.fromkeys(row.statistic_words for row in others))
        ours = [row for row in rows if row.origin != "imported" and row.p95_s is not None]
        return sentences(statistic(ours) if ours else "", f"A value from another tool is {kinds}.")
    passes = span([len(row.pass_medians_s) for row in rows], _DASH)
    over = "one pass" if passes == "1" else f"{passes} passes"
    whole = " Times are of the whole process." * any(row.timer == "process" for row in rows)
    return f"Medians of {span([row.n for row in rows], _DASH)} repetitions in {over}.{whole}"


def hardware(label: str, report: RunReport) -> str:
    """A run's device, after its label unless that is a part of the device's name."""
    name = report.manifest.device.name
    named = name if set(label.casefold().split()) <= set(name.casefold().split()) else f"{label}: {name}"
    return named + " (imported)" * bool(report.manifest.imported)


def _slowed(reports: Sequence[RunReport], behind: Collection[CaseKey]) -> Iterator[tuple[str, list[str]]]:
    for report in reports:
        rows = (row for row in report.rows if "slowed" in row.flags and (report.run, *row.key) in behind)
        if names := [row.name for row in rows]:
            yield report.run, names


def _unsteady_hosts(
    reports: Sequence[RunReport], behind: Collection[CaseKey], label: Callable[[str], str]
) -> str:
    """A warning, if such a host sets the time of one of these cases."""
    sides = (Side(report, label(report.run)) for report in reports)
    names = [
        side.label
        for side in sides
        if any(
            side.follows_unsteady_host(row)
            for row in side.report.rows
            if (side.report.run, *row.key) in behind
        )
    ]
    return f"An unsteady host sets some times of {listed(names)}." if names else ""


def caption(
    what: Caption,
    rows: Sequence[Row],
    reports: Sequence[RunReport],
    behind: Collection[CaseKey],
    label: Callable[[str], str],
    intervals: str = "95% intervals",
) -> Caption:
    """`what`, then the statistic and counts of `rows`, their caveats, and the devices."""
    counts, slowed = statistic(rows) if rows else "", dict(_slowed(reports, behind))
    if have_intervals(rows):
        first, _, rest = counts.partition(".")
        counts = f"{first}, {intervals}.{rest}"
    weights = {row.params["weights"] for row in rows if "weights" in row.params}
    text = sentences(
        what.text,
        ("Random weights." if len(weights) == 1 else "Some models have random weights.")
        * ("random" in weights),
        counts,
        f"Slow passes may understate {listed(list(map(label, slowed)))}." if slowed else "",
        _unsteady_hosts(reports, behind, label),
        "; ".join(hardware(label(report.run), report) for report in reports) + ".",
    )
    slow = (
        f"On {label(run)}, the median of {listed(names)} is over {SLOWED_ABOVE:.0%} slower than its "
        "fastest pass."
        for run, names in slowed.items()
    )
    return Caption(text, sentences(what.details, *slow))
