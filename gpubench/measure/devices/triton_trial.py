"""Whether Triton works. It builds a launcher in C for each kernel, so being installed is not enough."""

import os
import shutil
import sys
import sysconfig
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch

from gpubench.base.errors import UserError
from gpubench.base.processes import in_fork
from gpubench.measure import precision
from gpubench.measure.devices.base import Description, Device
from gpubench.store.manifest import Manifest, digest_of
from gpubench.store.raw import TRITON_BROKEN


def _compiler() -> str | None:
    """The one that Triton takes."""
    names = [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"]
    return next(filter(None, map(shutil.which, names)), None)


def _missing() -> str | None:
    """What Triton is likely to lack, with the remedy."""
    if not _compiler():
        return "it finds no C compiler. Install gcc, or name one in the variable CC"
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return f"it finds no Python.h. Install Python's headers (python{sysconfig.get_python_version()}-dev)"
    return None


def _copy_once(device: Device, torch_device: str, cache: str | None) -> None:
    """With the kernel of `bandwidth`, which then finds it compiled."""
    if cache:
        os.environ["TRITON_CACHE_DIR"] = cache
    from gpubench.measure.devices.stream_kernels import COPY_BLOCK, copier

    device.activate()
    precision.set_for("fp32")
    source = torch.ones(COPY_BLOCK).to(torch_device)
    target = torch.empty_like(source)
    copier(source, target)()
    if not bool((target.cpu() == 1).all()):
        raise ValueError("its result is wrong")


def _problem(device: Device, description: Description, manifest: Manifest) -> str | None:
    """A success is kept in Triton's own cache, so that a good machine pays for one trial."""
    home = os.environ.get("TRITON_HOME") or os.path.expanduser("~")  # noqa: PTH111 - it never raises
    cache, missing = Path(os.environ.get("TRITON_CACHE_DIR") or Path(home, ".triton", "cache")), _missing()
    passed = cache / f"gpubench-{digest_of([manifest.identity(), sys.executable, _compiler(), missing])}"
    with suppress(OSError):
        if passed.exists():
            return None
    with tempfile.TemporaryDirectory() as empty:
        # A home that another machine filled may hold this kernel's launcher, and no other's.
        trial = partial(_copy_once, device, description.info.torch_device, empty if missing else None)
        try:
            in_fork(trial, "A trial kernel")
        except UserError as error:
            print(error, file=sys.stderr)
            if not manifest.software.libraries.get("triton"):
                return "it is not installed. Install the version that this torch asks for"
            # Always the same words, since they enter the digest of what was measured.
            return missing or "a trial kernel failed. `gpubench doctor` shows how"
    with suppress(OSError):
        cache.mkdir(parents=True, exist_ok=True)
        passed.touch()
    return None


def with_triton_tried(device: Device, description: Description, manifest: Manifest) -> Description:
    """This process does not touch the device."""
    if not description.info.triton or not (problem := _problem(device, description, manifest)):
        return description
    info = replace(description.info, triton=False, triton_problem=f"{TRITON_BROKEN}: {problem}")
    return replace(description, info=info)
