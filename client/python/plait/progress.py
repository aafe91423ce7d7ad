"""A progress line for long transfers, if standard error is a terminal."""

from __future__ import annotations

import contextlib
import sys
import time

_QUIET_SECONDS = 1.0
_REFRESH_SECONDS = 0.1


def _show(line: str) -> bool:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # it may be absent or closed
        if sys.stderr.isatty():
            sys.stderr.write(f"\r{line}\x1b[K")
            sys.stderr.flush()
            return True
    return False


class Progress:
    def __init__(self, verb: str, total: int) -> None:
        self._verb = verb
        self._total = total
        self._done = 0
        self._started = time.monotonic()
        self._next_time = self._started + _QUIET_SECONDS
        self._is_shown = False

    def advance(self, count: int) -> None:
        self._done += count
        now = time.monotonic()
        if now >= self._next_time:
            self._next_time = now + _REFRESH_SECONDS
            done, total = self._done / 2**20, self._total / 2**20
            rate = done / (now - self._started)
            line = f"{self._verb} {done:,.0f} of {total:,.0f} MiB ({done / total:.0%}, {rate:,.0f} MiB/s)"
            self._is_shown = _show(line)

    def clear(self) -> None:
        if self._is_shown:
            _show("")
            self._is_shown = False
