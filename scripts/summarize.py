"""Rule `summarize`: raw repetitions -> summary.parquet."""

from gpubench.base.collector import importing
from gpubench.workflow.script import files

with importing():
    from gpubench.analysis.tables import write_summary
    from gpubench.report.stages import summarize_run
    from gpubench.workflow.stamps import read_stamp

with files() as ([stamp_file, *_], [output]):
    stamp = read_stamp(stamp_file)
    write_summary(output, summarize_run(stamp.run(), stamp.settings()))
