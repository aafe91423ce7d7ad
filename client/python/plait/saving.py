"""Writes what a job gives to a file, which appears whole or not at all."""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from . import dtypes, errors
from . import plait_pb2 as pb
from .arrays import Array
from .errors import invalid
from .files import METADATA_KEY, QUANTIZATION_KEY, QUANTIZATION_VERSION
from .quantized import Quantization


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the path's place once it is whole, with the permissions of the one that it replaces.

    A symbolic link stays one, and what it leads to is replaced.
    """
    target = Path(os.path.realpath(path))
    unfinished = target.with_name(f".plait-{secrets.token_hex(4)}.tmp")
    try:
        with unfinished.open("xb") as file:
            with contextlib.suppress(FileNotFoundError):
                os.fchmod(file.fileno(), target.stat().st_mode & 0o777)
            yield file
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(target)
    except OSError as error:
        raise errors.from_system(error, str(path)) from None
    finally:
        with contextlib.suppress(OSError):
            unfinished.unlink()


def check_writable(path: Path) -> None:
    """Comes before `replacing`, which would put a file in the place of a device or a pipe."""
    try:
        if os.path.lexists(path) and not path.is_file():
            raise invalid(f"{path}: it is not a file")
        tempfile.TemporaryFile(dir=os.path.dirname(os.path.realpath(path))).close()
    except OSError as error:
        raise errors.from_system(error, str(path)) from None


def _dtype_name(dtype: dtypes.DType) -> str:
    return dtypes.NAMES[dtype].upper()


def _split_up(
    names: Sequence[str], arrays: Sequence[Array], described: Sequence[pb.Tensor]
) -> tuple[dict[str, Array], dict[str, Any]]:
    """The file's tensors, and what its metadata says of those that are quantized."""
    tensors: list[tuple[str, Array]] = []
    listed = {}
    for name, array, tensor in zip(names, arrays, described, strict=True):
        quantization = Quantization.from_wire(tensor)
        if quantization is None:
            tensors.append((name, array))
            continue
        shape = tuple(tensor.shape)
        listed[name] = {
            **vars(quantization),
            "dtype": _dtype_name(dtypes.FROM_WIRE[tensor.dtype]),
            "shape": shape,
        }
        for part in quantization.parts(shape):
            elements = np.ascontiguousarray(array[:, part.span]).reshape(-1).view(part.dtype)
            tensors.append((f"{name}.{part.name}", elements.reshape(part.shape)))
    taken = [METADATA_KEY, *listed, *(name for name, _ in tensors)]
    if len(set(taken)) < len(taken):
        twice = next(name for name in taken if taken.count(name) > 1)
        raise invalid(f"save: the name {twice!r} is needed for something else in the file")
    return dict(tensors), listed


def write(path: Path, names: Sequence[str], arrays: Sequence[Array], described: Sequence[pb.Tensor]) -> None:
    """The array of a quantized tensor has its packed rows. An older file stays whole until the new one is."""
    tensors, listed = _split_up(names, arrays, described)
    header: dict[str, Any] = {name: {} for name in tensors}
    widest_first = sorted(tensors, key=lambda name: -tensors[name].itemsize)  # so that each is aligned
    offset = 0
    for name in widest_first:
        array = tensors[name]
        span = offset, offset + array.nbytes
        header[name] = {"dtype": _dtype_name(array.dtype), "shape": array.shape, "data_offsets": span}
        offset += array.nbytes
    if listed:
        header[METADATA_KEY] = {
            QUANTIZATION_KEY: json.dumps({"version": QUANTIZATION_VERSION, "tensors": listed})
        }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    with replacing(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in widest_first:
            file.write(tensors[name].reshape(-1).view(np.uint8).data)
