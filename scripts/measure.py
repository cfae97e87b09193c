"""Rule `measure`: one benchmark on one device."""

import time

BEGAN = time.time()  # before the imports: they are part of what measuring takes

import argparse  # noqa: E402
from pathlib import Path  # noqa: E402

from gpubench.errors import plain_errors  # noqa: E402
from gpubench.workflow.collector import collect_seldom  # noqa: E402
from gpubench.workflow.measuring import measure_target  # noqa: E402

parser = argparse.ArgumentParser()
parser.add_argument("settings", type=Path)
parser.add_argument("target")
parser.add_argument("benchmark")
parser.add_argument("--turn", nargs=2, metavar=("RUN", "PASS"), help="measure one pass of one stack's run")
given = parser.parse_args()
collect_seldom()
with plain_errors():
    turn = (given.turn[0], int(given.turn[1])) if given.turn else None
    measure_target(given.settings, given.target, given.benchmark, turn, BEGAN)
