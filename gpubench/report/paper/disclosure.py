"""The table that discloses where and how each run was measured."""

from collections import Counter
from collections.abc import Iterable

from gpubench.analysis.limits import last_cache_bytes
from gpubench.analysis.results import RunReport
from gpubench.base.numbers import counted
from gpubench.compare.sides import Side
from gpubench.report.digits import brief
from gpubench.report.figures.captions import span
from gpubench.report.paper.view import View
from gpubench.report.tables.model import Table, texts
from gpubench.store.manifest import DeviceFacts, Software

_GIB, _MIB = 2**30, 2**20
_COMMIT_CHARACTERS = 10


def _joined(*parts: object) -> str:
    return ", ".join(str(part) for part in parts if part)


def _amount(value: float | None, unit: str, scale: float = 1) -> str:
    return f"{brief(value / scale)} {unit}" if value else ""


def _switch(value: bool | None, name: str) -> str:
    return "" if value is None else f"{name} {'on' if value else 'off'}"


def _device(device: DeviceFacts) -> dict[str, str]:
    link = (
        device.pcie_generation and device.pcie_width and f"PCIe {device.pcie_generation} x{device.pcie_width}"
    )
    capability = device.compute_capability and f"capability {device.compute_capability}"
    return {
        "Device": device.name,
        "Cores": _joined(_amount(device.sm_count, "SMs"), capability, _switch(device.mig, "MIG")),
        "Memory": _joined(_amount(device.memory_bytes, "GiB", _GIB), _switch(device.ecc, "ECC")),
        "Last-level cache": _amount(last_cache_bytes(device), "MiB", _MIB),
        "Host link": _joined(link),
        "Power limit": _amount(device.power_limit_w, "W"),
        "Highest clocks": _joined(
            _amount(device.max_sm_clock_mhz, "MHz core"), _amount(device.max_memory_clock_mhz, "MHz memory")
        ),
    }


def _cudnn(software: Software) -> str | None:
    """torch gives cuDNN 9.19.0 as 91900, and 8.9.7 as 8907."""
    if not (software.cuda and software.cudnn and software.cudnn.isdecimal()):
        return software.cudnn
    number = int(software.cudnn)
    major, rest = divmod(number, 10_000 if number >= 90_000 else 1000)
    return f"{major}.{rest // 100}.{number % 100}"


def _range(values: Iterable[float | None], unit: str = "") -> str:
    known = [round(value) for value in values if value is not None]
    return f"{span(known)} {unit}".strip() if known else ""


def _conditions(report: RunReport) -> dict[str, str]:
    rows, plans = report.rows, report.manifest.plans.values()
    flags = Counter(flag.replace("_", " ") for row in rows for flag in row.flags)
    return {
        "Core clock in use": _range((row.sm_clock_mhz for row in rows), "MHz"),
        "Temperature": _range((row.temperature_c for row in rows), "°C"),
        "Cases": f"{len(rows)} measured, {len(report.skipped)} not",
        "Passes": _range(len(row.pass_medians_s) for row in rows),
        "Repetitions": _range(row.n for row in rows),
        "Flagged cases": _joined(*(f"{count} {flag}" for flag, count in sorted(flags.items()))) or "none",
        "Seed": _joined(*map(str, sorted({plan.seed for plan in plans}))),
    }


def _facts(report: RunReport) -> dict[str, str]:
    manifest = report.manifest
    software, host, numerics, tool = manifest.software, manifest.host, manifest.numerics, manifest.gpubench
    versions = {"Driver": software.driver, "CUDA": software.cuda, "ROCm": software.rocm}
    versions |= {"cuDNN": _cudnn(software), "Python": software.python, "PyTorch": software.torch}
    facts = {
        **_device(manifest.device),
        "Host": _joined(
            host.cpu,
            host.threads and counted(host.threads, "thread"),
            _amount(host.memory_bytes, "GiB", _GIB),
            Side(report, report.run).unsteady_host and "unsteady",
        ),
        "System": _joined(host.os, host.image),
        **{name: version or "" for name, version in versions.items()},
        "Libraries": _joined(*(f"{name} {at}" for name, at in sorted(software.libraries.items()) if at)),
        "BLAS": _joined(
            numerics.blas_backend, numerics.blas_workspace and f"workspace: {numerics.blas_workspace}"
        ),
        "fp32 products": numerics.fp32_matmul_precision or "",
        "Reduced-precision sums": _joined(
            _switch(numerics.fp16_reduced_precision_reduction, "fp16"),
            _switch(numerics.bf16_reduced_precision_reduction, "bf16"),
        ),
        "Sparsity": numerics.sparsity or "",
        "Environment": _joined(*(f"{name}={value}" for name, value in sorted(manifest.environment.items())))
        or "none",
        **_conditions(report),
        "gpubench": _joined(
            tool.version, (tool.commit or "")[:_COMMIT_CHARACTERS], f"preset {manifest.preset}"
        ),
        "Date": manifest.date.partition("T")[0],
        "Imported from": _joined(*(f"{each.file} ({each.format})" for each in manifest.imported or ())),
    }
    unknown = ["Environment", "Seed", *["Repetitions"] * any(row.p95_s is None for row in report.rows)]
    return facts | dict.fromkeys(unknown if manifest.imported else [], "")


def disclosure(view: View) -> Table:
    facts = [_facts(report) for report in view.whole]
    rows = [
        [name, *(own[name] or "\N{EN DASH}" for own in facts)]
        for name in facts[0]
        if any(own[name] for own in facts)
    ]
    caption = "Hardware, software and conditions of the measurements."
    note = (
        "Each pass is a fresh process. The environment lists the variables that can change speed. A dash is "
        "a field that does not apply or could not be read."
    )
    return Table(caption, texts("", *(view.label(report.run) for report in view.whole)), rows, note)
