"""Lazy tensors and their operators."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from . import arrays, dtypes, shapes, trace, views
from .dtypes import DType
from .errors import Error, invalid
from .graph import Argument, Node, Stored, Value, apply, type_text
from .quantized import Quantization
from .shapes import Shape

# Below this, gathering an array's elements costs less than a view node does.
_VIEW_BYTES = 1 << 16


class NoValuesError(Error, TypeError):
    """Also a TypeError, which is how Python and NumPy expect a conversion to be refused."""


class Tensor:
    """A tensor that a cluster can compute. It knows its shape and dtype; `Cluster.run` gives its values."""

    __slots__ = ("__weakref__", "_value")

    # Makes `array @ tensor` and the like come here.
    __array_ufunc__ = None

    def __init__(self, value: Value) -> None:
        self._value = value

    def _current(self) -> Value:
        return self._value

    def _reveal(self, shape: Shape) -> Shape:
        if tracing := trace.active.get():
            tracing.note_read(shape)
        return tuple(None if size is None else int(size) for size in shape)

    @property
    def shape(self) -> tuple[Any, ...]:
        """Integers; inside a prepared function, None for an axis that it grows or shrinks."""
        return self._reveal(self._current().shape)

    @property
    def dtype(self) -> DType:
        return self._current().dtype

    @property
    def ndim(self) -> int:
        return len(self._current().shape)

    @property
    def size(self) -> int | None:
        return shapes.derive(math.prod, self.shape)

    @property
    def T(self) -> Tensor:  # noqa: N802
        return Tensor(views.reverse_axes(self._current()))

    @property
    def mT(self) -> Tensor:  # noqa: N802
        if self.ndim < 2:
            raise invalid(f"mT needs at least 2 axes, and {self!r} has {self.ndim}")
        return self.swapaxes(-1, -2)

    def transpose(self, *axes: Any) -> Tensor:
        if not axes or axes[0] is None:
            return self.T
        return Tensor(views.transpose(self._current(), axes[0] if len(axes) == 1 else axes))

    def swapaxes(self, first: int, second: int) -> Tensor:
        x = self._current()
        first, second = (shapes.axis_of("swapaxes", axis, x.shape) for axis in (first, second))
        axes = list(range(len(x.shape)))
        axes[first], axes[second] = second, first
        return Tensor(views.transpose(x, axes))

    def reshape(self, *shape: Any) -> Tensor:
        return Tensor(views.reshape(self._current(), shape[0] if len(shape) == 1 else shape))

    def astype(self, dtype: Any) -> Tensor:
        return Tensor(convert(self._current(), dtypes.parse(dtype)))

    def __getitem__(self, key: Any) -> Tensor:
        return Tensor(views.index(self._current(), key))

    def __len__(self) -> int:
        (length,) = self._reveal(self._current().shape[:1]) or (None,)
        if length is None:
            raise NoValuesError("invalid", f"{self!r} has no fixed length")
        return length

    def __iter__(self) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __add__(self, other: Any) -> Tensor:
        return arithmetic("add", self, other)

    def __radd__(self, other: Any) -> Tensor:
        return arithmetic("add", other, self)

    def __sub__(self, other: Any) -> Tensor:
        return arithmetic("sub", self, other)

    def __rsub__(self, other: Any) -> Tensor:
        return arithmetic("sub", other, self)

    def __mul__(self, other: Any) -> Tensor:
        return arithmetic("mul", self, other)

    def __rmul__(self, other: Any) -> Tensor:
        return arithmetic("mul", other, self)

    def __truediv__(self, other: Any) -> Tensor:
        return arithmetic("div", self, other)

    def __rtruediv__(self, other: Any) -> Tensor:
        return arithmetic("div", other, self)

    def __neg__(self) -> Tensor:
        return arithmetic("mul", self, -1)

    def __matmul__(self, other: Any) -> Tensor:
        return Tensor(product(self._current(), operand(other)))

    def __rmatmul__(self, other: Any) -> Tensor:
        return Tensor(product(operand(other), self._current()))

    def _refuse_values(self, *_: Any, **__: Any) -> NoReturn:
        raise NoValuesError(
            "invalid", f"{self!r} is lazy and has no values here; cluster.run(tensor) computes them"
        )

    __array__ = __bool__ = __int__ = __float__ = _refuse_values

    def __repr__(self) -> str:
        value = self._current()
        kind = "an argument, " if isinstance(value.source, Argument) else ""
        return f"plait.Tensor({kind}{type_text(value.dtype, value.shape)})"


class Resident(Tensor):
    """A handle on a tensor that stays in the cluster. Its shape follows `append` and `remove`."""

    __slots__ = ("_stored",)

    def __init__(self, stored: Stored) -> None:
        self._stored = stored

    def _current(self) -> Value:
        if tracing := trace.active.get():
            return tracing.current_version(self._stored)
        return Value(self._stored, self._stored.shape, self._stored.dtype)

    @property
    def name(self) -> str | None:
        return self._stored.name or None

    @property
    def quantization(self) -> Quantization | None:
        """Its `scheme`, `block` (0 for a whole row) and `axis`, if it is quantized."""
        return self._stored.quantization

    def __repr__(self) -> str:
        label = repr(self.name) if self.name else "resident"
        coding = f" as {given.scheme}/{given.block or 'row'}" if (given := self.quantization) else ""
        return f"plait.Tensor({label}, {type_text(self._stored.dtype, self._current().shape)}{coding})"


def value_of(given: Any) -> Value:
    """A tensor's value; or an array's, whose elements will be sent in row-major order."""
    if isinstance(given, Tensor):
        return given._current()
    array = arrays.from_user(given)
    return Value(array, array.shape, dtypes.native(array.dtype))


def operand(given: Any) -> Value:
    """Like `value_of`, but a large transposed or broadcast array is sent as it lies, and viewed there."""
    value = value_of(given)
    array = value.source
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous or array.nbytes < _VIEW_BYTES:
        return value
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    order = sorted(range(array.ndim), key=lambda axis: -abs(distinct.strides[axis]))
    sent = distinct.transpose(order)
    value = views.transpose(Value(sent, sent.shape, value.dtype), np.argsort(order))
    return value if distinct.shape == array.shape else views.broadcast_to(value, array.shape)


def convert(x: Value, dtype: DType) -> Value:
    if x.dtype == dtype and not x.weak:
        return x
    return apply("astype", (x,), x.shape, dtype, dtype=dtypes.NAMES[dtype])


def is_weak(given: Any) -> bool:
    return given._current().weak if isinstance(given, Tensor) else arrays.is_scalar(given)


def beside(given: Any, dtype: DType) -> Value:
    """An operand that meets a tensor of that dtype."""
    if not is_weak(given):
        return operand(given)
    if not isinstance(given, Tensor):
        is_wide = isinstance(given, int) and not isinstance(given, bool)
        wanted = dtypes.for_scalar(dtypes.I64 if is_wide else value_of(given).dtype, dtype)
        return Value(arrays.from_scalar(given, wanted), (), wanted)
    value = given._current()
    wanted = dtypes.for_scalar(value.dtype, dtype)
    return Value(value.source, (), wanted) if isinstance(value.source, Argument) else convert(value, wanted)


def arithmetic(op: str, a: Any, b: Any) -> Tensor:
    a_is_weak, b_is_weak = is_weak(a), is_weak(b)
    leader = operand(b if a_is_weak and not b_is_weak else a)
    met = dtypes.float_result(leader.dtype) if op == "div" else leader.dtype
    left, right = (beside(a, met), leader) if a_is_weak and not b_is_weak else (leader, beside(b, met))
    shape = shapes.broadcast(left.shape, right.shape)
    if shape is None:
        raise invalid(f"{op}: {shapes.text(left.shape)} and {shapes.text(right.shape)} do not broadcast")
    dtype = (dtypes.float_result if op == "div" else dtypes.promote)(left.dtype, right.dtype)
    return Tensor(Value(Node(op, (left, right), {}), shape, dtype, weak=a_is_weak and b_is_weak))


def product(a: Value, b: Value) -> Value:
    shape = shapes.matmul(a.shape, b.shape)
    return Value(Node("matmul", (a, b), {}), shape, dtypes.float_result(a.dtype, b.dtype))
