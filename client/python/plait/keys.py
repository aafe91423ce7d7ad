"""Key files, as `plait keygen` makes them."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, field
from typing import Any

import zmq

from . import errors
from .errors import Error

_Z85 = rb"([0-9a-zA-Z.\-:+=^!/*?&<>()\[\]{}@%$#]{40})"
_FILE = re.compile(rb"plait key 1\s+public %s\s+secret %s(?:\s+coordinator %s)?\s*" % (_Z85, _Z85, _Z85))
_LARGEST_FILE = 512


@dataclass(frozen=True)
class Key:
    public: bytes
    secret: bytes = field(repr=False)
    coordinator: bytes

    def apply(self, socket: zmq.Socket[bytes]) -> None:
        socket.curve_publickey = self.public
        socket.curve_secretkey = self.secret
        socket.curve_serverkey = self.coordinator


def read(path: Any) -> Key:
    if not isinstance(path, str | os.PathLike):
        raise errors.invalid(
            f"key must be the path of a file from `plait keygen`, not a {type(path).__name__}"
        )
    try:
        with open(path, "rb") as file:
            found = _FILE.fullmatch(file.read(_LARGEST_FILE))
    except OSError as error:
        raise errors.from_system(error, f"cannot read the key {path}") from None
    if not found:
        raise errors.invalid(f"{path}: it is not a key file that this version of `plait keygen` made")
    if not found[3]:
        raise errors.invalid(
            f"{path} is a coordinator's own key; make one to connect with by `plait keygen FILE --for {path}`"
        )
    return Key(found[1], found[2], found[3])


def refusal(address: str, key: Key | None, is_unlisted: bool) -> Error:
    if is_unlisted:
        cause = "this key, which is not on its allow-list"
    elif key:
        cause = "this key: it was made for another coordinator, or this one has no keys"
    else:
        cause = "a connection without a key; give one with key= or PLAIT_KEY"
    return Error("denied", f"the coordinator at {address} refuses {cause}")
