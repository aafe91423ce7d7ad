"""PyTorch's DTensor over Gloo: the first layer cut by columns, the second by rows, and one all-reduce.

Its ranks have no client, so they time themselves, and their orders cost them nothing.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import tempfile
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from typing import Any

from ..errors import BenchError
from ..packages import load
from ..timing import Contender
from ..workloads import Array, Mlp
from . import pytorch

NAME = "DTensor"
_PATIENCE_SECONDS = 300


def _model(work: Mlp, ranks: int) -> Any:
    torch, parallel = pytorch.library(), load("torch.distributed.tensor.parallel")
    up = torch.nn.Linear(work.width, work.hidden, bias=False)
    down = torch.nn.Linear(work.hidden, work.width, bias=False)
    for layer, weight in zip((up, down), work.operands()[1:], strict=True):
        layer.weight.copy_(torch.from_numpy(weight))
    mesh = load("torch.distributed.device_mesh").init_device_mesh("cpu", (ranks,))
    plan = {"0": parallel.ColwiseParallel(), "2": parallel.RowwiseParallel()}
    return parallel.parallelize_module(torch.nn.Sequential(up, torch.nn.GELU(), down), mesh, plan)


def _serve(work: Mlp, rank: int, ranks: int, meeting_file: str, orders: Connection) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch, distributed = pytorch.library(), load("torch.distributed")
    distributed.init_process_group("gloo", init_method=f"file://{meeting_file}", rank=rank, world_size=ranks)
    model, x = _model(work, ranks), torch.from_numpy(work.operands()[0])
    with contextlib.suppress(EOFError):
        while True:
            calls = orders.recv()
            distributed.barrier()
            start = time.perf_counter()
            for _ in range(calls):
                result = model(x).wait()
            orders.send((time.perf_counter() - start, result.numpy()))


def _answer(pipe: Connection) -> Any:
    with contextlib.suppress(EOFError, ConnectionError):
        if pipe.poll(_PATIENCE_SECONDS):
            return pipe.recv()
    raise BenchError("a DTensor rank ended or hangs")


@contextlib.contextmanager
def contender(work: Mlp, ranks: int) -> Iterator[Contender]:
    context = multiprocessing.get_context("spawn")
    pipes: list[Connection] = []
    results: list[Array] = []

    def time_calls(calls: int) -> float:
        for pipe in pipes:
            pipe.send(calls)
        seconds, results[:] = zip(*map(_answer, pipes), strict=True)
        return float(seconds[0])

    with contextlib.ExitStack() as resources:
        meeting_file = os.path.join(resources.enter_context(tempfile.TemporaryDirectory()), "ranks")
        for rank in range(ranks):
            ours, theirs = context.Pipe()
            process = context.Process(target=_serve, args=(work, rank, ranks, meeting_file, theirs))
            process.start()
            theirs.close()
            resources.callback(process.join)
            resources.callback(process.kill)
            pipes.append(resources.enter_context(ours))
        yield Contender(NAME, "parallelize_module", time_calls, lambda: results[0])
