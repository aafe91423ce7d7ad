"""Protocol messages as plain Python data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from google.protobuf.message import Message


def as_dict(message: Message) -> dict[str, Any]:
    """Unlike protobuf's JSON form, it keeps defaults, and 64-bit integers stay integers."""
    return {field.name: _plain(getattr(message, field.name)) for field in message.DESCRIPTOR.fields}


def _plain(value: Any) -> Any:
    if isinstance(value, Message):
        return as_dict(value)
    if isinstance(value, Mapping):
        return dict(value)
    return value if isinstance(value, int | float | str | bytes) else [_plain(item) for item in value]
