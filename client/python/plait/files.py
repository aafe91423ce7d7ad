"""Reads .npy, .npz and safetensors files. Headers are checked at once; elements are read as they are sent."""

from __future__ import annotations

import ast
import contextlib
import json
import lzma
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from . import dtypes, errors, shapes, views
from .arrays import CHUNK_BYTES, Bytes
from .dtypes import DType
from .errors import Error, invalid
from .graph import Value, type_text
from .quantized import Quantization

METADATA_KEY = "__metadata__"
QUANTIZATION_KEY = "plait.quantization"
QUANTIZATION_VERSION = 1

_NPY_MAGIC = b"\x93NUMPY"
_NPY_HEADER_LIMIT = 1 << 16
_JSON_LIMIT = 100 << 20
_ACCEPTED = "plait reads .npy, .npz, .safetensors and a safetensors index"
_PICKLE = f"it is a pickle, which can run code when it is read; {_ACCEPTED}"


@contextlib.contextmanager
def _blame(label: str) -> Iterator[None]:
    """Makes each failure to read name its file."""
    try:
        yield
    except Error as error:
        raise Error(error.code, f"{label}: {error}") from None
    except OSError as error:
        raise errors.from_system(error, label) from None
    except (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError) as error:
        raise invalid(f"{label}: it is truncated or damaged: {error}") from None


@dataclass
class _Span:
    """A tensor's elements within a file, or within a member of an archive."""

    label: str
    open: Callable[[], IO[bytes]]
    offset: int
    nbytes: int
    dtype: DType

    def chunks(self) -> Iterator[Bytes]:
        with _blame(self.label), self.open() as file:
            # Seeking in an archive would turn off its checksum.
            if isinstance(file, zipfile.ZipExtFile):
                file.read(self.offset)
            else:
                file.seek(self.offset)
            for done in range(0, self.nbytes, CHUNK_BYTES):
                data = _read_exactly(file, min(CHUNK_BYTES, self.nbytes - done))
                yield data if self.dtype.isnative else np.frombuffer(data, self.dtype).byteswap().tobytes()


