"""PyTorch in eager mode, on one thread."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from ..packages import load
from ..timing import Contender, calling
from ..workloads import DTYPES, EPSILON, Array, Attention, Product, QuantizedProduct, Rowwise, Workload

NAME = "PyTorch"
Forms = dict[str, Callable[[], Any]]


@functools.cache
def library() -> Any:
    torch = load("torch")
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    return torch


def _tensor(array: Array) -> Any:
    """A copy in PyTorch's own memory, which is aligned as it likes."""
    torch = library()
    if array.dtype == DTYPES["bf16"]:
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16).clone()
    return torch.from_numpy(array).clone()


def _has_onednn(dtype: str) -> bool:
    torch = library()
    if dtype == "f64" or not torch.backends.mkldnn.is_available():
        return False
    if dtype == "bf16":
        return bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
    return dtype == "f32" or bool(torch.ops.mkldnn._is_mkldnn_fp16_supported())


def _product(work: Product) -> Forms:
    torch = library()
    a, b = map(_tensor, work.factors(*work.operands()))
    out = _tensor(work.new_output())
    found: Forms = {"matmul, out=": lambda: torch.matmul(a, b, out=out)}
    if work.transpose_b:
        dense, dense_out = b.contiguous(), out.clone()
        found["matmul, out=, weights transposed once"] = lambda: torch.matmul(a, dense, out=dense_out)
    if not work.batch and _has_onednn(work.dtype):
        # What torch.compile makes of constant weights. On AMD processors it is far ahead of MKL.
        onednn = torch.ops.mkldnn
        packed = onednn._reorder_linear_weight(b.T.contiguous(), work.m)
        found["oneDNN, packed weights"] = lambda: onednn._linear_pointwise(a, packed, None, "none", [], "")
    return found


def _attention(work: Attention) -> Forms:
    attend = library().nn.functional.scaled_dot_product_attention
    q, k, v = map(_tensor, work.operands())
    group = work.heads // work.key_heads
    found: Forms = {"SDPA": lambda: attend(q, k, v, is_causal=work.causal, enable_gqa=group > 1)}
    if group > 1:
        keys, values = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
        found["SDPA, key heads repeated once"] = lambda: attend(q, keys, values, is_causal=work.causal)
    return found


def _rowwise(work: Rowwise) -> Forms:
    torch = library()
    x, *parameters = map(_tensor, work.operands())
    if work.op.endswith("_norm"):
        norm = getattr(torch.nn.functional, work.op)
        return {work.op: lambda: norm(x, (work.columns,), *parameters, eps=EPSILON)}
    out = _tensor(work.new_output())
    if work.op == "softmax":
        return {"softmax, out=": lambda: torch.softmax(x, -1, out=out)}
    activation = getattr(torch.ops.aten, work.op).out
    return {f"{work.op}, out=": lambda: activation(x, out=out)}


def forms(work: Workload) -> list[Contender]:
    if isinstance(work, Product):
        found = _product(work)
    elif isinstance(work, Attention):
        found = _attention(work)
    else:
        assert isinstance(work, Rowwise)
        found = _rowwise(work)
    return [calling(NAME, form, call, lambda x: x.double().numpy()) for form, call in found.items()]


def int8_forms(work: QuantizedProduct) -> list[Contender]:
    """Its product of int8 weights with float activations, in each dtype that it takes."""
    torch = library()
    x, codes, scales = map(_tensor, (work.operands()[0], work.weights.codes, work.weights.scales[:, 0]))
    found = []
    for dtype in (torch.bfloat16, torch.float16, torch.float32):
        call = functools.partial(torch._weight_int8pack_mm, x.to(dtype), codes, scales.to(dtype))
        found.append(calling(NAME, f"_weight_int8pack_mm, {dtype}", call, lambda y: y.double().numpy()))
    return found


def dynamic_int8_forms(work: QuantizedProduct) -> list[Contender]:
    """Its dynamically quantized linear layer, which quantizes the activations too."""
    torch = library()
    x, codes, scales = map(_tensor, (work.operands()[0], work.weights.codes, work.weights.scales[:, 0]))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # that quantized tensors are deprecated
        zeros = torch.zeros(work.n, dtype=torch.int64)
        packed = torch.ops.quantized.linear_prepack(
            torch._make_per_channel_quantized_tensor(codes, scales.double(), zeros, 0)
        )
    call = functools.partial(torch.ops.quantized.linear_dynamic, x, packed, reduce_range=True)
    return [calling(NAME, "linear_dynamic", call, lambda y: y.double().numpy())]
