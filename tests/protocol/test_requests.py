"""Requests that are wrong in every way. Each gets an error, and the next job works."""

import os

import numpy as np
import pytest
import zmq
from raw import Client, argument, assert_error, job, node, tensor

from plait import plait_pb2 as pb

EFFORT = float(os.environ.get("PLAIT_TEST_EFFORT", "1"))
X = tensor("x", [[1, 2], [3, 4]])
LARGEST, LEAST = 2**63 - 1, -(2**63)


@pytest.fixture(params=[zmq.REQ, zmq.DEALER], ids=["req", "dealer"])
def client(request, pair):
    with Client(pair.address, request.param) as client:
        yield client
        client.assert_works()


def only_input(**fields):
    return job([pb.Input(name="y", **fields)])


def only_node(*arguments, **attributes):
    return job([X], [node(*arguments, **attributes)])


BAD_JOBS = {
    "dtype 9999": (only_input(dtype=9999, shape=[1], data=bytes(4)), "INVALID", "9999"),
    "no dtype": (only_input(shape=[1], data=bytes(4)), "INVALID", "dtype"),
    "short data": (only_input(dtype=pb.F32, shape=[2, 2], data=bytes(12)), "INVALID", "12"),
    "long data": (only_input(dtype=pb.F32, shape=[2, 2], data=bytes(17)), "INVALID", "17"),
    "huge shape": (only_input(dtype=pb.F32, shape=[2**32, 2**32]), "INVALID", "4294967296"),
    "negative size": (only_input(dtype=pb.F32, shape=[-1]), "INVALID", "-1"),
    "many axes": (only_input(dtype=pb.F32, shape=[1] * 100), "INVALID", "axes"),
    "a file": (only_input(file="x.npy"), "INVALID", "file"),
    "unknown resident": (only_input(resident="absent"), "NOT_FOUND", "absent"),
    "unknown id": (only_input(resident_id=2**63), "NOT_FOUND", ""),
    "nameless input": (job([tensor("", 1)], outputs=""), "INVALID", "input 0"),
    "defined twice": (job([X, X], outputs="x"), "INVALID", "twice"),
    "redefined": (job([X], [node("relu", "x", "x")], "x"), "INVALID", "twice"),
    "unknown input": (only_node("add", "x ghost"), "NOT_FOUND", "ghost"),
    "unknown output": (job([X], outputs="ghost"), "NOT_FOUND", "ghost"),
    "cycle": (job([X], [node("add", "x z", "y"), node("relu", "y", "z")]), "INVALID", "cycle"),
    "own input": (only_node("relu", "y"), "INVALID", "cycle"),
    "unknown op": (only_node("convolve"), "UNSUPPORTED", "convolve"),
    "too few inputs": (only_node("matmul"), "INVALID", "missing"),
    "too many inputs": (only_node("relu", "x x"), "INVALID", "inputs"),
    "too many outputs": (only_node("relu", "x", "y z"), "INVALID", "outputs"),
    "no outputs": (only_node("append", "x x", ""), "INVALID", "append"),
    "unknown attribute": (only_node("softmax", dim=0), "INVALID", "dim"),
    "empty attribute": (only_node("softmax", axis=pb.Attribute()), "INVALID", "axis"),
    "mistyped attribute": (only_node("softmax", axis="last"), "INVALID", "axis"),
    "missing attribute": (only_node("top_k", "x", "y z"), "INVALID", "k"),
    "NaN attribute": (only_node("matmul", "x x", alpha=float("nan")), "INVALID", "alpha"),
    "far axis": (only_node("softmax", axis=LEAST), "INVALID", "axis"),
    "far index": (only_node("index", axis=0, index=LEAST), "INVALID", "range"),
    "repeated axis": (only_node("transpose", axes=[0, 0]), "INVALID", "transpose"),
    "overflowing reshape": (only_node("reshape", shape=[2**62 + 1, 4]), "INVALID", "reshape"),
    "overflowing zeros": (only_node("zeros", "", shape=[2**40, 2**40], dtype="f32"), "INVALID", "zeros"),
    "enormous zeros": (only_node("zeros", "", shape=[2**20, 2**24], dtype="f32"), "OUT_OF_MEMORY", "TiB"),
    "mismatch": (job([X, tensor("v", [1, 2, 3])], [node("matmul", "x v")]), "INVALID", "2 and 3"),
    "append to an array": (only_node("append", "x x", axis=0), "INVALID", "resident"),
    "bad name": (job([X], outputs="x", keep=pb.Keep(name="a\nb")), "INVALID", "name"),
}


