"""Chunks and credits, used well and badly, and clients that stall or vanish."""

import gc

import numpy as np
import pytest
import zmq
from raw import MIB, Client, argument, assert_error, job, node, tensor

from plait import plait_pb2 as pb

VALUES = np.arange(3 * MIB // 4 + 5, dtype=np.float32)
DATA = VALUES.tobytes()
RELU = job([argument("x", len(VALUES))], [node("relu")])
ZEROS = job([], [node("zeros", "", shape=[40 * MIB], dtype="u8")])


@pytest.fixture
def client(pair):
    with Client(pair.address) as client:
        yield client
        client.assert_works()


def endless_job():
    inputs = [tensor("t0", np.zeros((256, 256)))]
    nodes = [node("broadcast_to", "t0", "t1", shape=[32, 256, 256])]
    nodes += [node("matmul", f"t{i} t0", f"t{i + 1}", split="m") for i in range(1, 5000)]
    return job(inputs, [*nodes, node("sum", "t5000")])


@pytest.mark.parametrize("kind", [zmq.REQ, zmq.DEALER], ids=["req", "dealer"])
def test_one_chunk_at_a_time(pair, kind):
    with Client(pair.address, kind) as client:
        reply, step = client.run(RELU), 700_004
        for offset in range(0, len(DATA), step):
            assert reply.credit.chunks > 0
            reply = client.ask(DATA[offset : offset + step], chunk=pb.Chunk(offset=offset))
        assert reply.result.streamed
        received = b""
        while len(received) < len(DATA):
            assert client.ask(credit=pb.Credit(chunks=1)).chunk.offset == len(received)
            assert len(client.payload) <= MIB
            received += client.payload
        assert received == DATA
        assert_error(client.ask(credit=pb.Credit(chunks=1)), "NOT_FOUND")


@pytest.mark.parametrize(
    ("payload", "chunk"),
    [
        ([bytes(8)], pb.Chunk(offset=0)),
        ([bytes(8)], pb.Chunk(offset=16)),
        ([bytes(8)], pb.Chunk(offset=2**64 - 8)),
        ([bytes(8)], pb.Chunk(tensor=1, offset=8)),
        ([bytes(8)], pb.Chunk(tensor=2**32 - 1, offset=8)),
        ([bytes(7)], pb.Chunk(offset=8)),
        ([DATA], pb.Chunk(offset=8)),
        ([b""], pb.Chunk(offset=8)),
        ([], pb.Chunk(offset=8)),
    ],
    ids=["again", "gap", "far", "tensor", "far tensor", "torn element", "too long", "empty", "no payload"],
)
def test_a_bad_chunk_ends_its_job(client, payload, chunk):
    client.run(RELU)
    assert client.ask(bytes(8), chunk=pb.Chunk()).HasField("credit")
    assert_error(client.ask(*payload, chunk=chunk), "INVALID", "chunk")
    assert_error(client.ask(bytes(8), chunk=pb.Chunk(offset=8)), "NOT_FOUND")


def test_an_error_ends_a_job_whatever_it_answers(client):
    client.run(RELU)
    assert_error(client.ask(bytes(8), b"extra", chunk=pb.Chunk()), "INVALID")
    assert_error(client.ask(bytes(8), chunk=pb.Chunk()), "NOT_FOUND")


def test_an_oversized_chunk(client):
    client.run(job([argument("y", 8 * MIB)]))
    assert_error(client.ask(bytes(17 * MIB), chunk=pb.Chunk()), "INVALID", "16.0 MiB")


def test_a_doomed_job_is_refused_before_its_upload(client):
    assert_error(client.run(job([argument("x", 10**4, 10**3)], [node("matmul", "x x")])), "INVALID", "inner")


def test_an_upload_that_no_disk_holds(client):
    reply = client.run(job([argument("y", 2**44)], keep=pb.Keep()))
    if reply.HasField("credit"):
        reply = client.ask(bytes(8), chunk=pb.Chunk())
    assert_error(reply, "OUT_OF_MEMORY", "TiB")


@pytest.mark.parametrize("chunks", [0, 17, 2**32 - 1])
def test_a_bad_credit_ends_its_job(client, chunks):
    assert client.run(ZEROS).result.streamed
    assert_error(client.ask(credit=pb.Credit(chunks=chunks)), "INVALID", "credit")
    assert_error(client.ask(credit=pb.Credit(chunks=1)), "NOT_FOUND")


def test_no_more_chunks_come_than_were_asked_for(client):
    client.run(ZEROS)
    client.send(credit=pb.Credit(chunks=3))
    assert [client.receive().chunk.offset for _ in range(3)] == [0, MIB, 2 * MIB]
    assert client.ask(id=2, cancel=1).HasField("done")
    assert_error(client.ask(credit=pb.Credit(chunks=1)), "NOT_FOUND")


def test_an_id_in_use_is_refused_and_its_job_goes_on(client):
    client.run(job([argument("y", 2)]))
    assert_error(client.run(RELU), "INVALID", "under way")
    assert client.ask(DATA[:8], chunk=pb.Chunk()).result.outputs[0].data == DATA[:8]


def test_cancelling_an_upload_frees_the_jobs_behind_it(client):
    client.run(RELU)
    client.send(id=2, run=pb.Run(job=job([tensor("y", 1)])))
    assert client.ask(id=3, cancel=1).HasField("done")
    assert_error(client.receive(), "CANCELLED")
    assert client.receive().result.outputs[0].data == tensor("y", 1).data


def stall_in_upload(client):
    client.run(job([argument("y", len(VALUES))], keep=pb.Keep(name="partial")))
    client.ask(DATA[:MIB], chunk=pb.Chunk())


def stall_in_download(client):
    client.run(ZEROS)
    client.send(credit=pb.Credit(chunks=16))


def leave_replies_unread(client):
    for identifier in range(300):
        client.send(id=identifier, run=pb.Run(job=job([], [node("zeros", "", shape=[50_000], dtype="u8")])))


def leave_jobs_running(client):
    client.send(id=1, run=pb.Run(job=endless_job()))
    client.send(id=2, run=pb.Run(job=job([tensor("y", 1)], keep=pb.Keep(name="partial"))))
    client.wait_for(jobs_running=1)


STALLS = [stall_in_upload, stall_in_download, leave_replies_unread]


@pytest.mark.parametrize("stall", STALLS)
def test_a_stalled_client_holds_up_no_other(client, pair, stall):
    with Client(pair.address) as stalled:
        stall(stalled)
        client.assert_works()


@pytest.mark.parametrize("stall", [*STALLS, leave_jobs_running])
def test_a_vanished_client_leaves_nothing(client, pair, stall):
    gc.collect()  # of handles that other tests left
    client.wait_for(clients=2, residents=0)
    with Client(pair.address) as vanishing:
        vanishing.run(job([tensor("x", [1, 2])], [node("relu")], keep=pb.Keep()))
        assert client.status().residents == 1
        stall(vanishing)
    client.wait_for(clients=2, residents=0, jobs_waiting=0, jobs_running=0)
    assert [worker.memory_held for worker in client.status().workers] == [0, 0]


def test_clients_that_come_and_go_at_once(client, pair):
    for _ in range(100):
        with Client(pair.address) as brief:
            brief.socket.linger = 1000
            brief.send(run=pb.Run(job=job([tensor("x", [1, 2])], [node("relu")], keep=pb.Keep())))
    client.wait_for(clients=2, residents=0, jobs_waiting=0, jobs_running=0)


def test_a_client_that_returns_under_its_identity_starts_afresh(client, pair):
    with Client(pair.address, identity=b"same") as first:
        stall_in_upload(first)
        client.wait_for(jobs_waiting=1)
    client.wait_for(jobs_waiting=0)
    with Client(pair.address, identity=b"same") as second:
        assert_error(second.ask(DATA[MIB : 2 * MIB], chunk=pb.Chunk(offset=MIB)), "NOT_FOUND")
        second.assert_works()
