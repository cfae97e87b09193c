"""Rule `html`: every run, and their comparison, as one page."""

import os

from gpubench.base.collector import importing
from gpubench.workflow.script import files, import_seaborn

with importing():
    import_seaborn()
    from gpubench.analysis.results import RunReport
    from gpubench.base import atomic
    from gpubench.compare.model import Comparison
    from gpubench.report.evidence_pack import read_pack
    from gpubench.report.html import render_page
    from gpubench.report.stored_programs import read_programs
    from gpubench.store.artifacts import read_json
    from gpubench.workflow.capacity import capacity_of
    from gpubench.workflow.stamps import read_stamp

with files() as ([stamp_file, comparison, *of_runs], [output]):
    reports = [read_json(path, RunReport) for path in of_runs[::2]]
    packs = {
        report.run: read_pack(index.parent) for report, index in zip(reports, of_runs[1::2], strict=True)
    }
    stamp, compared = read_stamp(stamp_file), read_json(comparison, Comparison)
    settings = stamp.settings()
    programs = read_programs(stamp.programs, [path.parent for path in of_runs[::2]], reports, settings)
    page = render_page(
        reports,
        compared,
        packs,
        settings.labels,
        settings.noise,
        programs,
        settings.paper,
        capacity_of(reports, settings),
        int(os.environ.get("OMP_NUM_THREADS", 1)),  # Snakemake sets it to the rule's threads.
    )
    atomic.replace(output, page.encode())
