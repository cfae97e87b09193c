"""`python -m gpubench.report.efficiencies` stores what the shipped runs lend to a card with no curves."""

import json
from dataclasses import replace

from gpubench.base import paths
from gpubench.config.families import SERVING
from gpubench.config.settings import load_settings
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.serving.kernels import SHIPPED, efficiencies
from gpubench.report.targets import named_targets


def reference_targets() -> list[Hardware]:
    """The shipped runs with all that `standard` measures. What one lacks is from a card of its model."""

    def whole(name: str) -> Hardware:
        folders = (paths.SHIPPED / name, paths.ROOT / "benchmarks" / "runs" / f"{name}-curves")
        shipped, other = named_targets(folders, (), load_settings())
        if any(row.traits is SERVING for row in shipped.rows):
            return shipped
        return replace(shipped, rows=[*shipped.rows, *(row for row in other.rows if row.traits is SERVING)])

    return [whole(name) for name in paths.SHIPPED_RUNS]


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(efficiencies(reference_targets()), indent=1) + "\n")
