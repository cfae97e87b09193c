"""The page: its opening answer, and then the sections."""

from collections.abc import Mapping, Sequence

from gpubench.analysis.results import RunReport
from gpubench.base.parallel import mapped
from gpubench.base.paths import SHIPPED_RUNS
from gpubench.base.version import __version__
from gpubench.compare.findings import NOTHING_IN_COMMON
from gpubench.compare.model import Comparison
from gpubench.compare.sides import Side
from gpubench.compare.sweeps import sweep_findings
from gpubench.config.noise import NoiseSettings
from gpubench.config.paper import PaperSettings
from gpubench.report import templates
from gpubench.report.capacity import Capacity
from gpubench.report.evidence_pack import Pack
from gpubench.report.html import scripts
from gpubench.report.html.sections import SECTIONS, Material, Section
from gpubench.report.programs import Programs
from gpubench.report.tables.headline import at_a_glance
from gpubench.report.tables.results import counter_names
from gpubench.report.tables.runs import Runs
from gpubench.store import artifacts
from gpubench.store.raw import MANIFEST_KEY

OPENING_FINDINGS = 5
# So many of them are kept for the user's own runs, which the shipped runs' comparison would crowd out.
OWN_FINDINGS = 2


def opening_findings(runs: Runs, comparison: Comparison) -> list[str]:
    """The comparison's, what the user's own runs and benchmarks come to, and then each run's in turn."""

    def of(report: RunReport, sentences: Sequence[str]) -> list[str]:
        return [f"{runs.label(report.run)}: " * (len(runs.reports) > 1) + each for each in sentences]

    compared = [each for each in comparison.findings if NOTHING_IN_COMMON not in each]
    own: list[str] = []
    for report in (each for each in runs.reports if each.run not in SHIPPED_RUNS):
        swept = sweep_findings(report, runs.noise)
        wrong = any("wrong" in row.flags for row in report.rows)
        named = any(runs.label(report.run) in each for each in compared[: OPENING_FINDINGS - OWN_FINDINGS])
        own += of(report, report.findings[:1] * (wrong or not (swept or named)) + swept)
    lead = OPENING_FINDINGS - min(len(own), OWN_FINDINGS)
    rest = (sentence for report in runs.reports for sentence in of(report, report.findings))
    found = [*compared[:lead], *own[:OWN_FINDINGS], *compared[lead:], *own, *rest]
    return list(dict.fromkeys(found))[:OPENING_FINDINGS]


def _host_warnings(runs: Runs, findings: Sequence[str]) -> list[str]:
    """An unsteady host is named in the opening, even if other findings take all the places."""
    hosts = (Side(report, runs.label(report.run)).unsteady_host for report in runs.reports)
    unsaid = [host for host in hosts if host and not any(host in finding for finding in findings)]
    return [f"The {host}." for host in unsaid[:OPENING_FINDINGS]]


def render_page(
    reports: Sequence[RunReport],
    comparison: Comparison,
    packs: Mapping[str, Pack],
    labels: Mapping[str, str] | None = None,
    noise: NoiseSettings | None = None,
    programs: Programs | None = None,
    paper: PaperSettings | None = None,
    capacity: Capacity | None = None,
    workers: int = 1,
) -> str:
    """The page's HTML. `packs` and `labels` are by run name, and `paper` sets the width of saved LaTeX."""
    runs, sources = Runs(reports, labels or {}, noise or NoiseSettings()), scripts.script_sources()
    material = Material(runs, comparison, packs, programs or Programs(), capacity or Capacity())
    made = mapped(lambda make: list(make(material)), SECTIONS, workers)
    sections = [section for part in made for section in part if section.has_content]
    glance, counters = at_a_glance(runs, comparison), counter_names(packs)
    findings = opening_findings(runs, comparison)
    saved = [*sections, Section("", "", tables=[glance, counters])]
    manifest = artifacts.embedded([report.manifest.for_artifact(scripts.ARTIFACT) for report in reports])
    return templates.render(
        templates.HTML / "report.html.j2",
        runs=runs,
        comparison=comparison,
        glance=glance,
        findings=findings,
        warnings=_host_warnings(runs, findings),
        sections=sections,
        counter_names=counters,
        manifest=artifacts.as_html(manifest),
        manifest_key=MANIFEST_KEY,
        data=scripts.packed_data(runs, packs, saved, paper or PaperSettings()),
        scripts=sources,
        policy=scripts.content_policy(sources),
        style=(scripts.ASSETS / "report.css").read_text(encoding="utf-8"),
        version=__version__,
    )
