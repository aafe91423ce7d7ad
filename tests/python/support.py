"""Seeded examples, random operands, and ways to watch a cluster."""

import contextlib
import gc
import math
import os
import subprocess
import sys
import time
import zlib

import numpy as np
import pytest
from oracle import F32, F64, FLOATS

import plait

EFFORT = float(os.environ.get("PLAIT_TEST_EFFORT", "1"))
MATMUL_SPLITS = [None, "batch", "m", "n", "k"]
ATTENTION_SPLITS = [None, "batch", "heads", "queries", "keys", "ring"]
PATIENCE_SECONDS = 60


def for_examples(count, check):
    """Calls `check` with a generator seeded by the test's name. PLAIT_TEST_EXAMPLE picks out one call."""
    name = os.environ["PYTEST_CURRENT_TEST"].partition("::")[2]
    only = os.environ.get("PLAIT_TEST_EXAMPLE")
    for example in [int(only)] if only else range(math.ceil(count * EFFORT)):
        try:
            with np.errstate(all="ignore"):
                check(np.random.default_rng([zlib.crc32(name.encode()), example]))
        except Exception as error:
            raise AssertionError(f"PLAIT_TEST_EXAMPLE={example} fails: {error}") from error


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def chance(rng, probability):
    return bool(rng.random() < probability)


def random_size(rng, largest=9):
    """Often 1, and sometimes 0."""
    return 0 if chance(rng, 0.03) else 1 if chance(rng, 0.12) else int(rng.integers(2, largest + 1))


def random_shape(rng, rank, largest=9):
    return tuple(random_size(rng, largest) for _ in range(rank))


def broadcastable(rng, shape):
    """A shape that broadcasts to that one."""
    dropped = rng.integers(len(shape) + 1) if chance(rng, 0.4) else 0
    return tuple(1 if chance(rng, 0.25) else size for size in shape[dropped:])


def random_array(rng, shape, dtype=F32):
    dtype = np.dtype(dtype)
    if dtype in FLOATS:
        return np.asarray(rng.standard_normal(shape)).astype(dtype)
    low, high = {"b": (0, 2), "u": (0, 20), "i": (-20, 20)}[dtype.kind]
    return np.asarray(rng.integers(low, high, shape)).astype(dtype)


def normal(*shape, dtype=F32):
    return random_array(np.random.default_rng(shape), shape, dtype)


def keep_cut(cluster, array, axis, before=0, after=0, durable=False):
    """A resident that lies cut along an axis. Padding that is sliced off makes the pieces uneven or empty."""
    order = [*(other for other in range(array.ndim) if other != axis), axis]
    padding = [(0, 0)] * (array.ndim - 1) + [(before, after)]
    carrier = F32 if array.dtype.itemsize < 4 or array.dtype == F32 else F64
    columns = np.pad(array.transpose(order).astype(carrier), padding, constant_values=1)[..., None]
    cut = plait.matmul(columns, np.ones((1, 1), carrier), split="m")[
        ..., before : before + array.shape[axis], 0
    ]
    return cluster.keep(cut.transpose(np.argsort(order)).astype(array.dtype), durable=durable)


def scatter(rng, array):
    """A larger array, and a function that views it, or a tensor like it, as the given one."""
    order = tuple(rng.permutation(array.ndim))
    shape, key = [], []
    for size in array.transpose(order).shape:
        step, margin = pick(rng, [1, 1, 2, 3, -1, -2]), int(rng.integers(3))
        shape.append(margin + size * abs(step))
        key.append(
            slice(margin, None, step) if step > 0 else slice(None, margin - 1 if margin else None, step)
        )
    base = random_array(rng, shape, array.dtype)
    base[tuple(key)] = array.transpose(order)
    return base, lambda x: x[(*key, ...)].transpose(tuple(np.argsort(order)))


def disguise(rng, cluster, array):
    """The same values as an operand of a random kind: strided or not; an array, a resident or a cut one."""
    base, view = scatter(rng, array) if array.ndim and chance(rng, 0.6) else (array, lambda x: x)
    kind = pick(rng, ["array", "tensor", "resident", "cut", "cut", "cut"])
    if kind == "array":
        swapped = base.dtype.kind in "fiu" and chance(rng, 0.3)
        return plait.asarray(view(base.astype(base.dtype.newbyteorder()) if swapped else base))
    if kind == "cut" and 0 < base.ndim < 8:
        before, after = (pick(rng, [0, 0, 1, 7]) for _ in range(2))
        return view(keep_cut(cluster, base, int(rng.integers(base.ndim)), before, after, chance(rng, 0.2)))
    return view(plait.asarray(base) if kind == "tensor" else cluster.put(base))


@contextlib.contextmanager
def fails(code, *words):
    with pytest.raises(plait.Error) as caught:
        yield
    assert caught.value.code == code, caught.value
    for word in words:
        assert word in str(caught.value)


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)


def settled_status(cluster, clients=1):
    """Once what earlier tests left in a shared cluster has gone."""
    gc.collect()
    wait_until(lambda: cluster.status()["clients"] == clients)
    return cluster.status()


def assert_works(cluster):
    a, b = np.arange(30, dtype=F32).reshape(5, 6), np.ones((6, 2), F32)
    np.testing.assert_array_equal(cluster.run(plait.matmul(a, b, split="k")), a @ b)


def endless_job():
    """Minutes of work in short steps, on all workers, from small inputs."""
    x, weights = np.ones((512, 512), F32), np.eye(512, dtype=F32)
    x = plait.broadcast_to(x, (8, 512, 512))
    for _ in range(3000):
        x = plait.matmul(x, weights, split="m")
    return plait.sum(x)


def submit_endless_job(cluster):
    future = cluster.submit(endless_job())
    wait_until(lambda: cluster.status()["jobs_running"] or future.done())
    assert not future.done(), future.result()
    return future


def start_script(code, *arguments, **options):
    """Another Python process, which can import plait and these helpers."""
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment, **options)


def process_status(pid):
    """Empty if the process is gone."""
    try:
        with open(f"/proc/{pid}/status") as file:
            return {name: value.strip() for name, _, value in (line.partition(":") for line in file)}
    except (FileNotFoundError, ProcessLookupError):
        return {}


def is_alive(pid):
    return not process_status(pid).get("State", "Z").startswith("Z")
