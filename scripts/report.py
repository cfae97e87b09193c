"""Rules `report`, `evidence` and `figures`: print the headline numbers, and fail if a measured case did."""

import sys

from gpubench.base.collector import importing
from gpubench.workflow.script import files

with importing():
    from gpubench.analysis.results import RunReport
    from gpubench.base.errors import CASES_FAILED
    from gpubench.report.terminal.ending import print_ending
    from gpubench.store.artifacts import read_json
    from gpubench.workflow.invocation import read_invocation

with files() as ([invocation_file, *made], _):
    invocation = read_invocation(invocation_file)
    reports = [read_json(path, RunReport) for path in made if path.name == "report.json"]
    measured = [run.name for run in invocation.measured_runs()]
    print_ending(reports, measured, invocation.settings, invocation.home, invocation.configfile)
    if any(report.failures for report in reports if report.run in measured):
        sys.exit(f"gpubench: {CASES_FAILED}")
