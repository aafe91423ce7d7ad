"""Times contenders against each other: warmed up, interleaved, and with one statistic for all."""

from __future__ import annotations

import gc
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

# A form that starts this many times slower than its contender's best is not worth more time.
_HOPELESS = 2.0
_MOST_ROUNDS = 41


@dataclass(frozen=True)
class Effort:
    shrink: int  # divides long axes
    least_rounds: int
    race_seconds: float  # rounds go on for this long
    sample_seconds: float  # a sample makes as many calls as fit in this, and at least one


FULL = Effort(shrink=1, least_rounds=7, race_seconds=2.0, sample_seconds=0.03)
QUICK = Effort(shrink=16, least_rounds=2, race_seconds=0, sample_seconds=0)


@dataclass(frozen=True)
class Contender:
    """One way of doing the work. Those with one name are forms of the same library."""

    name: str
    form: str
    time: Callable[[int], float]  # the seconds that so many calls take
    result: Callable[[], Any]  # of the last call, as an array


@dataclass(frozen=True)
class Timing:
    name: str
    form: str
    seconds: float  # the median, for one call
    spread: float  # the interquartile range over the median
    samples: int


def calling(
    name: str, form: str, call: Callable[[], Any], fetch: Callable[[Any], Any] = lambda x: x
) -> Contender:
    """A contender that is a function. `fetch` turns what that returns into an array, and is not timed."""
    last: list[Any] = []

    def time_calls(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            last.clear()  # first, so that the call can reuse the result's memory
            last.append(call())
        return time.perf_counter() - start

    return Contender(name, form, time_calls, lambda: fetch(last[0]))


def summarize(contender: Contender, samples: Sequence[float]) -> Timing:
    lower, median, upper = statistics.quantiles(samples, n=4, method="inclusive")
    return Timing(contender.name, contender.form, median, (upper - lower) / median, len(samples))


def _warm_up(contenders: Sequence[Contender]) -> list[tuple[Contender, float]]:
    """Gives the forms that are worth timing, each with a first estimate of its time."""
    for contender in contenders:
        contender.time(1)
    passes = [[contender.time(1) for contender in contenders] for _ in range(2)]
    estimates = list(zip(contenders, map(min, *passes), strict=True))
    return [
        (contender, seconds)
        for contender, seconds in estimates
        if all(seconds <= _HOPELESS * best for other, best in estimates if other.name == contender.name)
    ]


def _take_samples(field: Sequence[tuple[Contender, float]], effort: Effort) -> list[list[float]]:
    samples: list[list[float]] = [[] for _ in field]
    deadline = time.perf_counter() + effort.race_seconds
    for number in range(_MOST_ROUNDS):
        if number >= effort.least_rounds and time.perf_counter() > deadline:
            break
        # Every other round runs backwards, so that none always follows the same rival.
        for index in sorted(range(len(field)), reverse=number % 2 == 1):
            contender, estimate = field[index]
            calls = max(1, int(effort.sample_seconds / estimate))
            samples[index].append(contender.time(calls) / calls)
    return samples


def race(contenders: Sequence[Contender], effort: Effort) -> list[Timing]:
    """The best form of each name, in the order given."""
    field = _warm_up(contenders)
    gc.collect()
    samples = _take_samples(field, effort)
    timings = [summarize(contender, taken) for (contender, _), taken in zip(field, samples, strict=True)]
    names = dict.fromkeys(contender.name for contender in contenders)
    return [min((t for t in timings if t.name == name), key=lambda t: t.seconds) for name in names]
