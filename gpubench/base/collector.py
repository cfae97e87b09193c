"""Keeping Python's garbage collector out of what is measured, and from slowing short programs."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

# Python's own is 700 new objects, so importing torch sets off hundreds of collections that find nothing.
_THRESHOLD = 50_000


def collect_seldom() -> None:
    """Collect less often, and not at exit, where it takes up to a second to walk all that was imported."""
    gc.set_threshold(_THRESHOLD)
    atexit.register(gc.freeze)


@contextmanager
def no_collection() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


@contextmanager
def importing() -> Iterator[None]:
    """For the imports that a short program starts with. What they make stays, so no collection walks it."""
    collect_seldom()
    with no_collection():
        yield
        gc.freeze()