@pytest.mark.parametrize("name", BAD_JOBS)
def test_a_bad_job(client, name):
    bad, code, word = BAD_JOBS[name]
    assert_error(client.run(bad), code, word)
    reply = client.ask(prepare=bad)
    if reply.HasField("function"):
        reply = client.ask(run=pb.Run(function=reply.function))
    assert_error(reply, code, word)


def test_an_empty_job(client):
    assert client.run(pb.Job()).HasField("result")


def test_wrong_arguments(client):
    relu = job([argument("x", 2)], [node("relu")])
    assert_error(client.run(relu, bytes(4)), "INVALID", "8 bytes")
    assert_error(client.run(relu, bytes(8), bytes(8)), "INVALID", "arguments")


@pytest.mark.parametrize("version", [0, 2, 2**32 - 1])
def test_a_wrong_version(client, version):
    assert_error(client.ask(id=7, version=version, ping=pb.Empty()), "UNSUPPORTED", f"version {version}")


def test_requests_about_nothing(client):
    assert_error(client.ask(), "UNSUPPORTED", "body")
    assert_error(client.ask(run=pb.Run()), "INVALID", "neither")
    assert_error(client.ask(run=pb.Run(function=5)), "NOT_FOUND", "function")
    assert_error(client.ask(bytes(4), chunk=pb.Chunk()), "NOT_FOUND")
    assert_error(client.ask(credit=pb.Credit(chunks=1)), "NOT_FOUND")
    assert_error(client.ask(delete="absent"), "NOT_FOUND", "absent")
    assert client.ask(cancel=12345).HasField("done")
    assert client.ask(release=pb.Release(residents=[0, 2**60], functions=[0, 9])).HasField("done")


def test_fields_from_a_later_release_are_ignored(client):
    unknown_field = b"\xf8\x7f\x01"
    client.socket.send(pb.Request(version=1, id=3, ping=pb.Empty()).SerializeToString() + unknown_field)
    assert client.receive().HasField("done")


def test_a_released_function_is_gone(client):
    function = client.ask(prepare=only_node("relu")).function
    assert client.ask(run=pb.Run(function=function)).HasField("result")
    client.ask(release=pb.Release(functions=[function]))
    assert_error(client.ask(run=pb.Run(function=function)), "NOT_FOUND")


def test_unnamed_residents_and_functions_are_private(client, pair):
    identifier = client.run(job([X], outputs="x", keep=pb.Keep())).result.outputs[0].id
    function = client.ask(prepare=only_node("relu")).function
    with Client(pair.address) as other:
        assert_error(other.run(only_input(resident_id=identifier)), "NOT_FOUND")
        assert_error(other.ask(run=pb.Run(function=function)), "NOT_FOUND")
        other.ask(release=pb.Release(residents=[identifier]))
    assert client.run(only_input(resident_id=identifier)).result.outputs[0].data == X.data


def test_misuse_of_a_resident(client):
    identifier = client.run(job([X], outputs="x", keep=pb.Keep())).result.outputs[0].id
    resident, twin = (pb.Input(name=name, resident_id=identifier) for name in "rs")
    forked = [node("append", "r x", "y", axis=0), node("append", "r x", "z", axis=0)]
    assert_error(client.run(job([resident, X], forked)), "INVALID", "already changed")
    assert_error(client.run(job([resident, twin], outputs="r")), "INVALID", "earlier input")
    assert_error(
        client.run(only_input(resident_id=identifier, dtype=pb.F32, shape=[-1, 3])), "INVALID", "[2, 2]"
    )
    assert client.run(only_input(resident_id=identifier)).result.outputs[0].data == X.data


@pytest.mark.parametrize(
    "frames",
    [
        [b""],
        [b"GET / HTTP/1.1\r\n\r\n"],
        [b"\xff" * 100_000],
        [b"\x08\x01\x1a\xff\xff\xff\xff\x07"],
        [pb.Request(version=1, ping=pb.Empty()).SerializeToString(), b"", b"", b""],
    ],
    ids=["empty", "text", "ones", "lying length", "extra frames"],
)
def test_garbage(client, frames):
    client.socket.send_multipart(frames)
    assert client.receive().error.code in (pb.Error.INVALID, pb.Error.UNSUPPORTED)


