"""The one progress display: a line that is redrawn on a terminal, and elsewhere a plain line now and then."""

import os
import select
import termios
import threading
import time
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from gpubench.base.numbers import counted
from gpubench.base.output import diverted, is_live, printable
from gpubench.workflow.invocation import Invocation, counters_marker
from gpubench.workflow.logs import latest_analysis
from gpubench.workflow.progress import elapsed, read_course

# Seldom, since on a CPU the display shares the cores that are measured.
_REDRAW_S = 1.0
# The longest silence where lines cannot be redrawn. A cluster's queue may take hours.
_PLAIN_S = 10.0
_QUEUED_S = 60.0
_ERASE = b"\r\x1b[K"
_BAR = 16
# The terminal echoes ^C after the line, which could not be erased if that folded it.
_MARGIN = 3


class Display:
    def __init__(self) -> None:
        self.invocation: Invocation | None = None  # once it is settled
        self._step, self._since = "", time.monotonic()
        self._said = self._since
        self._stop = threading.Event()

    def _now(self) -> tuple[str, list[str], float | None]:
        """The step, what else is known of it, and the share of the plan that is done."""
        if not (invocation := self.invocation):
            return "Starting", [], None
        schedule = invocation.schedule()
        jobs = schedule.jobs()
        due = [(target, name) for target, name in jobs if not target.marker(name).exists()]
        share = 1 - len(due) / max(len(jobs), 1)
        if due and due[0][0].allocation:
            return "Waiting for Slurm", [f"{len(jobs) - len(due)} of {len(jobs)} benchmarks measured"], share
        passes = invocation.settings.pass_count()
        for target in invocation.targets:
            if (course := read_course(target)) and course.benchmark and not target.allocation:
                details = [f"pass {course.pass_index + 1} of {passes}", schedule.time_left() or ""]
                share += course.pass_index / passes / len(jobs)
                return schedule.place(target, course.benchmark), details, share
        if due and not read_course(due[0][0]):
            return "Looking at the device", [], None
        if due:
            return schedule.place(*due[0]), ["setting up", schedule.time_left() or ""], share
        if invocation.profile and not all(counters_marker(target).exists() for target in invocation.targets):
            return "Collecting counters", [], None
        runs = counted(len(invocation.runs), "run")
        return f"Analysing {runs}", [latest_analysis(invocation.home) or ""], None

    def line(self, width: int = 0) -> str:
        """With a `width`, it gets a bar if there is room, and is cut to fit."""
        step, details, share = self._now()
        if step != self._step:
            self._step, self._since = step, time.monotonic()
        details.insert(min(1, len(details)), elapsed(time.monotonic() - self._since))
        text = printable(f"{step}: {', '.join(filter(None, details))}")
        room = width - _MARGIN
        if share is not None and len(text) + _BAR + 3 <= room:
            text = f"{text:{min(room, 76) - _BAR - 3}} [{'#' * round(share * _BAR):-<{_BAR}}]"
        return text[: max(room, 0)] if width else text

    def _print_plainly(self, output: int) -> None:
        """Each measuring job says when it starts, so only a step that lasts needs a line."""
        while not self._stop.wait(_REDRAW_S):
            line, now = self.line(), time.monotonic()
            queued = self.invocation and self.invocation.settings.targets
            ending = self.invocation and latest_analysis(self.invocation.home) == "report"
            if not ending and now - max(self._said, self._since) >= (_QUEUED_S if queued else _PLAIN_S):
                self._said = now
                with suppress(OSError):
                    os.write(output, f"{line}\n".encode())

    def _redraw(self, source: int, screen: int) -> None:
        """Pass on all that is written to `source`, and keep the line below it."""
        line_is_free = True
        while (ready := select.select([source], [], [], 0 if self._stop.is_set() else _REDRAW_S)[0]) or (
            not self._stop.is_set()
        ):
            try:
                data = os.read(source, 2**16) if ready else b""
            except OSError:  # Nothing can write to it any more.
                break
            if ready and not data:
                break
            text = _ERASE * line_is_free + data
            line_is_free = data.endswith(b"\n") if data else line_is_free
            with suppress(OSError, termios.error):  # A job must not wait for a terminal that has gone.
                termios.tcsetwinsize(source, size := termios.tcgetwinsize(screen))
                if line_is_free and not self._stop.is_set():
                    text += self.line(size[1] or 80).encode()
                while text:
                    text = text[os.write(screen, text) :]
        with suppress(OSError):
            os.write(screen, _ERASE * line_is_free)

    @contextmanager
    def shown(self, output: int = 1) -> Iterator["Display"]:
        """On a terminal, this process and its children write to one of its size, which the display reads."""
        with ExitStack() as stack:
            if not is_live(output):
                thread = threading.Thread(target=self._print_plainly, args=[output], daemon=True)
                thread.start()
                stack.callback(thread.join)
            else:
                (source, sink), screen = os.openpty(), os.dup(output)
                stack.callback(os.close, source)
                stack.callback(os.close, screen)
                tty.setraw(sink)
                termios.tcsetwinsize(sink, termios.tcgetwinsize(screen))
                thread = threading.Thread(target=self._redraw, args=[source, screen], daemon=True)
                thread.start()
                stack.callback(thread.join)
                stack.enter_context(diverted([n for n in (1, 2) if os.path.sameopenfile(n, screen)], sink))
            stack.callback(self._stop.set)
            yield self
