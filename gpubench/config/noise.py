"""The `noise` section of the config: how far a result moves when it is only measured again."""

from typing import Annotated

from pydantic import Field

from gpubench.config.base import Positive, Section

Percent = Annotated[Positive, Field(le=100)]


class NoiseSettings(Section):
    # A power-limited GEMM, the least steady device-timed case, moves about 2% between reruns.
    device_percent: Percent = 2.2
    # Eager steps moved by up to 10% between two runs on one steady H100 host.
    # Hosts can differ by far more: that is a real difference, and is reported with the cause "host".
    host_percent: Percent = 15
