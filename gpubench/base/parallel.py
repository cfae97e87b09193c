"""Sharing one job's independent parts among several cores."""

import multiprocessing
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from typing import Any, TypeVar

from gpubench.base.errors import UserError
from gpubench.base.processes import die_with_parent

Item = TypeVar("Item")
Result = TypeVar("Result")

_task: Callable[[int], Any]  # of this worker


def _begin(task: Callable[[int], Any]) -> None:
    global _task
    _task = task
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent, which hands out no more.


def _do(at: int) -> Any:
    return _task(at)


def mapped(function: Callable[[Item], Result], items: Sequence[Item], workers: int) -> Iterator[Result]:
    """`map`, in so many forks. They inherit the function and the items, so only the results are pickled."""
    if workers < 2 or sys.platform != "linux":  # macOS's own libraries do not survive a fork.
        yield from map(function, items)
        return
    context, task = multiprocessing.get_context("fork"), lambda at: function(items[at])
    try:
        with ProcessPoolExecutor(workers, context, _begin, (task,)) as pool:
            yield from pool.map(_do, range(len(items)))
    except BrokenProcessPool:
        raise UserError("A worker was killed, as happens when the host runs out of memory.") from None