def test_too_many_parts(client):
    swarm = pb.Job.FromString(b"\x0a\x00" * 1_500_000)
    assert_error(client.ask(id=0, prepare=swarm), "INVALID", "too many parts")


def test_text_that_is_not_utf8_gives_a_reply_that_is(client):
    request = pb.Request(version=1, run=pb.Run(job=only_node("@@@@"))).SerializeToString()
    client.socket.send(request.replace(b"@@@@", b"\xff\xc3\xe2\x82"))
    assert_error(client.receive(), "UNSUPPORTED")
    assert_error(client.run(only_node("é" * 2000)), "UNSUPPORTED")


def ask_and_drop(client, message):
    """Sends any bytes as a request, and ends whatever job they start."""
    client.socket.send(message)
    reply = client.receive()
    assert reply.error.code not in (pb.Error.INTERNAL, pb.Error.UNAVAILABLE), (message, reply)
    if reply.HasField("credit") or reply.result.streamed:
        client.send(id=reply.id + 1 & LARGEST, cancel=reply.id)
        for _ in range(2 if reply.HasField("credit") else 1):
            client.receive()
    return reply.WhichOneof("body")


def test_damaged_messages(pair):
    nodes = [
        node("matmul", "x x", "a", split="k", alpha=2.0),
        node("attention", "a x x", "b", causal=True, window=1),
        node("reshape", "b", "c", shape=[4, -1]),
        node("slice", "c", "y", axis=0, start=1, step=2),
    ]
    whole = pb.Request(version=1, id=1, run=pb.Run(job=job([X], nodes))).SerializeToString()
    rng = np.random.default_rng(0)
    with Client(pair.address) as client:
        outcomes = {ask_and_drop(client, whole[:length]) for length in range(1, len(whole) + 1)}
        for _ in range(int(1500 * EFFORT)):
            damaged = bytearray(whole)
            for position in rng.integers(len(whole), size=rng.integers(1, 4)):
                damaged[position] = rng.integers(256)
            outcomes.add(ask_and_drop(client, bytes(damaged)))
        assert {"result", "error"} <= outcomes
        client.assert_works()


EXTREME_USES = [
    ("slice", "x", "y", ["axis", "start", "stop", "step"]),
    ("index", "x", "y", ["axis", "index"]),
    ("expand_dims", "x", "y", ["axis"]),
    ("top_k", "x", "y z", ["axis", "k"]),
    ("concat", "x x", "y", ["axis"]),
    ("sum", "x", "y", ["axis"]),
    ("remove", "r", "y", ["axis", "start", "stop"]),
    ("attention", "x x x", "y", ["window"]),
    ("reshape", "x", "y", ["shape"]),
    ("broadcast_to", "x", "y", ["shape"]),
    ("transpose", "x", "y", ["axes"]),
]


@pytest.mark.parametrize(
    ("op", "inputs", "outputs", "names"), EXTREME_USES, ids=[use[0] for use in EXTREME_USES]
)
def test_extreme_attributes(pair, op, inputs, outputs, names):
    """Mostly for the sanitizers, which see an overflow even where the answer comes out right."""
    rng = np.random.default_rng(0)

    def number():
        return int(rng.choice([0, 0, 1, 1, -1, 2, 2, -3, 2**61, LARGEST, LEAST, LEAST + 1]))

    def choose(name):
        return [number() for _ in range(rng.integers(4))] if name in ("shape", "axes") else number()

    with Client(pair.address) as client:
        for _ in range(int(100 * EFFORT)):
            x = X if rng.random() < 0.7 else tensor("x", np.zeros((0, 2)))
            kept = client.run(job([x], outputs="x", keep=pb.Keep())).result.outputs[0].id
            attributes = {name: choose(name) for name in names}
            if op == "attention":
                attributes["causal"] = True
            extreme = job(
                [x, pb.Input(name="r", resident_id=kept)], [node(op, inputs, outputs, **attributes)]
            )
            ask_and_drop(client, pb.Request(version=1, id=1, run=pb.Run(job=extreme)).SerializeToString())
        client.assert_works()
