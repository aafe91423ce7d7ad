"""The package's generated code, its examples and its manual."""

import os
import subprocess
import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

import plait
from plait import plait_pb2

ROOT = Path(__file__).parents[2]


def drop_json_names(messages):
    for message in messages:
        drop_json_names(message.nested_type)
        for field in message.field:
            field.ClearField("json_name")


def test_the_generated_module_matches_the_proto_file(tmp_path):
    """If not, run the protoc command that docs/python.md gives."""
    command = ["protoc-c", "-Iproto", f"--descriptor_set_out={tmp_path}/set", "proto/plait.proto"]
    subprocess.run(command, cwd=ROOT, check=True)
    (expected,) = FileDescriptorSet.FromString((tmp_path / "set").read_bytes()).file
    drop_json_names(expected.message_type)
    assert FileDescriptorProto.FromString(plait_pb2.DESCRIPTOR.serialized_pb) == expected


def test_the_package_has_the_programs_version():
    assert plait.__version__ in subprocess.check_output(["plait", "--version"], text=True).split()


def run_example(name, *arguments, path):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    return subprocess.check_output(command, text=True, env={**os.environ, "PYTHONPATH": str(path)})


def test_the_demo():
    printed = run_example("demo.py", path=ROOT / "client/python")
    assert printed.count("on 2 workers") == printed.count("matches NumPy") == 2


def test_the_example_without_the_package(pair, tmp_path):
    (tmp_path / "plait_pb2.py").write_bytes(Path(plait_pb2.__file__).read_bytes())
    assert run_example("raw_client.py", pair.address, path=tmp_path) == "(58.0, 64.0, 139.0, 154.0)\n"