@dataclass
class PackedRows:
    """A quantized tensor, whose rows are put together from the parts that its file holds apart."""

    quantization: Quantization
    shape: tuple[int, ...]
    spans: list[_Span]

    @property
    def nbytes(self) -> int:
        return math.prod(self.quantization.packed_shape(self.shape))

    def chunks(self) -> Iterator[Bytes]:
        rows, row_bytes = self.quantization.packed_shape(self.shape)
        step = max(CHUNK_BYTES // max(row_bytes, 1), 1)
        with _blame(self.spans[0].label), self.spans[0].open() as file:
            for first in range(0, rows if row_bytes else 0, step):
                packed = np.zeros((min(step, rows - first), row_bytes), np.uint8)
                for part, span in zip(self.quantization.parts(self.shape), self.spans, strict=True):
                    place = packed[:, part.span]
                    file.seek(span.offset + first * place.shape[1])
                    place[...] = np.frombuffer(_read_exactly(file, place.size), np.uint8).reshape(place.shape)
                for start in range(0, packed.size, CHUNK_BYTES):
                    yield packed.reshape(-1)[start : start + CHUNK_BYTES].data


def _read_exactly(file: IO[bytes], count: int) -> bytes:
    data = file.read(count)
    if len(data) < count:
        raise invalid("it is truncated")
    return data


def _are_sizes(given: Any) -> bool:
    return isinstance(given, tuple | list) and all(
        type(n) is int and 0 <= n <= shapes.INT64_MAX for n in given
    )


def _npy_dtype(description: Any) -> DType:
    # NumPy saves ml_dtypes' bfloat16 as two opaque bytes.
    if description in ("<V2", "|V2", "bfloat16"):
        return dtypes.BF16
    if not isinstance(description, str):
        raise Error("unsupported", "it holds a structured array, not numbers")
    try:
        dtype = np.dtype(description)
    except (TypeError, SyntaxError):
        raise invalid(f"its header gives an unknown dtype {description!r}") from None
    if dtype.hasobject:
        raise Error("unsupported", f"it holds Python objects, so {_PICKLE}")
    return dtype


def _read_npy(label: str, opener: Callable[[], IO[bytes]], size: int) -> Value:
    with opener() as file:
        start = _read_exactly(file, 8)
        if not start.startswith(_NPY_MAGIC):
            raise invalid("it is not in the .npy format")
        if start[6] not in (1, 2, 3):
            raise Error("unsupported", f"it has version {start[6]} of the .npy format; plait reads 1 to 3")
        width = 2 if start[6] == 1 else 4
        length = int.from_bytes(_read_exactly(file, width), "little")
        if length > _NPY_HEADER_LIMIT:
            raise invalid(f"its header claims {length} bytes")
        text = _read_exactly(file, length).decode("latin-1")
    try:
        header = ast.literal_eval(text.strip())
        description, is_fortran, shape = header["descr"], header["fortran_order"], header["shape"]
    except (SyntaxError, ValueError, TypeError, KeyError, MemoryError):
        raise invalid("its header is malformed") from None
    if not _are_sizes(shape) or not isinstance(is_fortran, bool):
        raise invalid("its header gives a malformed shape or order")
    dtype = _npy_dtype(description)
    shape = tuple(shape)
    span = _Span(label, opener, 8 + width + length, math.prod(shape) * dtype.itemsize, dtype)
    value = Value(span, shape[::-1] if is_fortran else shape, dtypes.native(dtype))
    if span.offset + span.nbytes > size:
        needed = f"{type_text(value.dtype, shape)} takes {span.nbytes} bytes"
        raise invalid(f"it is truncated: {needed}, and it has {size - span.offset}")
    return views.reverse_axes(value) if is_fortran else value


def _holds_npy(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bool:
    if member.filename.endswith(".npy"):
        return True
    # A member that is encrypted, or packed by an unknown method, is skipped like any other stranger.
    with contextlib.suppress(RuntimeError), archive.open(member) as file:
        return file.read(len(_NPY_MAGIC)) == _NPY_MAGIC
    return False


def _read_npz(path: Path, resources: contextlib.ExitStack) -> dict[str, Value]:
    archive = resources.enter_context(zipfile.ZipFile(path))
    names = [member.filename for member in archive.infolist() if not member.is_dir()]
    members = [member for member in archive.infolist() if _holds_npy(archive, member)]
    if any(name.endswith("data.pkl" if members else ".pkl") for name in names):
        raise Error("unsupported", _PICKLE)
    if names and not members:
        raise Error("unsupported", f"it is a zip archive without .npy files; {_ACCEPTED}")
    values = {}
    for member in members:

        def opener(member: zipfile.ZipInfo = member) -> IO[bytes]:
            return archive.open(member)

        with _blame(member.filename):
            value = _read_npy(f"{path}: {member.filename}", opener, member.file_size)
        values[member.filename.removesuffix(".npy")] = value
    return values


def _parse_json(text: bytes, what: str) -> dict[str, Any]:
    def refuse_twins(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(dict(pairs)) < len(pairs):
            raise invalid(f"{what} names something twice")
        return dict(pairs)

    try:
        parsed = json.loads(text, object_pairs_hook=refuse_twins)
    except (ValueError, RecursionError) as error:
        raise invalid(f"{what} is not valid JSON: {error}") from None
    if not isinstance(parsed, dict):
        raise invalid(f"{what} is not a JSON object")
    return parsed


def _safetensors_entry(path: Path, entry: Any, start: int, size: int) -> Value:
    fields = entry if isinstance(entry, dict) else {}
    name, shape, offsets = fields.get("dtype"), fields.get("shape", ""), fields.get("data_offsets", "")
    if not isinstance(name, str) or not _are_sizes(shape) or not _are_sizes(offsets) or len(offsets) != 2:
        raise invalid("its entry needs a dtype, a shape and two data_offsets")
    if name.lower() not in dtypes.BY_NAME:
        raise Error("unsupported", f"plait has no dtype {name}")
    dtype = dtypes.BY_NAME[name.lower()]
    nbytes = math.prod(shape) * dtype.itemsize
    if nbytes != offsets[1] - offsets[0]:
        raise invalid(
            f"{type_text(dtype, shape)} takes {nbytes} bytes, and its span has {offsets[1] - offsets[0]}"
        )
    if start + offsets[1] > size:
        raise invalid(
            f"the file is truncated: it has {size} bytes, and the tensor ends at {start + offsets[1]}"
        )
    return Value(
        _Span(str(path), lambda: path.open("rb"), start + offsets[0], nbytes, dtype), tuple(shape), dtype
    )


def _join_parts(values: dict[str, Value], name: str, entry: Any) -> Value:
    """Takes the parts out of `values`."""
    fields = entry if isinstance(entry, dict) else {}
    dtype, shape = dtypes.BY_NAME.get(str(fields.get("dtype")).lower()), fields.get("shape", "")
    if dtype is None or not dtypes.is_float(dtype) or not _are_sizes(shape):
        raise invalid("it lacks a valid dtype or shape")
    quantization = Quantization.parse(fields, len(shape))
    spans = []
    for part in quantization.parts(tuple(shape)):
        found = values.pop(f"{name}.{part.name}", None)
        if (
            not found
            or not isinstance(found.source, _Span)
            or (found.dtype, found.shape) != (part.dtype, part.shape)
        ):
            raise invalid(f"it needs a tensor '{name}.{part.name}' of {type_text(part.dtype, part.shape)}")
        spans.append(found.source)
    return Value(PackedRows(quantization, tuple(shape), spans), tuple(shape), dtype)


def _join_quantized(values: dict[str, Value], text: Any) -> None:
    what = f"its metadata {QUANTIZATION_KEY!r}"
    listed = _parse_json(str(text).encode(errors="replace"), what)
    version, tensors = listed.get("version"), listed.get("tensors")
    if type(version) is int and version != QUANTIZATION_VERSION:
        found = f"its quantized tensors are in version {version} of their layout"
        raise Error("unsupported", f"{found}; this plait reads {QUANTIZATION_VERSION}")
    if type(version) is not int or not isinstance(tensors, dict):
        raise invalid(f"{what} is malformed")
    for name, entry in tensors.items():
        with _blame(f"quantized tensor {name!r}"):
            joined = _join_parts(values, name, entry)
        if values.setdefault(name, joined) is not joined:
            raise invalid(f"it has two tensors named {name!r}")


def _read_safetensors(path: Path) -> dict[str, Value]:
    size = path.stat().st_size
    with path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > min(size - 8, _JSON_LIMIT):
            raise invalid(f"it is truncated or damaged: its header claims {length} of its {size} bytes")
        header = _parse_json(file.read(length), "its header")
    metadata = header.pop(METADATA_KEY, None)
    values = {}
    for name, entry in header.items():
        with _blame(f"tensor {name!r}"):
            values[name] = _safetensors_entry(path, entry, 8 + length, size)
    if isinstance(metadata, dict) and QUANTIZATION_KEY in metadata:
        _join_quantized(values, metadata[QUANTIZATION_KEY])
    return values


def _read_index(path: Path) -> dict[str, Value]:
    with path.open("rb") as file:
        files = _parse_json(file.read(_JSON_LIMIT), "it").get("weight_map")
    if not isinstance(files, dict) or not all(isinstance(shard, str) for shard in files.values()):
        raise invalid(f"it has no weight_map from tensors to files; {_ACCEPTED}")
    shards = {}
    for shard in dict.fromkeys(files.values()):
        if Path(shard).is_absolute() or ".." in Path(shard).parts:
            raise invalid(f"its shard {shard!r} lies outside its folder")
        with _blame(shard):
            if _identify(path.parent / shard) != "safetensors":
                raise invalid("it is not a safetensors file")
            shards[shard] = _read_safetensors(path.parent / shard)
    for name, shard in files.items():
        if name not in shards[shard]:
            raise invalid(f"it places tensor {name!r} in {shard}, which does not have it")
    return {name: shards[shard][name] for name, shard in files.items()}


def _identify(path: Path) -> str:
    """By content, since names lie."""
    with path.open("rb") as file:
        start = file.read(64)
    if start.startswith(_NPY_MAGIC):
        return "npy"
    if start.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return "npz"
    if start[4:9] == b"\0\0\0\0{":
        return "safetensors"
    if start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith(b"{"):
        return "index"
    if start.startswith(b"version https://git-lfs"):
        raise invalid("it is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if start[:1] == b"\x80" and start[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05"):
        raise Error("unsupported", _PICKLE)
    if not start:
        raise invalid("it is empty")
    if start[8:9] == b"{":
        return "safetensors"
    raise Error("unsupported", f"its format is unknown; {_ACCEPTED}")


def read(given: str | os.PathLike[str], resources: contextlib.ExitStack) -> Value | dict[str, Value]:
    """The values can be sent until `resources` is closed."""
    if not isinstance(given, str | os.PathLike):
        raise invalid(f"load takes a path, not {given!r:.60}")
    path = Path(given)
    with _blame(str(path)):
        kind = _identify(path)
        if kind == "npy":
            return _read_npy(str(path), lambda: path.open("rb"), path.stat().st_size)
        if kind == "npz":
            return _read_npz(path, resources)
        return _read_index(path) if kind == "index" else _read_safetensors(path)
