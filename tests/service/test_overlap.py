"""Jobs that run while their arguments still come from the client, or their outputs already go to it."""

import os
import signal

import numpy as np
import pytest
from raw import MIB, Client, argument, assert_error, job, node, tensor
from relay import Relay
from sites import PATIENCE, freeze, sharded_product, wait_for, wait_for_workers, whole_numbers

import plait
from plait import plait_pb2 as pb

VALUES = whole_numbers(4096, 1024)
DATA = VALUES.tobytes()
RESULT = np.maximum(VALUES, 0).tobytes()
RELU = job([argument("x", *VALUES.shape)], [node("relu")])
MOST = len(DATA) - MIB


@pytest.fixture(autouse=True)
def _as_if_remote(monkeypatch):
    monkeypatch.setenv("PLAIT_SHARED_MEMORY", "0")


def upload(client, start, stop, data=DATA, tensor=0):
    """Gives the reply to the last chunk."""
    for offset in range(start, stop, MIB):
        reply = client.ask(data[offset : offset + MIB], chunk=pb.Chunk(tensor=tensor, offset=offset))
    return reply


def download(client, start, stop):
    received = b""
    for offset in range(start, stop, MIB):
        assert client.ask(credit=pb.Credit(chunks=1)).chunk.offset == offset
        received += client.payload
    return received


def begin_upload(client):
    client.run(RELU)
    upload(client, 0, MOST)
    assert client.status().jobs_running == 1


def finish_upload(client, attempts):
    assert upload(client, MOST, len(DATA)).result.report.attempts == attempts
    assert download(client, 0, len(DATA)) == RESULT


@pytest.mark.parametrize("shared", ["0", "64M"], ids=["remote_workers", "local_workers"])
def test_workers_begin_before_the_last_chunk(site, monkeypatch, shared):
    monkeypatch.setenv("PLAIT_SHARED_MEMORY", shared)
    site.serve(workers=2)
    with Client(site.address) as client:
        begin_upload(client)
        finish_upload(client, attempts=1)
        assert max(worker.jobs for worker in client.status().workers) == 1


def test_a_stalled_upload_gives_its_workers_to_other_jobs(site):
    site.serve(workers=2)
    with Client(site.address) as client:
        begin_upload(client)
        assert sharded_product(site.connect())["workers"] == 2
        assert client.status().jobs_running == 0
        finish_upload(client, attempts=1)


def test_a_stalled_upload_lets_a_worker_join(site):
    site.serve(workers=1)
    with Client(site.address) as client:
        begin_upload(client)
        site.add_worker()
        wait_for_workers(site.connect(), 2)
        finish_upload(client, attempts=1)


def test_a_worker_that_dies_during_the_upload(site):
    site.serve()
    doomed = site.add_worker()
    wait_for_workers(site.connect(), 1)
    with Client(site.address) as client:
        begin_upload(client)
        doomed.kill()
        client.wait_for(jobs_running=0)
        site.add_worker()
        finish_upload(client, attempts=2)
        assert client.status().jobs_retried == 1


def test_a_stalled_upload_does_not_pin_a_deleted_tensor(site):
    site.serve(workers=1)
    other = site.connect()
    large = plait.zeros((35 * 1024, 1024), "f32")
    other.keep(large, "w", durable=False)
    inputs = [argument("x", *VALUES.shape), pb.Input(name="w", resident="w")]
    with Client(site.address) as client:
        client.run(job(inputs, [node("relu"), node("sum", "w", "z")], "y z"))
        upload(client, 0, MOST)
        assert client.status().jobs_running == 1
        other.delete("w")
        other.keep(large, "v", durable=False)
        assert_error(upload(client, MOST, len(DATA)), "NOT_FOUND", "'w'")


def test_a_profile_leaves_out_the_upload(site):
    site.serve(workers=1)
    with Client(site.address) as client:
        client.ask(run=pb.Run(job=RELU, profile=True))
        upload(client, 0, MOST)
        assert client.status().jobs_running == 0
        finish_upload(client, attempts=1)


def test_a_bad_chunk_or_a_cancellation_frees_the_workers(site):
    site.serve(workers=2)
    with Client(site.address) as client:
        begin_upload(client)
        assert_error(client.ask(bytes(8), chunk=pb.Chunk()), "INVALID", "chunk")
        assert_error(upload(client, MOST, len(DATA)), "NOT_FOUND")
        client.wait_for(jobs_running=0)
        begin_upload(client)
        assert client.ask(id=2, cancel=1).HasField("done")
        assert_error(client.receive(), "CANCELLED")
        client.assert_works()


