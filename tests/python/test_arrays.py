"""Arrays of every kind, to the cluster and back."""

import os
import pty
import tracemalloc

import numpy as np
import oracle
import pytest
from oracle import BF16, DTYPES, F32, assert_close, assert_same
from support import fails, for_examples, normal, pick, random_array, scatter, start_script

import plait


def test_any_layout_in_and_out(pair):
    def check(rng):
        shape = pick(rng, [(), (0, 3), (5,), (3, 4, 2), (300001,), (3, 170001), (67, 3, 1501)])
        array = random_array(rng, shape, pick(rng, DTYPES))
        strided = []
        for values in (array, np.zeros_like(array)):
            base, view = scatter(rng, values)
            order = "=" if base.dtype == BF16 else pick(rng, "<>")
            strided.append(view(base.astype(base.dtype.newbyteorder(order))))
        source, out = strided
        assert pair.run(pair.put(source), out=out) is out
        assert_same(out.astype(array.dtype), array)
        assert_same(pair.run(plait.concat([plait.broadcast_to(source, (1, *shape))], 0))[0, ...], array)

    for_examples(25, check)


@pytest.mark.parametrize(
    "view",
    [np.transpose, np.asfortranarray, lambda x: x[::-1, ::2].T, lambda x: np.broadcast_to(x[0], (900, 700))],
)
def test_large_views_as_operands(pair, view):
    array = view(normal(600, 700))
    future = pair.submit(plait.relu(array))
    assert_same(future.result(), np.maximum(array, 0))
    assert future.report()["bytes_to_workers"] == (2800 if 0 in array.strides else array.nbytes)


def test_an_array_used_twice_is_sent_once(pair):
    x = normal(2, 200, 64)
    assert pair.submit(plait.attention(x, x, x[...], split="heads")).report()["bytes_to_workers"] == x.nbytes


def test_transfers_make_no_whole_copy(pair):
    source, out = np.ones((4000, 4000), ">f4")[:, ::2], np.zeros((2000, 4000), F32).T
    tracemalloc.start()
    try:
        pair.run(pair.put(source), out=out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert out.all()
    assert peak < source.nbytes / 8


def test_an_array_is_read_when_its_job_is_submitted(pair):
    for size in (3, 3_000_000):
        array = np.zeros(size, F32)
        lazy = plait.asarray(array) + 1
        array[:] = 1
        future = pair.submit(lazy)
        array[:] = 5
        assert (future.result() == 2).all()


def test_results_are_ordinary_arrays(pair):
    small, large, empty, again = pair.run(np.arange(3), normal(600, 700), np.zeros((0, 2)), np.arange(3))
    for result in (small, large, empty, pair.run(np.arange(3))):
        assert type(result) is np.ndarray
        assert result.flags.writeable
        assert result.flags.aligned
    assert_same(small, again)
    assert_same(large, normal(600, 700))


def test_out_may_be_a_memmap_or_one_of_several(pair, tmp_path):
    a, b = normal(900, 8), normal(8, 800)
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", F32, (900, 800))
    first, second = pair.run(plait.matmul(a, b), plait.relu(a), out=(out, None))
    assert first is out
    out.flush()
    assert_close(np.load(tmp_path / "out.npy"), oracle.matmul(a, b))
    assert_same(second, np.maximum(a, 0))


@pytest.mark.parametrize(
    ("out", "word"),
    [
        (np.zeros((3, 2), F32), "f32[3, 2]"),
        (np.zeros((2, 3)), "f64"),
        (np.broadcast_to(np.float32(0), (2, 3)), "read-only"),
        ((None, None), "2 arrays"),
        (1.0, "must be an array"),
    ],
)
def test_a_wrong_out_is_refused(pair, out, word):
    with fails("invalid", word):
        pair.run(normal(2, 3), out=out)


PROGRESS_SCRIPT = """
import sys, numpy as np, plait, plait.progress
plait.progress._QUIET_SECONDS = 0
with plait.connect(sys.argv[1]) as cluster:
    cluster.run(cluster.put(np.zeros(3 << 20, np.uint8)))
"""


def test_progress_shows_only_on_a_terminal(pair, tmp_path):
    terminal, device = pty.openpty()
    with open(tmp_path / "log", "w") as log:
        for stderr in (device, log):
            with start_script(PROGRESS_SCRIPT, pair.address, stderr=stderr) as script:
                assert script.wait() == 0
    shown = os.read(terminal, 4096).decode()
    os.close(terminal)
    os.close(device)
    assert "sending 1 of 3 MiB" in shown
    assert "receiving 1 of 3 MiB" in shown
    assert (tmp_path / "log").read_text() == ""


@pytest.mark.slow
def test_pytorch_tensors(pair):
    torch = pytest.importorskip("torch")
    x = torch.randn(5, 8, generator=torch.Generator().manual_seed(0), requires_grad=True)
    for dtype in (torch.float64, torch.float32, torch.float16, torch.bfloat16, torch.int32, torch.bool):
        given = x.to(dtype).T[::2]
        got = pair.run(pair.put(given))
        assert got.dtype == plait.zeros((), dtype).dtype
        np.testing.assert_array_equal(oracle.wide(got), given.detach().double().numpy())
    weights = pair.put(x)
    out = torch.zeros(5, 5)
    assert pair.run(x @ weights.T, out=out) is out
    torch.testing.assert_close(out, x.detach() @ x.detach().T)
    torch.testing.assert_close(torch.from_numpy(pair.prepare(lambda y: y @ weights.T)(x)), out)
    with fails("unsupported", "meta"):
        plait.asarray(x.to("meta"))
    with fails("unsupported", "float8"):
        plait.asarray(x.to(torch.float8_e4m3fn))
