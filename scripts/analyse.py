"""`analyse.py SETTINGS SCRIPT RUN_FOLDER...`: an analysis rule's script, in the preloader if there is one."""

import sys

from gpubench.errors import plain_errors
from gpubench.workflow.analysing import analysis_job
from gpubench.workflow.preloader import ANALYSIS, hand_over

with plain_errors():
    hand_over(ANALYSIS, *sys.argv[1:])

analysis_job(*sys.argv[1:])
