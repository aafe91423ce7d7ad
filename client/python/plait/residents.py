"""What one client knows of resident tensors."""

from __future__ import annotations

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Hashable

from . import dtypes
from . import plait_pb2 as pb
from .connection import Connection
from .graph import Stored
from .quantized import Quantization

_REMEMBERED_CHANGES = 4096


def release_with(holder: object, connection: Connection, session: int, release: pb.Release) -> None:
    """Releases things of that session when `holder` is collected."""
    weakref.finalize(holder, connection.notify, pb.Request(release=release), session).atexit = False


class Registry:
    """All handles on one tensor share a record. Records hold the registry, and so keep the cluster open."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.changes = 0  # counts the updates of records
        self._changed: deque[Hashable] = deque(maxlen=_REMEMBERED_CHANGES)  # their keys, newest first
        self._lock = threading.Lock()
        self._records: weakref.WeakValueDictionary[Hashable, Stored] = weakref.WeakValueDictionary()

    def find(self, key: Hashable) -> Stored | None:
        return self._records.get(key)

    def changed_since(self, changes: int) -> set[Hashable] | None:
        """The keys of the records that were updated after that count. None if they are too many."""
        with self._lock:
            count = self.changes - changes
            return set(itertools.islice(self._changed, count)) if count <= len(self._changed) else None

    def note(self, tensor: pb.Tensor) -> Stored:
        """Takes in what the coordinator says of a resident."""
        session = self.connection.session
        key = tensor.name or (session, tensor.id)
        with self._lock:
            stored = self._records.get(key)
            if stored is None:
                stored = self._records[key] = Stored(self, key, tensor.name, tensor.id, session)
                if not tensor.name:
                    release_with(stored, self.connection, session, pb.Release(residents=[tensor.id]))
            stored.shape = tuple(tensor.shape)
            stored.dtype = dtypes.FROM_WIRE[tensor.dtype]
            stored.quantization = Quantization.from_wire(tensor)
            self._changed.appendleft(key)
            self.changes += 1
        return stored
