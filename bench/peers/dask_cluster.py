"""Dask's distributed scheduler, with worker processes of one thread."""

from __future__ import annotations

import contextlib
import logging
import time
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..packages import load
from ..timing import Contender, calling
from ..workloads import Array, Product

NAME = "Dask"
# Its profiler samples the workers' threads, and it warns of every large argument.
_SETTINGS = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1TB",
}


@contextlib.contextmanager
def cluster(workers: int) -> Iterator[Any]:
    """Gives a client."""
    distributed = load("distributed")
    with (
        load("dask").config.set(_SETTINGS),
        distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
        ) as local,
        distributed.Client(local, direct_to_workers=True) as client,
    ):
        yield client


def _multiply(client: Any, work: Product) -> Any:
    return client.submit(np.matmul, *work.factors(*work.operands()), pure=False).result()


def round_trip(client: Any, work: Product) -> Contender:
    return calling(NAME, "submit", lambda: _multiply(client, work))


def split_by_hand(client: Any, work: Product) -> list[Contender]:
    """Each worker takes a part of the batch, or of a's rows. Joining the results is not timed."""
    workers = list(client.nthreads())
    a, b = work.factors(*work.operands())
    left = np.array_split(a, len(workers))
    right = np.array_split(b, len(workers)) if work.batch else [b] * len(workers)
    parts = list(zip(workers, left, right, strict=True))

    def submit(worker: str, *factors: Any) -> Any:
        return client.submit(np.matmul, *factors, workers=worker, pure=False)

    def scatter(worker: str, *factors: Array) -> Any:
        return submit(worker, *client.scatter(list(factors), workers=worker, direct=True, hash=False))

    return [
        calling(NAME, "submit", lambda: client.gather([submit(*part) for part in parts]), np.concatenate),
        calling(NAME, "scatter", lambda: client.gather([scatter(*part) for part in parts]), np.concatenate),
    ]


def launching(work: Product, workers: int) -> Contender:
    """From no cluster to its first result. Stopping it is not timed."""
    results: list[Array] = []

    def launch() -> float:
        start = time.perf_counter()
        with cluster(workers) as client:
            results.append(_multiply(client, work))
            return time.perf_counter() - start

    return Contender(
        NAME, "LocalCluster", lambda calls: sum(launch() for _ in range(calls)), lambda: results[-1]
    )
