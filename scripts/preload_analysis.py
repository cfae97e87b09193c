"""No rule's own: run the analysis jobs. It imports when a job asks, so it is idle during measuring."""

import os

from gpubench.measure.host import THREAD_VARIABLES
from gpubench.workflow.analysing import analysis_job, import_for
from gpubench.workflow.collector import collect_seldom
from gpubench.workflow.preloader import serve

collect_seldom()
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))  # as Snakemake does for a job of one thread
serve(analysis_job, import_for)
