"""A client that speaks the protocol by hand, and so can speak it wrongly."""

import time

import numpy as np
import zmq

from plait import plait_pb2 as pb

PATIENCE_SECONDS = 60
MIB = 1 << 20


class Client:
    def __init__(self, address, kind=zmq.DEALER, identity=None):
        self.socket = zmq.Context.instance().socket(kind)
        self.socket.linger = 0
        self.socket.rcvtimeo = PATIENCE_SECONDS * 1000
        if identity:
            self.socket.identity = identity
        self.socket.connect(address)
        self.payload = None  # of the last reply

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.socket.close()

    def send(self, *payload, id=1, version=1, **body):
        self.socket.send_multipart([pb.Request(version=version, id=id, **body).SerializeToString(), *payload])

    def receive(self):
        envelope, *rest = self.socket.recv_multipart()
        self.payload = rest[0] if rest else None
        reply = pb.Reply.FromString(envelope)
        assert reply.version == 1
        return reply

    def ask(self, *payload, id=1, **body):
        self.send(*payload, id=id, **body)
        reply = self.receive()
        assert reply.id == id
        return reply

    def run(self, job, *arguments, id=1):
        return self.ask(id=id, run=pb.Run(job=job, arguments=arguments))

    def status(self):
        return self.ask(id=999, status=pb.Empty()).status

    def wait_for(self, **figures):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while any(getattr(self.status(), name) != value for name, value in figures.items()):
            assert time.monotonic() < deadline, self.status()
            time.sleep(0.01)

    def assert_works(self):
        inputs = [tensor("a", [[1, 2], [3, 4]]), tensor("b", [1, 1])]
        reply = self.run(job(inputs, [node("matmul", "a b", "y", split="k")]), id=998)
        assert reply.HasField("result"), reply
        assert list(np.frombuffer(reply.result.outputs[0].data, np.float32)) == [3, 7]


def tensor(name, values):
    array = np.array(values, np.float32)
    return pb.Input(name=name, dtype=pb.F32, shape=array.shape, data=array.tobytes())


def argument(name, *shape):
    return pb.Input(name=name, dtype=pb.F32, shape=shape)


def attribute(value):
    if isinstance(value, pb.Attribute):
        return value
    if isinstance(value, list):
        return pb.Attribute(integers=pb.Integers(values=value))
    return pb.Attribute(**{{bool: "flag", int: "integer", float: "number", str: "text"}[type(value)]: value})


def node(op, inputs="x", outputs="y", **attributes):
    given = {name: attribute(value) for name, value in attributes.items()}
    return pb.Node(op=op, inputs=inputs.split(), outputs=outputs.split(), attributes=given)


def job(inputs, nodes=(), outputs="y", keep=None):
    return pb.Job(inputs=inputs, nodes=nodes, outputs=[pb.Output(name=x, keep=keep) for x in outputs.split()])


def assert_error(reply, code, *words):
    assert reply.HasField("error"), reply
    assert pb.Error.Code.Name(reply.error.code) == code, reply
    for word in words:
        assert word in reply.error.message
