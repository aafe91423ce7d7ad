"""What lazy tensors are made of: values, and where each comes from."""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from . import dtypes, shapes
from .arrays import Payload
from .dtypes import DType
from .errors import invalid
from .quantized import Quantization
from .shapes import Shape

Attribute: TypeAlias = bool | int | float | str | tuple[int, ...]

_serials = itertools.count()


class Node:
    """One op. Serial numbers give program order, in which a node comes after its inputs."""

    __slots__ = ("attributes", "inputs", "op", "output_count", "serial")

    def __init__(
        self, op: str, inputs: Sequence[Value], attributes: dict[str, Attribute], output_count: int = 1
    ) -> None:
        self.op = op
        self.inputs = inputs
        self.attributes = attributes
        self.output_count = output_count
        self.serial = next(_serials)


class Argument:
    """Stands for an argument while a function is traced."""

    __slots__ = ("position",)

    def __init__(self, position: int) -> None:
        self.position = position


class Stored:
    """A resident tensor as its client last heard of it. An unnamed one is released when this object goes."""

    __slots__ = ("__weakref__", "dtype", "id", "key", "name", "owner", "quantization", "session", "shape")

    def __init__(self, owner: object, key: Hashable, name: str, identifier: int, session: int) -> None:
        self.owner = owner
        self.key = key
        self.name = name
        self.id = identifier
        self.session = session
        self.shape: tuple[int, ...] = ()
        self.dtype = dtypes.F32
        self.quantization: Quantization | None = None


class Value:
    """Output `index` of a node, or an input of a job. It never changes.

    A `weak` value is a scalar, which takes the dtype of the tensor that it meets.
    """

    __slots__ = ("dtype", "index", "shape", "source", "weak")

    def __init__(
        self,
        source: Node | Argument | Stored | Payload,
        shape: Shape,
        dtype: DType,
        index: int = 0,
        weak: bool = False,
    ) -> None:
        if len(shape) > shapes.MAX_RANK:
            raise invalid(f"shape {shapes.text(shape)} has more than {shapes.MAX_RANK} axes")
        self.source = source
        self.shape = shape
        self.dtype = dtype
        self.index = index
        self.weak = weak


def apply(op: str, inputs: Sequence[Value], shape: Shape, dtype: DType, /, **attributes: Any) -> Value:
    """The result of an op with one output. Attributes that are None are left out."""
    given = {name: value for name, value in attributes.items() if value is not None}
    return Value(Node(op, inputs, given), shape, dtype)


def type_text(dtype: DType, shape: Shape) -> str:
    return f"{dtypes.NAMES[dtype]}{shapes.text(shape)}"
