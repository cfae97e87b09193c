"""No rule's own: import what every measuring job needs, once, and then run those jobs."""

from importlib import import_module

from gpubench.measure import host
from gpubench.workflow.collector import collect_seldom
from gpubench.workflow.measuring import measuring_job
from gpubench.workflow.preloader import serve

collect_seldom()
host.prepare_environment()
import_module("gpubench.measure.job")
serve(measuring_job)
