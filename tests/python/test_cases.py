"""Small cases with known answers, each for a kind of fault that sharded systems are prone to."""

import math
import os

import numpy as np
import oracle
import pytest
from oracle import BF16, F32, assert_close, assert_same
from support import ATTENTION_SPLITS, MATMUL_SPLITS, assert_works, fails, keep_cut, normal

import plait


def f32(values):
    return np.array(values, F32)


@pytest.mark.parametrize("split", MATMUL_SPLITS)
class TestMatmul:
    def test_empty_sum(self, cluster, split):
        a, b, bias = np.zeros((12, 0), F32), np.zeros((0, 4), F32), f32([1, 2, 3, 4])
        assert_same(cluster.run(plait.matmul(a, b, bias=bias, split=split)), np.tile(bias, (12, 1)))
        # This gets the buffers that the first one filled.
        assert_same(cluster.run(plait.matmul(a, b, split=split)), np.zeros((12, 4), F32))

    @pytest.mark.parametrize(
        ("a", "b"),
        [
            ((0, 3), (3, 4)),
            ((0, 2, 3), (0, 3, 4)),
            ((2, 3), (3, 2)),
            ((2, 1, 3, 5), (2, 4, 5, 6)),
            ((3, 5), (4, 5, 6)),
            ((5,), (5,)),
            ((3, 5), (5,)),
            ((5,), (4, 5, 6)),
        ],
        ids=str,
    )
    def test_shapes(self, cluster, split, a, b):
        a, b = normal(*a), normal(*b)
        future = cluster.submit(plait.matmul(a, b, split=split))
        assert_close(future.result(), oracle.matmul(a, b), 1e-6)
        assert future.report()["bytes_to_workers"] <= a.nbytes + b.nbytes

    def test_mismatched_cuts(self, cluster, split):
        a, b = normal(4, 3), normal(3, 5)
        cut_a, cut_b = keep_cut(cluster, a, 1, after=1), keep_cut(cluster, b, 0, before=1)
        assert_close(cluster.run(plait.matmul(cut_a, cut_b, split=split)), oracle.matmul(a, b))
        assert_close(cluster.run(plait.matmul(cut_a, cut_b[::-1], split=split)), oracle.matmul(a, b[::-1]))

    def test_half_partial_sums(self, cluster, split):
        a = np.array([256, 1, -256, 0], BF16)
        assert cluster.run(plait.matmul(a, np.ones(4, BF16), split=split)) == 1

    def test_last_row_and_column(self, cluster, split):
        a, b = normal(7, 6), normal(6, 9)
        product = plait.matmul(cluster.put(a)[4:7, 2:6], cluster.put(b)[2:6, 8:9], split=split)
        assert_close(cluster.run(product[2:3]), oracle.matmul(a[6:, 2:], b[2:, 8:]), 1e-6)


def flat(cluster, queries, values, **options):
    """With q and k all zeros, each output is the mean of the visible values."""
    v = f32(values).reshape(-1, 1)
    q, k = np.zeros((queries, 4), F32), np.zeros((len(v), 4), F32)
    out, lse = cluster.run(*plait.attention(q, k, v, return_lse=True, **options))
    return out[:, 0], lse


