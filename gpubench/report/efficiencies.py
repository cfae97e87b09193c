"""`python -m gpubench.report.efficiencies` stores what the shipped runs lend to a card with no curves."""

import json

from gpubench.base import paths
from gpubench.config.settings import load_settings
from gpubench.prediction.hardware import Hardware
from gpubench.prediction.serving.kernels import SHIPPED, efficiencies
from gpubench.report.targets import named_targets


def reference_targets() -> list[Hardware]:
    return named_targets([paths.SHIPPED / name for name in paths.SHIPPED_RUNS], (), load_settings())


if __name__ == "__main__":
    SHIPPED.write_text(json.dumps(efficiencies(reference_targets()), indent=1) + "\n")
