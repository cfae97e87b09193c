"""The presets' times, and `quick` against `standard`: python benchmarks/preset_speed.py

Measures each in an empty folder, as a first run, and times it from start to page. Exits 1 if that takes over
60 s or 300 s, `standard` measures for over 285 s, a roof of `quick` is over 2.2% from `standard`'s, or their
decode ridges' intervals do not overlap. The eager launch is the host's time, and is held to the host's noise.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from gpubench.analysis.results import DecodeRidge, Roofline
from gpubench.base.errors import UserError, plain_errors
from gpubench.cli.stored_runs import read_reports
from gpubench.config.settings import load_settings
from gpubench.store.runs import open_run

MAX_S = {"quick": 60, "standard": 300}
MAX_MEASURING_S = 285
MAX_GAP = 0.022


def measure(preset: str, folder: Path, device: str) -> bool:
    """Prints when each job ended, by the file that it wrote."""
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise UserError(f"{folder} is not empty, so this would be no first run.")
    began = time.time()
    command = [sys.executable, "-m", "gpubench", "--preset", preset, "--run", preset, "--device", device]
    if subprocess.run(command, cwd=folder).returncode:
        raise UserError(f"The {preset} run failed.")
    took_s = time.time() - began
    written = ("work/invocation.json", "work/*/*.measured", "results/*/*.json", "results/*/roofline.png")
    files = [path for pattern in (*written, "results/*.*") for path in folder.glob(pattern)]
    print()
    for at, path in sorted((path.stat().st_mtime - began, path) for path in files):
        print(f"{at:6.1f} s  {path.relative_to(folder)}")
    print(f"{took_s:6.1f} s  from start to end (target: {MAX_S[preset]} s)")
    return took_s <= MAX_S[preset]


def roofs(line: Roofline) -> dict[str, float | None]:
    plain = line.model_dump(include={"bandwidth_gbs", "read_gbs", "graph_launch_us", "launch_us"})
    return plain | {f"peak_tflops.{dtype}": rate for dtype, rate in line.peak_tflops.items()}


def roofs_agree(quick: Roofline, standard: Roofline, host_gap: float) -> bool:
    ours, agree = roofs(quick), []
    print(f"\n{'roof':20}{'quick':>10}{'standard':>10}{'gap':>8}")
    for name, theirs in roofs(standard).items():
        if theirs:
            value = ours.get(name) or 0.0
            agree.append(abs(value / theirs - 1) <= (host_gap if name == "launch_us" else MAX_GAP))
            missed = "" if agree[-1] else "  MISSED"
            print(f"{name:20}{value:10.4g}{theirs:10.4g}{value / theirs - 1:+8.1%}{missed}")
    return bool(agree) and all(agree)


def ridges_overlap(quick: DecodeRidge, standard: DecodeRidge) -> bool:
    for name, ridge in {"quick": quick, "standard": standard}.items():
        found = f"{ridge.batch:.0f} ({ridge.low:.0f} to {ridge.high:.0f})" if ridge.high else ridge.reason
        print(f"decode ridge of {name}: {found}")
    if not (quick.low and quick.high and standard.low and standard.high):
        return False
    return quick.low <= standard.high and standard.low <= quick.high


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    for preset in MAX_S:
        parser.add_argument(f"--{preset}", metavar="RUN", help="judge this stored run, and measure none")
    parser.add_argument("--folder", type=Path, help="measure here, and keep the runs")
    parser.add_argument("--device", default="auto")
    given, settings = parser.parse_args(), load_settings()
    runs = {preset: open_run(name).folder for preset in MAX_S if (name := getattr(given, preset))}
    in_time = []
    with tempfile.TemporaryDirectory() as scratch:
        for preset in sorted(MAX_S.keys() - runs.keys()):
            folder = (given.folder or Path(scratch)) / preset
            in_time.append(measure(preset, folder, given.device))
            runs[preset] = folder / "results" / preset
        quick, standard = read_reports([runs["quick"], runs["standard"]], settings)
    print(f"Measuring took {quick.elapsed_s:.0f} s in quick, and {standard.elapsed_s:.0f} s in standard.")
    in_time.append(standard.elapsed_s <= MAX_MEASURING_S)
    if quick.manifest.device.uuid_hash != standard.manifest.device.uuid_hash:
        print("The runs are of two cards, so the gaps include the difference between those.")
    agree = roofs_agree(quick.roofline, standard.roofline, settings.noise.host_percent / 100)
    return all([*in_time, agree, ridges_overlap(quick.decode_ridge, standard.decode_ridge)])


if __name__ == "__main__":
    with plain_errors():
        raise SystemExit(0 if main() else 1)