@pytest.mark.parametrize("split", ATTENTION_SPLITS)
class TestAttention:
    def test_no_visible_key(self, cluster, split):
        out, lse = flat(cluster, 2, [1, 2, 3], mask=np.array([[1, 1, 0], [0, 0, 0]], bool), split=split)
        assert_close(out, f32([1.5, 0]))
        assert_close(lse, f32([math.log(2), -np.inf]))
        assert out[1] == 0

    def test_no_keys_at_all(self, cluster, split):
        out, lse = flat(cluster, 2, [], split=split)
        assert_same(out, f32([0, 0]))
        assert_same(lse, f32([-np.inf, -np.inf]))

    def test_causal_alignment(self, cluster, split):
        assert_close(flat(cluster, 2, range(1, 6), causal=True, split=split)[0], f32([2.5, 3]))
        assert_close(flat(cluster, 2, range(1, 6), causal="top_left", split=split)[0], f32([1, 1.5]))

    def test_odd_length(self, cluster, split):
        assert_close(
            flat(cluster, 7, range(1, 8), causal=True, split=split)[0], f32([1, 1.5, 2, 2.5, 3, 3.5, 4])
        )

    def test_grouped_heads(self, cluster, split):
        v = np.broadcast_to(np.arange(7, dtype=F32)[:, None, None], (7, 5, 2))
        out = cluster.run(plait.attention(normal(28, 3, 4), normal(7, 5, 4), v, split=split))
        assert_close(out, np.broadcast_to(f32(np.arange(28) // 4)[:, None, None], (28, 3, 2)))
        with fails("invalid", "heads"):
            plait.attention(normal(12, 3, 4), normal(8, 5, 4), normal(8, 5, 4), split=split)

    def test_merging_empty_parts(self, cluster, split):
        assert_close(
            flat(cluster, 1, [1, 2, 3], mask=np.array([False, False, True]), split=split)[0], f32([3])
        )

    def test_large_scores(self, cluster, split):
        q, k, v = f32([[10]]), f32([[100], [100]]), f32([[2], [4]])
        out, lse = cluster.run(*plait.attention(q, k, v, scale=1, return_lse=True, split=split))
        assert_close(out, f32([[3]]))
        assert_close(lse, f32([1000.6931]))

    def test_hidden_garbage(self, cluster, split):
        q, k, v = f32([[1]]), f32([[1], [np.nan]]), f32([[7], [np.nan]])
        assert_close(cluster.run(plait.attention(q, k, v, mask=[True, False], split=split)), f32([[7]]))


@pytest.mark.parametrize("after", [1, 3], ids=["2+1", "3+0"])
def test_means_over_unequal_pieces(cluster, after):
    x = keep_cut(cluster, f32([1, 1, 5]), 0, after=after)
    assert_close(cluster.run(plait.rms_norm(x, np.ones(3, F32), eps=0)), f32([1 / 3, 1 / 3, 5 / 3]))


@pytest.mark.parametrize("split", MATMUL_SPLITS)
def test_one_worker_fails_just_before_a_reduction(cluster, split):
    table, log = normal(10, 6), cluster.put(np.zeros((1, 6), F32))

    @cluster.prepare
    def step(indices):
        cluster.append(log, np.ones((1, 6), F32), 0)
        return plait.matmul(plait.take(table, indices).T, np.ones(5, F32), split=split)

    with fails("invalid", "take", "10"):
        step([0, 1, 2, 3, 10])
    assert log.shape == cluster.run(log).shape == (1, 6)
    assert_close(step([0, 1, 2, 3, -10]), oracle.sum(table[[0, 1, 2, 3, 0]], 0), 1e-6)
    assert_same(cluster.run(log), f32([[0] * 6, [1] * 6]))


def test_weights_reach_the_workers_once(pair):
    weights, x = normal(256, 128), normal(1, 128)
    resident = pair.put(weights)
    before = pair.status()["bytes_to_workers"]
    futures = [pair.submit(plait.matmul(x, resident.T, split="n")) for _ in range(1000)]
    assert_close(futures[-1].result(), oracle.matmul(x, weights.T))
    assert pair.status()["bytes_to_workers"] - before == weights.nbytes + 1000 * x.nbytes


def test_a_cpu_quota_limits_the_threads(private_cluster, monkeypatch, tmp_path):
    (tmp_path / "cpu.max").write_text("100000 100000\n")
    monkeypatch.setenv("PLAIT_CGROUP_ROOT", str(tmp_path))
    assert private_cluster(1, threads=None, device="cpu").status()["workers"][0]["threads"] == 1


def test_a_cpuset_limits_the_threads(private_cluster):
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(allowed)})
    try:
        cluster = private_cluster(1, threads=None, device="cpu")
    finally:
        os.sched_setaffinity(0, allowed)
    assert cluster.status()["workers"][0]["threads"] == 1


def test_a_memory_limit_refuses_a_large_result(private_cluster, monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text(f"{256 << 20}\n")
    monkeypatch.setenv("PLAIT_CGROUP_ROOT", str(tmp_path))
    cluster = private_cluster(1, device="cpu")
    (worker,) = cluster.status()["workers"]
    assert worker["memory_total"] == 256 << 20
    with fails("out_of_memory", "1.0 GiB", "MiB"):
        cluster.run(plait.matmul(np.ones((16384, 1), F32), np.ones((1, 16384), F32)))
    assert_works(cluster)
    assert cluster.status()["workers"][0]["pid"] == worker["pid"]
