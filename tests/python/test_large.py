"""Sizes past 32 bits, and the memory that large jobs take."""

import os
import threading

import numpy as np
import oracle
import pytest
from oracle import BF16, F32, assert_close
from support import normal, process_status

import plait

pytestmark = pytest.mark.slow

# A sanitizer's own memory would swamp the figures.
IS_SANITIZED = os.environ.get("PLAIT_SANITIZE", "") not in ("", "OFF")


def memory(pid, field):
    return int(process_status(pid)[field].split()[0]) * 1024


def assert_all_ones(array):
    for start in range(0, len(array), 1024):
        assert (array[start : start + 1024].view(np.uint16) == np.ones((), BF16).view(np.uint16)).all()


def test_a_result_of_over_two_billion_elements(private_cluster, tmp_path):
    size = 46341
    out = np.memmap(tmp_path / "out", BF16, "w+", shape=(size, size))
    (tmp_path / "out").unlink()
    private_cluster(1).run(plait.matmul(np.ones((size, 1), BF16), np.ones((1, size), BF16)), out=out)
    assert_all_ones(out)


def test_over_two_gibibytes_stream_through_the_coordinator(private_cluster, tmp_path):
    cluster = private_cluster(1)
    pid, samples, finished = cluster.status()["pid"], [], threading.Event()

    def watch():
        while not finished.wait(0.01):
            samples.append(memory(pid, "RssAnon"))

    shape = (33000, 33000)
    out = np.memmap(tmp_path / "out", BF16, "w+", shape=shape)
    (tmp_path / "out").unlink()
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        ones = cluster.put(np.broadcast_to(np.ones((), BF16), shape))
        cluster.run(plait.relu(ones), out=out)
    finally:
        finished.set()
        watcher.join()
    assert_all_ones(out)
    assert IS_SANITIZED or max(samples) < 100e6


def test_attention_never_stores_its_scores(private_cluster):
    cluster = private_cluster(1, threads=None, device="cpu")
    q, k, v = normal(3, 4, 32768, 64, dtype=F32)
    out = cluster.run(plait.attention(q, k, v, causal=True))
    assert_close(out[:, -8:], oracle.attention(q[:, -8:], k, v, causal=True))
    peak = memory(cluster.status()["workers"][0]["pid"], "VmHWM")
    assert IS_SANITIZED or peak <= 2 * 4 * q.nbytes + 100e6
