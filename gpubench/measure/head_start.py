"""The harness of the built-in benchmarks, whose time goes mostly on starts and on compiling.

It does such work side by side, and never while a case is timed.
"""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from multiprocessing.connection import Connection

import torch

from gpubench.base.processes import Child, ChildDiedError, ChildTimeoutError, forked
from gpubench.measure import host
from gpubench.measure.api import Case, Scalar
from gpubench.measure.harness import Harness, set_up

# The driver makes contexts one at a time, so more processes than this only wait for each other.
_MOST_COMPILERS = 12
# What a process takes beside its case: a context and the libraries.
_PROCESS_DEVICE_BYTES, _PROCESS_HOST_BYTES = 1e9, 2e9


@dataclass(frozen=True)
class HeadStartHarness(Harness):
    known: Mapping[str, Case]  # all that it may be asked to run, by name
    _waiting: list[tuple[Child, ExitStack]] = field(default_factory=list)

    def begin(self, cases: Sequence[Case]) -> None:
        """Call the cases that compile kernels once, in several processes. They fill the caches on disk."""
        slow = [case for case in cases if case.compiles]
        largest = max((case.memory_bytes for case in slow), default=0) + _PROCESS_DEVICE_BYTES
        fit = min(self.info.free_bytes / largest, host.memory_bytes()[1] / _PROCESS_HOST_BYTES)
        count = min(_MOST_COMPILERS, self.info.threads, len(slow), int(fit))
        until = time.monotonic() + self.timeout_s
        with ExitStack() as held:
            shares = [slow[at::count] for at in range(count if count > 1 else 0)]
            for child in [held.enter_context(forked(partial(self._call_once, own))) for own in shares]:
                child.process.join(max(0, until - time.monotonic()))

    def _call_once(self, cases: Sequence[Case], pipe: Connection) -> None:
        with suppress(Exception), torch.no_grad():  # Measuring will meet the error again, and record it.
            self.device.activate()
            context = self.device.context(self.info, self.seed)
            for case in cases:
                set_up(self.device, case, context).first_call()

    @contextmanager
    def _child(
        self,
        cases: Sequence[Case],
        earlier: Mapping[str, Mapping[str, Scalar]],
        earlier_details: Mapping[str, str],
    ) -> Iterator[Child]:
        """The next process loads the driver while this one ends. It takes no memory until its turn."""
        child, held = self._waiting.pop() if self._waiting else self._fork(0)
        with held:
            with suppress(OSError, ChildDiedError, ChildTimeoutError):  # Its first answer shows that again.
                child.receive(self.timeout_s)
                child.pipe.send(([case.name for case in cases], earlier, earlier_details))
            yield child
            child.process.kill()
            self._waiting.append(self._fork(max(case.memory_bytes for case in cases)))

    def _fork(self, released_bytes: float) -> tuple[Child, ExitStack]:
        held = ExitStack()
        return held.enter_context(forked(partial(self._wait_and_serve, released_bytes))), held

    def _wait_and_serve(self, released_bytes: float, pipe: Connection) -> None:
        self.device.load_driver()
        pipe.send(None)
        names, earlier, earlier_details = pipe.recv()
        self.device.note_release(released_bytes)  # by the process before
        self._serve([self.known[name] for name in names], earlier, earlier_details, pipe)

    def close(self) -> None:
        while self._waiting:
            self._waiting.pop()[1].close()
