"""What is noted while a prepared function runs on stand-ins for its arguments."""

from __future__ import annotations

from collections.abc import Hashable
from contextvars import ContextVar

from .graph import Stored, Value
from .shapes import Origin, Shape, TracedSize


class Trace:
    def __init__(self, changing: set[Origin]) -> None:
        self.changing = changing  # the axes that the function appends to or removes from
        self.read: set[Origin] = set()  # the axes whose lengths it has seen, and so may have built on
        self.versions: dict[Hashable, Value] = {}  # the latest of each resident that it has changed
        self.residents: set[Stored] = set()

    def current_version(self, stored: Stored) -> Value:
        self.residents.add(stored)
        if stored.key in self.versions:
            return self.versions[stored.key]
        shape = tuple(
            None if (stored.key, axis) in self.changing else TracedSize(size, [(stored.key, axis)])
            for axis, size in enumerate(stored.shape)
        )
        return Value(stored, shape, stored.dtype)

    def note_read(self, shape: Shape) -> None:
        for size in shape:
            if isinstance(size, TracedSize):
                self.read |= size.origins

    def seen_shape(self, stored: Stored) -> list[int]:
        """With -1 for each length that the function did not read."""
        return [size if (stored.key, axis) in self.read else -1 for axis, size in enumerate(stored.shape)]


active: ContextVar[Trace | None] = ContextVar("plait_trace", default=None)
