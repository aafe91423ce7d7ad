"""Products: large ones in each dtype, awkward ones, and the skinny ones of decoding."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor
from torch import bfloat16 as bf16
from torch import float16 as f16
from torch import float32 as f32
from torch import float64 as f64

from .device import Device, Kind, Precision
from .harness import NAMES, Call, Case, normal

MEMORY_BOUND_ROWS = 64


def product(
    dtype: torch.dtype,
    m: int,
    k: int,
    n: int,
    *,
    batch: tuple[int, ...] = (),
    transposed: bool = False,
    bias: bool = False,
    b_dtype: torch.dtype | None = None,
    precision: Precision = Precision.FULL,
) -> Case:
    def inputs() -> list[Tensor]:
        b = (
            normal(b_dtype or dtype, *batch, n, k).mT
            if transposed
            else normal(b_dtype or dtype, *batch, k, n)
        )
        return [normal(dtype, *batch, m, k), b, *([normal(dtype, n)] if bias else [])]

    def peer(a: Tensor, b: Tensor, added: Tensor | None = None) -> Tensor:
        torch.backends.cuda.matmul.allow_tf32 = precision == Precision.TF32
        b = b.to(a.dtype)  # PyTorch has no product of mixed dtypes
        return a @ b if added is None else torch.addmm(added, a, b)

    def prepare(device: Device, out: Tensor, a: Tensor, b: Tensor, added: Tensor | None = None) -> Call:
        operands = [out, a, b, None if added is None else added.expand_as(out)]
        return device.prepare(Kind.MATMUL, operands, 1.0, precision)

    b_shape = f"{[*batch, n, k]}.T" if transposed else f"{[*batch, k, n]}"
    name = f"{NAMES[dtype]} {[*batch, m, k]} @ {NAMES[b_dtype] + ' ' if b_dtype else ''}{b_shape}"
    case = Case(f"matmul {name}{' + bias' if bias else ''}", inputs, peer, prepare)
    if min(m, n) > MEMORY_BOUND_ROWS:
        case = replace(case, operations=2 * m * k * n * torch.Size(batch).numel())
    if precision == Precision.TF32:
        case = replace(case, name=f"{case.name}, tf32", tolerance=1e-3)
    return case


def cases() -> Iterator[Case]:
    for dtype in (bf16, f16):
        yield product(dtype, 8192, 8192, 8192)
    yield product(f32, 4096, 4096, 4096)
    yield product(f32, 4096, 4096, 4096, precision=Precision.TF32)
    yield product(f64, 4096, 4096, 4096)
    yield product(bf16, 1024, 1024, 1024)
    yield product(bf16, 4096, 4096, 11008, transposed=True, bias=True)
    yield product(bf16, 512, 4096, 4096, transposed=True)
    yield product(bf16, 256, 256, 256, batch=(256,))
    yield product(f32, 32, 32, 32, batch=(4096,))
    yield product(bf16, 4097, 4097, 4097)
    yield product(bf16, 2048, 768, 50257, transposed=True)
    yield product(f32, 2048, 4096, 4096, transposed=True, b_dtype=bf16)

    for transposed in (True, False):
        for m in (1, 4, 16):
            yield product(bf16, m, 4096, 11008, transposed=transposed)
        yield product(bf16, 1, 4096, 4096, transposed=transposed)
        yield product(f32, 1, 4096, 11008, transposed=transposed)
        yield product(f32, 8, 4096, 11008, transposed=transposed)
        yield product(f32, 1, 4096, 11008, transposed=transposed, b_dtype=bf16)
    yield product(bf16, 1, 14336, 4096, transposed=True)
    yield product(f16, 1, 4096, 128256, transposed=True)
    yield product(f64, 1, 4096, 4096, transposed=True)
    yield product(f32, 16, 4096, 11008, transposed=True, b_dtype=bf16)
