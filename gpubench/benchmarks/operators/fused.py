"""The `operators` cases behind the prediction of fused mode: its kernels, on the shapes of no model."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import NoReturn

from gpubench.config.families.operators import OperatorsSettings
from gpubench.measure.api import DTYPES, Case, Context, DeviceInfo, Scalar, Unsupported
from gpubench.models.fused import unsupported_reason
from gpubench.prediction.modes.fused import FusedShape
from gpubench.store.raw import TRITON_BROKEN

_LAYER_CONTEXT = 256
_GROUP = 4  # query heads for each KV head
_HEADS = ((2**9, 2**15), (2**11, 2**17))  # hidden, vocabulary
_ITEMSIZE = 2
# A kernel's start hides behind the one before it, so a graph holds this many calls, unless they are so
# large that one start does not count.
_CALLS, _GRAPH_BYTES = 16, 2e9


@dataclass(frozen=True)
class _Grid:
    batches: Sequence[int]
    widths: Sequence[int]
    kv_heads: dict[int, Sequence[int]]  # those of the whole batch, by context


_GRIDS = {
    "smoke": _Grid((1, 8, 256), (512, 2048), {256: (8, 512)}),
    "standard": _Grid(
        (1, 8, 64, 256),
        (512, 1024, 2048, 4096, 8192),
        {256: (8, 64, 128, 512), 2048: (8, 64, 512), 16384: (8,)},
    ),
    "full": _Grid(
        (1, 8, 16, 32, 64, 128, 256, 1024),
        (512, 1024, 2048, 4096, 8192),
        {256: (8, 32, 64, 128, 256, 512, 2048), 2048: (8, 32, 64, 128, 256, 512), 16384: (8, 64)},
    ),
}


def cases(settings: OperatorsSettings, device: DeviceInfo) -> Iterator[Case]:
    """None where the fused decoder can never run: `model_decode` gives the reason."""
    dtype = device.resolve_dtype(settings.dtype)
    if reason := unsupported_reason(None, device, dtype):
        if TRITON_BROKEN in reason:  # One skipped case stands for all, so that a later run looks again.
            params = {"curve": "fused_layer", "dtype": dtype}
            yield Case(f"fused_{dtype}", params, partial(_refuse, reason), "device", "us", skip=reason)
        return
    from gpubench.models.fused import made_up  # needs Triton

    grid, torch_dtype = _GRIDS[settings.grid], DTYPES[dtype]
    for width, batch in product(grid.widths, grid.batches):
        shape = _shape(width, head_dim=64 if width < 2048 else 128)
        point = {"batch": batch, "weights": shape.layer_weights, **_attention_point(shape, _LAYER_CONTEXT)}
        setup = partial(made_up.layers, shape, batch, _LAYER_CONTEXT, torch_dtype)
        yield _case("fused_layer", f"{batch}x{width}", point, setup, dtype, device)
    for head_dim, (context, all_kv_heads) in product((64, 128), grid.kv_heads.items()):
        shape = _shape(8 * _GROUP * head_dim, head_dim)
        for kv_heads in all_kv_heads:
            point = {"batch": kv_heads // shape.kv_heads, **_attention_point(shape, context)}
            setup = partial(made_up.attention, shape, point["batch"], context, torch_dtype)
            yield _case("fused_attention", f"{head_dim}x{context}x{kv_heads}", point, setup, dtype, device)
    for (hidden, vocabulary), batch in product(_HEADS, grid.batches):
        point = {"batch": batch, "weights": hidden * vocabulary}
        setup = partial(made_up.head, hidden, vocabulary, batch, torch_dtype)
        yield _case("fused_head", f"{batch}x{hidden}x{vocabulary}", point, setup, dtype, device)


def _refuse(reason: str, context: Context) -> NoReturn:
    raise Unsupported(reason)


def _shape(width: int, head_dim: int) -> FusedShape:
    heads = width // head_dim
    return FusedShape(
        hidden=width,
        inner=3 * width,
        heads=heads,
        kv_heads=heads // _GROUP,
        head_dim=head_dim,
        vocabulary=0,
        windows=(None,),
    )


def _attention_point(shape: FusedShape, context: int) -> dict[str, int]:
    return {"head_dim": shape.head_dim, "context": context, "kv_heads": shape.kv_heads}


def _case(
    curve: str, sizes: str, point: dict[str, int], setup: partial, dtype: str, device: DeviceInfo
) -> Case:
    batch, weights = point["batch"], point.get("weights", 0)
    cached = 2 * batch * point["kv_heads"] * point["context"] * point["head_dim"] if "context" in point else 0
    nbytes = (weights + cached) * _ITEMSIZE
    copies = device.copies(nbytes)
    params: dict[str, Scalar] = {"curve": curve, "dtype": dtype, **point}
    return Case(
        f"{curve}_{dtype}_{sizes}",
        params,
        partial(setup, copies),
        "device",
        "us",
        flops=2 * batch * weights + 2 * _GROUP * cached,
        bytes=nbytes,
        implementation="triton",
        memory_bytes=(copies + 2) * nbytes,  # the check works in fp32
        group="fused",
        compiles=True,
        calls=max(copies, min(_CALLS, math.ceil(_GRAPH_BYTES / nbytes))),
    )
