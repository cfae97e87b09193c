"""Where things are: the workflow's own files, and the folders it makes in the current directory."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the workflow inside the package; in a clone it lies beside it.
ROOT = PACKAGE / "_workflow" if (PACKAGE / "_workflow").is_dir() else PACKAGE.parent
CONFIG = ROOT / "config"
SHIPPED = ROOT / "results"
SHIPPED_RUNS = ("h100", "h200")

RESULTS = Path("results")
WORK = Path("work")


def script(name: str) -> Path:
    return ROOT / "scripts" / f"{name}.py"
