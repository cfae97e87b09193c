"""Programmatic dependent launch: from Hopper on, a kernel may start while the one before it still runs.

Such a kernel must `wait` before it writes anything, or reads what an earlier kernel of its step writes.
Every program waits, so a kernel's end implies the end of all before it, however early they released it.
"""

import functools

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

HOPPER = 9


@functools.cache
def generation(device: torch.device) -> int:
    """The major compute capability, or 0 for the CPU that Triton's interpreter runs on."""
    return torch.cuda.get_device_capability(device)[0] if device.type == "cuda" else 0


def is_hopper(device: torch.device) -> bool:
    return generation(device) == HOPPER


def launch_options(device: torch.device) -> dict[str, bool]:
    """The keywords that every kernel here is launched with."""
    overlaps = generation(device) >= HOPPER
    return {"OVERLAP": overlaps, "launch_pdl": overlaps}


@triton.jit
def wait(OVERLAP: tl.constexpr) -> None:
    """Until the kernel before this one has ended."""
    if OVERLAP:
        gdc_wait()


@triton.jit
def release(OVERLAP: tl.constexpr) -> None:
    """Let the next kernel start, once every program has done so or ended."""
    if OVERLAP:
        gdc_launch_dependents()


@triton.jit
def prefetch(
    first_row: tl.tensor, rows: tl.tensor, width: tl.tensor, columns: tl.tensor, OVERLAP: tl.constexpr
) -> None:
    """Start to bring the first `columns`, if any, of some rows of 16-bit values into L2."""
    if OVERLAP:
        # Thread t asks for the first $4 bytes of row t, if t < $3. Row t starts at $1 + t * $2.
        ptx: tl.constexpr = (
            "{ .reg .pred p; .reg .u32 t; .reg .u64 a; mov.u32 t, %tid.x; setp.lt.s32 p, t, $3;"
            " mad.wide.u32 a, t, $2, $1; @p cp.async.bulk.prefetch.L2.global [a], $4; mov.u32 $0, 0; }"
        )
        operands = [first_row, 2 * width, tl.where(columns > 0, rows, 0), 2 * columns]
        tl.inline_asm_elementwise(ptx, "=r,l,r,r,r", operands, tl.int32, is_pure=False, pack=1)
