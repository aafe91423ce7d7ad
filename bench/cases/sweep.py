"""Sweeps over shapes, in search of one that falls far below the roofline."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from .. import subject
from ..machine import Roofline
from ..results import Row
from ..timing import Effort
from ..workloads import Attention, Product, Workload
from .case import Case, checked_race

_ROW_COUNTS = (1, 2, 3, 4, 6, 8, 12, 16, 17, 24, 32, 33, 64, 127, 256, 512)
_HEAD_SIZES = (32, 40, 64, 80, 96, 128, 192, 256)
_ODD_PRODUCTS = ((1023, 1025, 1021), (2047, 509, 1531), (4099, 67, 2053), (4099, 2053, 67), (7, 8191, 4099))


@dataclass(frozen=True)
class Sweep(Case):
    points: Mapping[str, Workload]

    def run(self, effort: Effort) -> list[Row]:
        roofline = Roofline.measure(quick=effort.shrink > 1)
        brief = replace(effort, race_seconds=0)
        works = {label: full.shrunk(effort.shrink) for label, full in self.points.items()}
        # The points take turns, so that a busy moment of the machine cannot pass for a cliff.
        with subject.cluster() as cluster:
            field = [(work, [subject.resident(cluster, work, label)]) for label, work in works.items()]
            timings = checked_race(field, brief)
        shares = {
            each.name: 100 * roofline.least_seconds(works[each.name]) / each.seconds for each in timings
        }
        worst = min(shares, key=shares.__getitem__)
        note = (
            f"lowest at {worst}; the limits were {roofline.operations_per_second / 1e9:.0f} GFLOP/s"
            f" and {roofline.bytes_per_second / 1e9:.0f} GB/s"
        )
        return [
            Row(self.name, group, self.title, shares[worst], "%", target, False, timings, shares, note)
            for group, target in self.targets.items()
        ]


def _sweep(name: str, title: str, points: Mapping[str, Workload]) -> Sweep:
    return Sweep(f"sweep-{name}", title, {"sweep": 50}, points)


def _rows(transpose_b: bool, dtype: str = "f32") -> dict[str, Workload]:
    return {f"m = {m}": Product(m, 8192, 4096, transpose_b=transpose_b, dtype=dtype) for m in _ROW_COUNTS}


def _transposes() -> dict[str, Workload]:
    forms = {"A B": (False, False), "Aᵀ B": (True, False), "A Bᵀ": (False, True), "Aᵀ Bᵀ": (True, True)}
    sizes = {
        "1024³": Product(1024, 1024, 1024),
        "m = 8": Product(8, 8192, 4096),
        "n = 8": Product(8192, 8, 4096),
    }
    return {
        f"{size}, {form}": replace(work, transpose_a=transpose_a, transpose_b=transpose_b)
        for size, work in sizes.items()
        for form, (transpose_a, transpose_b) in forms.items()
    }


def _odd_sizes() -> dict[str, Workload]:
    return {
        **{f"{m} × {n} × {k}": Product(m, n, k) for m, n, k in _ODD_PRODUCTS},
        **{
            f"{batch} × {side}³": Product(side, side, side, batch) for batch, side in ((8191, 31), (1021, 67))
        },
        "causal S1021 D72": Attention(12, 12, 1021, 1021, 72, causal=True),
        "Sq5 Skv8191": Attention(28, 7, 5, 8191, 128),
    }


CASES = [
    _sweep("linear", "f32 x[m, 4096] @ W[8192, 4096]ᵀ", _rows(transpose_b=True)),
    _sweep("plain", "f32 x[m, 4096] @ W[4096, 8192]", _rows(transpose_b=False)),
    _sweep("bf16", "bf16 x[m, 4096] @ W[8192, 4096]ᵀ", _rows(transpose_b=True, dtype="bf16")),
    _sweep("transposes", "transposed operands", _transposes()),
    _sweep("odd", "odd sizes", _odd_sizes()),
    _sweep(
        "heads",
        "causal attention H8 S2048, by head size",
        {f"D = {size}": Attention(8, 8, 2048, 2048, size, causal=True) for size in _HEAD_SIZES},
    ),
    _sweep(
        "decode",
        "decode H32/8 Skv32768, by head size",
        {f"D = {size}": Attention(32, 8, 1, 32768, size) for size in _HEAD_SIZES},
    ),
]
