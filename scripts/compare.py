"""Rule `compare`: every run against the first, with costs and claims."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files

with importing():
    from gpubench.analysis.results import RunReport
    from gpubench.compare import compare_runs
    from gpubench.store import artifacts
    from gpubench.workflow.stamps import read_stamp

with files() as ([stamp, *report_files], [output]):
    reports = [artifacts.read_json(path, RunReport) for path in report_files]
    manifest = artifacts.embedded([report.manifest.for_artifact(output.name) for report in reports])
    artifacts.write_json(output, compare_runs(reports, read_stamp(stamp).settings()), manifest)
