"""Quantized weights on one thread: products beside the peers' own, and the conversions beside a copy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np

import plait

from .. import machine, subject
from ..peers import onnx_runtime, pytorch
from ..timing import Contender, Effort, calling
from ..workloads import Array, Product, QuantizedProduct, Shape, Workload, draw_coded, linear
from .case import Case, Comparison, Field

Peer = Callable[[QuantizedProduct], list[Contender]]


def _cluster(resources: ExitStack) -> plait.Cluster:
    resources.enter_context(machine.one_core())
    return resources.enter_context(subject.cluster())


def _product(m: int, scheme: str, precision: str | None, effort: Effort) -> QuantizedProduct:
    plain = linear(m).shrunk(effort.shrink)
    return QuantizedProduct(plain.m, plain.n, plain.k, transpose_b=True, scheme=scheme, precision=precision)


def _ours(on: plait.Cluster, work: QuantizedProduct) -> list[Contender]:
    """With the result left on the worker, and as a decoder would call it: from the client and back."""
    x, weights = work.operands()
    operands = on.put(x), on.keep(plait.quantize(weights, work.scheme))
    function = on.prepare(lambda argument: work.expression(argument, operands[1]))
    return [
        calling(subject.NAME, "keep", lambda: on.keep(work.expression(*operands), durable=False), on.run),
        calling(subject.NAME, "prepare", lambda: function(x)),
    ]


def _against_peer(
    name: str, scheme: str, precision: str | None, peer: Peer, target: float | None, rival: str
) -> Case:
    def line_up(effort: Effort, resources: ExitStack) -> Field:
        work = _product(1, scheme, precision, effort)
        # Some of the peers' forms round the activations in any case.
        return [(work, _ours(_cluster(resources), work)), (_product(1, scheme, "int8", effort), peer(work))]

    title = f"{scheme} linear, m = 1{', precision int8' if precision else ''}, beside {rival}"
    return Comparison(name, title, {"quantized": target}, line_up)


def _against_own_f32(scheme: str) -> Case:
    def line_up(effort: Effort, resources: ExitStack) -> Field:
        on, work = _cluster(resources), _product(512, scheme, None, effort)
        plain = Product(work.m, work.n, work.k, transpose_b=True)
        return [(work, _ours(on, work)), (plain, [subject.resident(on, plain, "plait in f32")])]

    return Comparison(f"linear-512-{scheme}", f"{scheme} linear, m = 512", {"quantized": 0.9}, line_up)


@dataclass(frozen=True)
class _Unchanged(Workload):
    """A matrix that a scheme holds exactly, so that converting or copying it gives it again."""

    rows: int
    columns: int
    scheme: str

    @property
    def shapes(self) -> tuple[Shape, ...]:
        return (self.result_shape,)

    @property
    def result_shape(self) -> Shape:
        return self.rows, self.columns

    def shrunk(self, factor: int) -> _Unchanged:
        return _Unchanged(self.rows // factor, self.columns // factor, self.scheme)

    def operands(self) -> list[Array]:
        return [draw_coded(self.rows, self.columns, self.scheme).values]

    def expression(self, *operands: Any) -> plait.Tensor:
        return plait.quantize(operands[0], self.scheme)

    def answer(self, rows: Array, *operands: Array) -> Array:
        return operands[0][rows].astype(np.float64)


def _against_copy(op: str, scheme: str) -> Case:
    """The copy reads and writes as many bytes in all as the conversion does."""

    def line_up(effort: Effort, resources: ExitStack) -> Field:
        on, work = _cluster(resources), _Unchanged(8192, 4096, scheme).shrunk(effort.shrink)
        coded = draw_coded(work.rows, work.columns, scheme)
        tensor = work.expression(on.put(coded.values))
        if op == "dequantize":
            tensor = plait.dequantize(on.keep(tensor))
        ours = calling(subject.NAME, "keep", lambda: on.keep(tensor, durable=False), on.run)
        moved = _Unchanged(
            round(work.rows * (1 + coded.size_in_bytes / coded.values.nbytes) / 2), work.columns, scheme
        )
        source, target = moved.operands()[0], moved.new_output()
        copy = calling("NumPy", "copyto", functools.partial(np.copyto, target, source), lambda _: target)
        return [(work, [ours]), (moved, [copy])]

    return Comparison(
        f"{op}-{scheme}", f"{op} {scheme} [8192, 4096], beside a copy", {"quantized": 0.5}, line_up
    )


CASES = [
    _against_peer("linear-1-int8", "int8", None, pytorch.int8_forms, 1.3, "int8 weights"),
    _against_peer("linear-1-int8-int8", "int8", "int8", pytorch.int8_forms, 2.5, "int8 weights"),
    _against_peer(
        "linear-1-int8-dynamic", "int8", "int8", pytorch.dynamic_int8_forms, None, "int8 activations"
    ),
    _against_peer(
        "linear-1-int4",
        "int4",
        None,
        functools.partial(onnx_runtime.int4_forms, accuracy_level=0),
        None,
        "accuracy level 0",
    ),
    _against_peer(
        "linear-1-int4-int8",
        "int4",
        "int8",
        functools.partial(onnx_runtime.int4_forms, accuracy_level=4),
        1.3,
        "accuracy level 4",
    ),
    *(_against_own_f32(scheme) for scheme in ("int8", "int4")),
    *(_against_copy(op, scheme) for op in ("quantize", "dequantize") for scheme in ("int8", "int4")),
]
