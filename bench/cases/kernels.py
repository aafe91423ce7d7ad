"""One worker with one thread, beside the libraries that do the same in the caller's process."""

from __future__ import annotations

from contextlib import ExitStack

import plait

from .. import machine, subject
from ..peers import onnx_runtime, openblas, pytorch
from ..timing import Contender, Effort
from ..workloads import Attention, Rowwise, Workload, cube, linear
from .case import Case, Comparison, Field

FULL = Attention(16, 16, 2048, 2048, 64)
CAUSAL = Attention(16, 16, 2048, 2048, 64, causal=True)
_DECODE = Attention(32, 8, 1, 8192, 128)


def _cluster_on_this_core(resources: ExitStack) -> plait.Cluster:
    resources.enter_context(machine.one_core())
    return resources.enter_context(subject.cluster())


def _peers(work: Workload) -> list[Contender]:
    return [*pytorch.forms(work), *onnx_runtime.forms(work), *openblas.forms(work)]


def _against_peers(name: str, title: str, full: Workload, **targets: float) -> Case:
    def line_up(effort: Effort, resources: ExitStack) -> Field:
        work = full.shrunk(effort.shrink)
        return [(work, [subject.resident(_cluster_on_this_core(resources), work), *_peers(work)])]

    return Comparison(name, title, targets, line_up, pytorch.NAME)


def _against_own_f32(dtype: str) -> Case:
    def line_up(effort: Effort, resources: ExitStack) -> Field:
        cluster = _cluster_on_this_core(resources)
        works = [linear(512, each).shrunk(effort.shrink) for each in (dtype, "f32")]
        return [(work, [subject.resident(cluster, work, f"plait in {work.dtype}")]) for work in works]

    return Comparison(f"linear-512-{dtype}", f"{dtype} linear, m = 512", {"products": 0.9}, line_up)


def _decode_folded(effort: Effort, resources: ExitStack) -> Field:
    """With this reshaping, which a user can do by hand, the peers too read each key once for a group."""
    work = _DECODE.shrunk(effort.shrink)
    ours = subject.resident(_cluster_on_this_core(resources), work)
    return [(work, [ours]), (work.folded(), _peers(work.folded()))]


def _causal(dtype: str) -> Attention:
    return Attention(16, 16, 2048, 2048, 64, causal=True, dtype=dtype)


def _grouped(dtype: str) -> Attention:
    return Attention(32, 8, 1024, 1024, 128, causal=True, dtype=dtype)


CASES = [
    _against_peers("matmul-f32", "f32 2048³", cube(2048), headline=0.95, products=0.97),
    _against_peers("matmul-f64", "f64 1024³", cube(1024, dtype="f64"), products=0.97),
    _against_peers("batched-32", "f32 4096 × 32³", cube(32, batch=4096), products=1.15),
    _against_peers("batched-64", "f32 512 × 64³", cube(64, batch=512), products=1.15),
    _against_peers("linear-512", "f32 linear, m = 512", linear(512), products=0.97),
    _against_peers("linear-4", "f32 linear, m = 4", linear(4), products=1.15),
    _against_peers("linear-1", "f32 linear, m = 1", linear(1), products=0.97),
    _against_own_f32("bf16"),
    _against_own_f32("f16"),
    _against_peers("linear-1-bf16", "bf16 linear, m = 1", linear(1, "bf16"), products=2.5),
    _against_peers("linear-1-f16", "f16 linear, m = 1", linear(1, "f16"), products=2),
    _against_peers("unmasked", "f32 attention H16 S2048 D64", FULL, attention=1.1),
    _against_peers("causal", "f32 causal attention H16 S2048 D64", CAUSAL, headline=1, attention=1.4),
    _against_peers("causal-bf16", "bf16 causal attention H16 S2048 D64", _causal("bf16"), attention=1.4),
    _against_peers("grouped", "f32 causal attention H32/8 S1024 D128", _grouped("f32"), attention=1.4),
    _against_peers("grouped-bf16", "bf16 causal attention H32/8 S1024 D128", _grouped("bf16"), attention=1.4),
    _against_peers("decode", "f32 decode H32/8 Skv8192 D128", _DECODE, attention=4),
    Comparison("decode-folded", "f32 decode, the peers' heads folded", {"attention": None}, _decode_folded),
    *(
        _against_peers(op, f"f32 {op} [4096, 4096]", Rowwise(op, 4096, 4096), rowwise=1.5)
        for op in ("rms_norm", "layer_norm", "softmax", "gelu", "silu")
    ),
]
