"""Normal data for large buffers, which a CPU copies many times faster than it draws."""

import math

import torch

from gpubench.measure.api import Context

# It is prime, so that no two rows of a matrix are equal, and no two pages.
DRAWN_ELEMENTS = 1_048_573


def bulk(context: Context, *shape: int, dtype: torch.dtype = torch.float32, std: float = 1.0) -> torch.Tensor:
    """As `context.normal`; but on a CPU, one draw is repeated."""
    if context.device.type != "cpu" or math.prod(shape) < DRAWN_ELEMENTS:
        return context.normal(*shape, dtype=dtype, std=std)
    return refilled(context, torch.empty(shape, dtype=dtype), std)


def refilled(context: Context, data: torch.Tensor, std: float = 1.0) -> torch.Tensor:
    """`data`, with new values as `bulk` gives them."""
    if not data.is_cpu:
        return data.normal_(0.0, std)
    repeats, rest = divmod(data.numel(), DRAWN_ELEMENTS)
    drawn = context.normal(DRAWN_ELEMENTS, dtype=data.dtype, std=std)
    whole, end = data.view(-1).split([repeats * DRAWN_ELEMENTS, rest])
    whole.view(repeats, DRAWN_ELEMENTS).copy_(drawn)
    end.copy_(drawn[:rest])
    return data