def test_what_every_wave_needs_is_asked_for_first(site):
    site.serve(workers=1)
    weights = whole_numbers(1024, 256)
    product = job([argument("x", *VALUES.shape), argument("w", *weights.shape)], [node("matmul", "x w")])
    with Client(site.address) as client:
        assert client.ask(run=pb.Run(job=product, takes_order=True)).credit.order == [1, 0]
        upload(client, 0, weights.nbytes, weights.tobytes(), tensor=1)
        upload(client, 0, MOST)
        assert client.status().jobs_running == 1
        assert upload(client, MOST, len(DATA)).HasField("result")
        assert download(client, 0, 4 * MIB) == (VALUES @ weights).tobytes()


def relu_then_endless():
    inputs = [argument("x", *VALUES.shape), tensor("t0", np.zeros((256, 256)))]
    nodes = [node("relu"), node("broadcast_to", "t0", "t1", shape=[32, 256, 256])]
    nodes += [node("matmul", f"t{i} t0", f"t{i + 1}") for i in range(1, 5000)]
    return pb.Run(job=job(inputs, [*nodes, node("sum", "t5000", "z")], "y z"), takes_preview=True)


def test_outputs_come_while_the_job_runs_and_start_over_with_its_next_attempt(site):
    site.serve()
    doomed = site.add_worker()
    wait_for_workers(site.connect(), 1)
    with Client(site.address) as client:
        client.ask(run=relu_then_endless())
        preview = upload(client, 0, len(DATA)).preview
        assert [tuple(output.shape) for output in preview.outputs] == [VALUES.shape, ()]
        assert download(client, 0, 3 * MIB) == RESULT[: 3 * MIB]
        doomed.kill()
        site.add_worker()
        assert client.receive().preview == preview
        assert download(client, 0, len(DATA)) == RESULT
        assert client.status().jobs_running == 1
        assert client.ask(id=2, cancel=1).HasField("done")
        assert_error(client.receive(), "CANCELLED")


def test_the_last_chunk_follows_the_result(site):
    site.serve(workers=2)
    with Client(site.address) as client:
        client.ask(run=pb.Run(job=RELU, takes_preview=True))
        assert upload(client, 0, len(DATA)).HasField("preview")
        client.send(credit=pb.Credit(chunks=16))
        replies = [(client.receive(), client.payload) for _ in range(17)]
        assert [reply.result.continues for reply, _ in replies[:-1]].count(True) == 1
        assert b"".join(payload or b"" for _, payload in replies) == RESULT


@pytest.mark.parametrize("workers", [1, 3])
def test_products_from_and_to_a_client(site, workers):
    site.serve(workers=workers)
    client = site.connect()
    weights, left, right = whole_numbers(1024, 512), whole_numbers(61, 256, 257), whole_numbers(61, 257, 255)
    first, second = client.run(plait.matmul(VALUES, weights), plait.matmul(left, right))
    np.testing.assert_array_equal(first, VALUES @ weights)
    np.testing.assert_array_equal(second, left @ right)


def slow_copy(square, steps):
    identity = np.eye(square.shape[0], dtype=np.float32)
    for _ in range(steps):
        square = plait.matmul(square, identity, split="k")
    return square


def test_a_client_takes_outputs_anew_when_a_worker_dies_after_some_have_come(site):
    site.serve()
    for _ in range(2):
        site.add_worker()
    pids = wait_for_workers(site.connect(), 2)
    relay = Relay(site.address)
    early = plait.relu(VALUES)
    future = site.connect(relay.address).submit(early, slow_copy(early[:256, :256], 1500))
    wait_for(lambda: len(relay.seen) > len(DATA) * 3 // 2, "outputs to come")
    freeze(pids[0])
    assert not future.done()
    os.kill(pids[0], signal.SIGKILL)
    first, second = future.result(PATIENCE)
    assert first.tobytes() == RESULT
    np.testing.assert_array_equal(second, first[:256, :256])
    assert future.report()["attempts"] == 2
    relay.close()


def test_a_job_that_fails_late_leaves_the_callers_array_alone(site):
    site.serve(workers=1)
    early = plait.relu(VALUES)
    failing = plait.take(slow_copy(early[:256, :256], 200), np.array([999]))
    out = np.full(VALUES.shape, 7, np.float32)
    with pytest.raises(plait.Error, match="take"):
        site.connect().run(early, failing, out=(out, None))
    assert (out == 7).all()
