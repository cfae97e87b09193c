"""Rule `run_figures`: report.json -> roofline.png and figures/."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files, import_seaborn

with importing():
    import_seaborn()
    from gpubench.analysis.results import RunReport
    from gpubench.report.run_figures import write_figures
    from gpubench.store.artifacts import read_json
    from gpubench.store.folders import copy_for_report
    from gpubench.workflow.stamps import read_stamp

with files() as ([stamp, report], [roofline, _, copies]):
    written = write_figures(
        read_json(report, RunReport), roofline.parent, read_stamp(stamp).settings().labels
    )
    copy_for_report([path for path in written if path != roofline], copies)
