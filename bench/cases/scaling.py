"""Two workers, or two threads, against one. The planner chooses the split."""

from __future__ import annotations

from contextlib import ExitStack

from .. import subject
from ..timing import Effort
from ..workloads import Workload, cube, linear
from .case import Case, Comparison, Field
from .kernels import CAUSAL, FULL

_WORKLOADS: dict[str, tuple[str, Workload]] = {
    "matmul": ("f32 2048³", cube(2048)),
    "linear": ("f32 linear, m = 512", linear(512)),
    "unmasked": ("f32 attention H16 S2048 D64", FULL),
    "causal": ("f32 causal attention H16 S2048 D64", CAUSAL),
}
_HEADLINES = ("workers-matmul", "workers-causal")


def _doubling(unit: str, workload: str) -> Case:
    name = f"{unit}s-{workload}"
    title, full = _WORKLOADS[workload]

    def line_up(effort: Effort, resources: ExitStack) -> Field:
        work = full.shrunk(effort.shrink)
        two = resources.enter_context(subject.cluster(**{f"{unit}s": 2}))
        one = resources.enter_context(subject.cluster())
        return [(work, [subject.resident(two, work, f"2 {unit}s"), subject.resident(one, work, f"1 {unit}")])]

    targets = {"headline": 1.7, "scaling": 1.8} if name in _HEADLINES else {"scaling": 1.8}
    return Comparison(name, f"two {unit}s, {title}", targets, line_up)


CASES = [_doubling(unit, workload) for unit in ("worker", "thread") for workload in _WORKLOADS]
