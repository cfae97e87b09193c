"""What one figure or table shows of the runs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property

from gpubench.analysis.results import Row, RunReport, Skipped
from gpubench.compare.sides import Pair, Side
from gpubench.config.families import MODEL_DECODE
from gpubench.config.paper import Choice
from gpubench.report.capacity import Capacity
from gpubench.report.figures.captions import CaseKey
from gpubench.report.figures.chart import Options, Request
from gpubench.report.figures.experiment import point_in_words
from gpubench.report.programs import Profiled
from gpubench.report.tables.program import OF_TWO
from gpubench.report.units import in_unit
from gpubench.store import artifacts

Key = tuple[str, str]  # benchmark, case


def matches(pattern: str, key: Key) -> bool:
    """Does a benchmark's name, or a `benchmark:case` pattern, pick this case?"""
    benchmark, _, case = (part.strip() for part in pattern.partition(":"))
    return benchmark == key[0] and (case in ("", key[1]) or fnmatchcase(key[1], case))


def cases_in(reports: Sequence[RunReport]) -> dict[Key, Row | Skipped]:
    """Every case that a run measured or tried, benchmark by benchmark, with its first row if it has one."""
    found: dict[Key, Row | Skipped] = {}
    for report in reports:
        for row in report.rows:
            found.setdefault(row.key, row)
    for report in reports:
        for item in report.skipped:
            found.setdefault((item.benchmark, item.case), item)
    benchmarks = list(dict.fromkeys(benchmark for benchmark, _ in found))
    return {key: found[key] for key in sorted(found, key=lambda key: benchmarks.index(key[0]))}


@dataclass(frozen=True)
class View:
    name: str  # of its files
    kind: str
    whole: Sequence[RunReport]  # its runs, with all their cases
    labels: Mapping[str, str]
    choice: Choice = field(default_factory=Choice)
    program: Profiled | None = None  # what it shows, in place of runs
    options: Options = field(default_factory=Options)
    capacity: Capacity = field(default_factory=Capacity)

    def label(self, name: str) -> str:
        """What to call a run, a benchmark, an implementation or an axis."""
        return self.labels.get(name, name)

    def case_label(self, key: Key) -> str:
        """Its own label; or its name, with the label of its implementation in place of that."""
        row = next((of for r in self.whole if isinstance(of := self.entries.get((r.run, *key)), Row)), None)
        name = key[1]
        if row and row.origin != "built-in" and row.implementation in self.labels:
            axes = [axis for axis in row.params if axis != "baseline"]
            point = point_in_words(row.params, axes, self.labels)
            name = ", ".join(filter(None, [self.label(row.implementation), point]))
        return self.labels.get(":".join(key), name)

    def picks(self, key: Key) -> bool:
        named = ":".join(key) in (self.options.points or ())
        return named or not self.choice.cases or any(matches(pattern, key) for pattern in self.choice.cases)

    def converted(self, row: Row) -> Row:
        """In the chosen unit."""
        return (
            in_unit(row, self.options.unit, f"paper.contents.{self.name}.unit") if self.options.unit else row
        )

    @cached_property
    def reports(self) -> list[RunReport]:
        """Its runs with only the chosen cases. Roofs and fits still come from all."""
        return [
            report.model_copy(
                update={
                    "rows": [row for row in report.rows if self.picks(row.key)],
                    "skipped": [item for item in report.skipped if self.picks((item.benchmark, item.case))],
                    "predictions": [p for p in report.predictions if self.picks((MODEL_DECODE.name, p.case))],
                }
            )
            for report in self.whole
        ]

    @cached_property
    def entries(self) -> dict[CaseKey, Row | Skipped]:
        """Every case of its runs, chosen or not."""
        return {
            (report.run, item.benchmark, item.case): item
            for report in self.whole
            for item in list[Row | Skipped]((*report.skipped, *report.rows))
        }

    @cached_property
    def sides(self) -> dict[str, Side]:
        return {report.run: Side(report, report.run) for report in self.whole}

    @cached_property
    def pairs(self) -> dict[str, Pair]:
        """Each later run, with the first as its baseline."""
        first = self.sides[self.whole[0].run]
        return {report.run: Pair(first, self.sides[report.run]) for report in self.whole[1:]}

    def rows(self, keys: Collection[CaseKey]) -> Iterator[Row]:
        return (item for key, item in self.entries.items() if key in keys and isinstance(item, Row))

    def request(self, width_in: float, height_in: float | None = None) -> Request:
        return Request(self.whole, self.labels, width_in, height_in, self.options)

    def manifest(self, artifact: str, behind: Collection[CaseKey] | None) -> artifacts.Embedded:
        """The manifest for a file that rests on these cases, or on whole runs."""
        if self.program:
            compared = self.program.baseline if self.kind in OF_TWO else None
            sources = (
                [compared.program.manifest, self.program.program.manifest]
                if compared
                else self.program.manifests
            )
            return artifacts.embedded([each.for_artifact(artifact, {}) for each in sources])
        if behind is None:
            return artifacts.embedded([report.manifest.for_artifact(artifact) for report in self.whole])
        cases: dict[str, dict[str, set[str]]] = {}
        for run, benchmark, case in behind:
            cases.setdefault(run, {}).setdefault(benchmark, set()).add(case)
        used = [report for report in self.whole if report.run in cases] or self.whole
        return artifacts.embedded([r.manifest.for_artifact(artifact, cases.get(r.run, {})) for r in used])
