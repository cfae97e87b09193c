"""How well two runs of one card agree: python benchmarks/rerun_noise.py RUN RUN

Exits 1 unless at least 97% of the device-timed rows are within the rerun noise and called the same, and at
most 2% of all rows are called faster or slower.
"""

import argparse
import math

import numpy as np

from gpubench.base.errors import UserError, plain_errors
from gpubench.cli.stored_runs import read_reports
from gpubench.compare import compare_runs
from gpubench.compare.history import history_of
from gpubench.compare.model import ComparisonRow
from gpubench.config.settings import load_settings

MIN_SAME = 0.97
MAX_DIFFERENT = 0.02


def gap(row: ComparisonRow) -> float:
    return math.expm1(abs(math.log(row.speedup)))


def differs(row: ComparisonRow) -> bool:
    return row.verdict in ("faster", "slower")


def describe(name: str, rows: list[ComparisonRow]) -> None:
    median, p95, most = np.percentile([gap(row) for row in rows], [50, 95, 100])
    within, same = sum(gap(row) <= row.noise for row in rows), sum(row.verdict == "same" for row in rows)
    counts = f"{len(rows):6}{within:8}{same:6}{sum(map(differs, rows)):8}"
    print(f"{name:26}{counts}{median:8.1%}{p95:8.1%}{most:8.1%}")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs=2, metavar="RUN")
    settings = load_settings()
    reports = list(read_reports(parser.parse_args().runs, settings))
    rows = compare_runs(reports, settings).rows
    if not rows:
        raise UserError("The two runs have no case in common.")
    print(f"{'':26}  rows  within  same  differ  median     p95    most")
    for benchmark, clock in dict.fromkeys((row.benchmark, row.clock) for row in rows):
        describe(
            f"{benchmark} ({clock})",
            [row for row in rows if (row.benchmark, row.clock) == (benchmark, clock)],
        )
    for clock in sorted({row.clock for row in rows}):
        describe(f"all ({clock})", [row for row in rows if row.clock == clock])
    for row in sorted(filter(differs, rows), key=gap, reverse=True):
        print(
            f"  {row.benchmark}:{row.case} {row.speedup:.3f}x ({row.low:.3f} to {row.high:.3f}), {row.cause}"
        )
    for baseline in reports:
        (device,) = history_of(reports, settings, baseline).devices
        print(f"history against {baseline.run}: {device.summary}")
        for item in device.regressions:
            print(f"  {item.benchmark} {item.case or ''}: {item.reason}")
    on_device = [row.verdict == "same" for row in rows if row.clock == "device"]
    same, different = np.mean(on_device) if on_device else math.nan, np.mean([differs(row) for row in rows])
    shown = f"{same:.1%}" if on_device else "there are none"
    print(f"Device-timed rows within {settings.noise.device_percent}% and called the same: {shown}")
    print(f"All rows called faster or slower: {different:.1%}")
    return bool(same >= MIN_SAME and different <= MAX_DIFFERENT)


if __name__ == "__main__":
    with plain_errors():
        raise SystemExit(0 if main() else 1)
