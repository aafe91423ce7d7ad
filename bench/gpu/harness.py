"""Checks a case's result, then times it and PyTorch in turns on one stream."""

import itertools
import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

from .device import Device

ROUNDS = 8
ROUND_SECONDS = 0.008
MOST_CALLS = 48  # in a round; they must all fit in the launch queue
ROTATED_BYTES = 256 << 20  # several times the L2 cache
HEAD_START_CYCLES = 100_000  # for each call

TOLERANCES = {torch.float64: 1e-13, torch.float32: 1e-5, torch.float16: 5e-4, torch.bfloat16: 4e-3}
NAMES = {torch.float64: "f64", torch.float32: "f32", torch.float16: "f16", torch.bfloat16: "bf16"}

Call = Callable[[], object]


@dataclass(frozen=True)
class Case:
    name: str
    inputs: Callable[[], Sequence[torch.Tensor]]  # fresh random ones
    peer: Callable[..., torch.Tensor]  # (*inputs): PyTorch's way
    prepare: Callable[..., Call]  # (device, out, *inputs): plait's way, into a tensor like the peer's result
    operations: float = 0  # if given, the rate is in TFLOP/s
    traffic: float = 0  # the fewest bytes to move; by default, those of the inputs and the output
    # (out, *inputs): the norm-relative error; by default, against the peer on f64 inputs
    error: Callable[..., float] | None = None
    tolerance: float | None = None  # by default, that of the output's dtype


@dataclass(frozen=True)
class Result:
    seconds: float
    peer_seconds: float
    rate: str
    error: float
    is_right: bool


def normal(dtype: torch.dtype, *shape: int) -> torch.Tensor:
    return torch.randn(shape, dtype=dtype, device="cuda")


def relative_error(out: torch.Tensor, reference: torch.Tensor) -> float:
    return float((out.double() - reference).norm() / reference.double().norm())


def _time_round(calls: Sequence[Call], count: int) -> float:
    start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
    end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
    # The GPU idles while the host queues the calls, so that neither side is timed on Python's speed.
    torch.cuda._sleep(HEAD_START_CYCLES * count)  # type: ignore[no-untyped-call, unused-ignore]
    start.record()
    for call in itertools.islice(itertools.cycle(calls), count):
        call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000 / count


def _time_in_turns(sides: Sequence[Sequence[Call]]) -> list[float]:
    for calls in sides:
        _time_round(calls, len(calls))
    slowest = max(_time_round(calls, 1) for calls in sides)
    count = min(math.ceil(ROUND_SECONDS / slowest), MOST_CALLS)
    times: list[list[float]] = [[] for _ in sides]
    for turn in range(ROUNDS):
        # The card slows as it warms, so the sides take turns at going first.
        for side in sorted(range(len(sides)), reverse=turn % 2 == 1):
            times[side].append(_time_round(sides[side], count))
    return [statistics.median(each) for each in times]


def _error(case: Case, out: torch.Tensor, inputs: Sequence[torch.Tensor]) -> float:
    if case.error:
        return case.error(out, *inputs)
    return relative_error(out, case.peer(*(x.double() if x.is_floating_point() else x for x in inputs)))


def _peer_call(case: Case, inputs: Sequence[torch.Tensor]) -> Call:
    kept: list[torch.Tensor] = []

    # Holding on to the result makes PyTorch's outputs rotate through memory, as plait's do.
    def call() -> None:
        kept.clear()
        kept.append(case.peer(*inputs))

    return call


def measure(device: Device, case: Case) -> Result:
    inputs = case.inputs()
    model = case.peer(*inputs)
    out = torch.full_like(model, math.nan if model.is_floating_point() else 0)
    ours = [case.prepare(device, out, *inputs)]
    ours[0]()
    device.wait()
    error = _error(case, out, inputs)

    traffic = case.traffic or sum(tensor.untyped_storage().nbytes() for tensor in (out, *inputs))
    theirs = [_peer_call(case, inputs)]
    while len(ours) < min(ROTATED_BYTES / traffic, MOST_CALLS):
        inputs = case.inputs()
        ours.append(case.prepare(device, torch.empty_like(out), *inputs))
        theirs.append(_peer_call(case, inputs))
    seconds, peer_seconds = _time_in_turns([ours, theirs])
    device.wait()

    rate = f"{traffic / seconds / 1e9:.0f} GB/s"
    if case.operations:
        rate = f"{case.operations / seconds / 1e12:.1f} TFLOP/s"
    return Result(seconds, peer_seconds, rate, error, error <= (case.tolerance or TOLERANCES[out.dtype]))
