"""A matmul with nothing but pyzmq and the .proto file: one request and one reply.

Make plait_pb2.py with `protoc -I proto --python_out=examples proto/plait.proto`, start `plait serve`, and run
`python examples/raw_client.py [ADDRESS]`.
"""

import struct
import sys

import plait_pb2 as pb
import zmq


def matrix(name: str, shape: list[int], values: range) -> pb.Input:
    """Tensor bytes are row-major and little-endian."""
    return pb.Input(name=name, dtype=pb.F32, shape=shape, data=struct.pack(f"<{len(values)}f", *values))


job = pb.Job(
    inputs=[matrix("a", [2, 3], range(1, 7)), matrix("b", [3, 2], range(7, 13))],
    nodes=[pb.Node(op="matmul", inputs=["a", "b"], outputs=["c"])],
    outputs=[pb.Output(name="c")],
)

with zmq.Context() as context, context.socket(zmq.REQ) as socket:
    socket.linger = 0
    socket.connect(sys.argv[1] if len(sys.argv) > 1 else "tcp://127.0.0.1:7440")
    socket.send(pb.Request(version=1, id=1, run=pb.Run(job=job)).SerializeToString())
    if not socket.poll(10_000):
        sys.exit("no reply; is `plait serve` running?")
    reply = pb.Reply.FromString(socket.recv())

if reply.HasField("error"):
    sys.exit(reply.error.message)

# Outputs of over 1 MiB come in chunks instead; docs/protocol.md tells how.
(product,) = reply.result.outputs
print(struct.unpack("<4f", product.data))
