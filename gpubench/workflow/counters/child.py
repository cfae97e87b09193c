"""The program that runs under Nsight Compute: `python -m gpubench.workflow.counters.child ORDER.json`.

It sets each case up, and makes one call with the profiler on. NVTX ranges tell whose kernels are whose.
"""

import gc
import sys
import time
import traceback
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from gpubench.analysis.program.floors import dtype_of
from gpubench.config.settings import Settings
from gpubench.measure import host, precision
from gpubench.measure.api import Case, Context, DeviceInfo
from gpubench.measure.devices.base import Device
from gpubench.measure.devices.choice import choose_device
from gpubench.measure.harness import set_up
from gpubench.operators.program import Call, Program
from gpubench.operators.replay.plan import plan_step
from gpubench.operators.replay.step import Step
from gpubench.store.manifest import BenchmarkPlan
from gpubench.workflow.counters.cases import ProfiledCase
from gpubench.workflow.counters.session import POLL_S, RANGE_PREFIX, Order, Receipt
from gpubench.workflow.measuring.cases import cases_of, declare
from gpubench.workflow.requests import requests

# The first call loads and tunes kernels; the second finds the caches as a timed call does.
WARM_UP_CALLS = 2
_BACKENDS = [backend for name, backend in SDPBackend.__members__.items() if name != "ERROR"]


@contextmanager
def _profiled(label: str) -> Iterator[None]:
    torch.cuda.profiler.start()
    torch.cuda.nvtx.range_push(label)
    try:
        yield
    finally:
        torch.cuda.nvtx.range_pop()
        torch.cuda.profiler.stop()


def _signature(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        return value.shape, value.stride(), value.dtype, value.device
    return repr(value)


class _OncePerOperator(TorchDispatchMode):
    """Profiles the first of the operators that are alike in all but their data, and counts the others."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.counts: Counter[str] = Counter()
        self._label = label
        self._labels: dict[object, str] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view:
            return func(*args, **kwargs)
        signature = (func, *map(_signature, tree_leaves((args, kwargs))))
        label = self._labels.setdefault(signature, f"{self._label}_{len(self._labels)}")
        self.counts[label] += 1
        if self.counts[label] > 1:
            return func(*args, **kwargs)
        with _profiled(label):
            return func(*args, **kwargs)


def _warm_and_profiled(
    device: Device,
    call: Callable[[], object],
    reset: Callable[[], object] | None,
    label: str,
    by_operator: bool = False,
) -> dict[str, int]:
    """Gives each range that it opened, with how many times its kernels run in a call."""
    reset, mode = reset or (lambda: None), _OncePerOperator(label) if by_operator else None
    for _ in range(WARM_UP_CALLS):
        reset()
        call()
    reset()
    device.synchronize()
    with mode or _profiled(label):
        call()
    device.synchronize()
    return dict(mode.counts) if mode else {label: 1}


def _profile(
    device: Device, context: Context, case: Case, target: ProfiledCase, label: str
) -> dict[str, int]:
    workload = set_up(device, case, replace(context, earlier=target.params))
    return _warm_and_profiled(device, workload.first_call, workload.reset, label, target.by_operator)


def _profile_replay(device: Device, info: DeviceInfo, call: Call, label: str) -> dict[str, int]:
    """A program's call, on made-up tensors, in the precision that its kernel had."""
    precision.set_for("tf32" if dtype_of(call) == "tf32" else None)
    alone: dict[str, Any] = {"calls": (call.model_copy(update={"nested": False}),)}
    plan = plan_step(Program.model_construct(**alone), on_gpu=True)
    if plan.memory_bytes(False) > device.free_bytes() or plan.memory_bytes(True) > host.memory_bytes()[1]:
        raise ValueError("its tensors do not fit in memory")
    with torch.autograd.set_multithreading_enabled(False):  # An NVTX range holds one thread's launches.
        step = Step(plan, torch.device(info.torch_device), recover=lambda _: device.synchronize())
        if step.left_out:
            raise ValueError(step.left_out[0])
        return _warm_and_profiled(device, step.run, None, label)


def _declared(plan: BenchmarkPlan, settings: Settings, info: DeviceInfo) -> dict[str, Case]:
    """A built-in benchmark's cases come from the stored plan, a user's from the config."""
    (request,) = requests(settings.model_copy(update={"only": [plan.benchmark]}))
    if not request.has_code_of(plan):
        raise ValueError(f"the code of {plan.benchmark} has changed since it was measured")
    cases = declare(request, settings, info)[1] if request.own else cases_of(plan, info)
    return {case.name: case for case in cases}


def _declare_all(order: Order, info: DeviceInfo) -> dict[str, dict[str, Case] | str]:
    """Each benchmark's cases, or why it has none. This does the slow imports, and touches no device."""
    found: dict[str, dict[str, Case] | str] = {}
    for name, plan in {
        target.plan.benchmark: target.plan for target in order.targets if not target.call
    }.items():
        try:
            found[name] = _declared(plan, order.settings, info)
        except Exception as error:
            traceback.print_exc()
            found[name] = str(error)
    if any(target.by_operator for target in order.targets):
        import_module("torch._dynamo")  # A dispatch mode imports it in its first call.
    return found


def _serve(order: Order, report: Callable[[Receipt], None]) -> None:
    info = TypeAdapter(DeviceInfo).validate_python(order.info)
    declared = _declare_all(order, info)
    gc.freeze()  # Collections between cases then skip all that was imported.
    while not order.turn.exists():
        if time.time() > order.last_start:
            return
        time.sleep(POLL_S)
    device = choose_device(order.device, order.settings.threads)
    device.activate()
    group, context = None, device.context(info, 0)
    for index, target in enumerate(order.targets):
        if (began := time.time()) > order.last_start:
            return
        plan, cases = target.plan, declared.get(target.plan.benchmark, {})
        if isinstance(cases, str):
            report(Receipt(index=index, error=cases))
            continue
        report(Receipt(index=index, error="the profiled process ended"))
        try:
            case, label = None if target.call else cases[target.case], f"{RANGE_PREFIX}{index}"
            if group != (own := (plan.benchmark, case and case.group)):
                group, context = own, device.context(info, plan.seed)
            gc.collect()
            device.release_memory()  # The profiler saves and restores all the memory that a process holds.
            # A set-up may switch attention backends for its process, which here other benchmarks share.
            with torch.no_grad(), sdpa_kernel(_BACKENDS):
                if target.call:
                    ranges = _profile_replay(device, info, target.call, label)
                else:
                    ranges = _profile(device, context, cases[target.case], target, label)
        except Exception as error:
            traceback.print_exc()
            report(Receipt(index=index, error=f"{type(error).__name__}: {error}"))
        else:
            report(Receipt(index=index, ranges=ranges))
        print(f"{target.name}: {time.time() - began:.2f} s", flush=True)


def main() -> None:
    order = Order.model_validate_json(Path(sys.argv[1]).read_bytes())
    with order.receipts.open("w") as file:
        _serve(order, lambda receipt: print(receipt.model_dump_json(), file=file, flush=True))


if __name__ == "__main__":
    main()
