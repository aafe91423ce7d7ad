"""Options that are given as environment variables."""

import io
import json
import re

import numpy as np
import pytest
from cli_shell import SMALL, random
from safetensors.numpy import save_file

import plait


def test_variables_describe_a_cluster_and_options_override_them(shell):
    env = {
        "PLAIT_LISTEN": "tcp://127.0.0.1:0",
        "PLAIT_WORKERS": "3",
        "PLAIT_DEVICE": "cpu",
        "PLAIT_THREADS": "1",
        "PLAIT_MEMORY": "64M",
        "PLAIT_MAX_OPS": "1",
        "PLAIT_STATE": "",
        "PLAIT_INSECURE": "false",
    }
    server = shell.serve("--workers", 1, listen=[], env=env)
    with plait.connect(server.address) as client:
        [worker] = client.status()["workers"]
        assert (worker["threads"], worker["memory_total"]) == (1, 64 << 20)
        with pytest.raises(plait.Error, match="--max-ops"):
            client.run(plait.relu(plait.zeros([2], "float32")))
    assert shell.files() == []
    listed = shell.run("status", env={"PLAIT_CONNECT": server.address, "PLAIT_JSON": "1"})
    assert listed.stdout.startswith("{")


def test_a_variable_that_cannot_apply_is_passed_over(shell, client):
    env = {"PLAIT_DEVICE": "cpu", "PLAIT_WORKERS": "1", "PLAIT_ALLOW": "nowhere", "PLAIT_SPLIT": "bad"}
    assert client.check_product(env=env)["workers"] == 2
    shell.serve("--workers", 0, env=env)


@pytest.mark.parametrize(
    ("words", "env", "bits"),
    [
        (["--recipe", "recipe.json"], {"PLAIT_SCHEME": "int16", "PLAIT_BLOCK": "2", "PLAIT_ONLY": "no"}, 8),
        (["--scheme", "int16"], {"PLAIT_RECIPE": "recipe.json"}, 16),
        ([], {"PLAIT_RECIPE": "recipe.json", "PLAIT_SCHEME": "int16"}, 8),
    ],
)
def test_a_recipe_or_a_scheme_passes_over_the_variable_of_the_other(shell, words, env, bits):
    save_file({"w": random(4, 64)}, shell.folder / "model.safetensors")
    (shell.folder / "recipe.json").write_text(
        json.dumps({"version": 1, "tensors": {"w": {"scheme": "int8"}}})
    )
    [entry] = shell.json("quantize", "model.safetensors", "-o", "small.safetensors", *words, env=env)
    assert entry["bytes"] == 4 * (64 * bits // 8 + 4)


@pytest.mark.parametrize(
    ("words", "env", "goal"),
    [
        (["--weights", "memory=1"], {"PLAIT_FOR": "throughput"}, "custom"),
        (["--for", "memory"], {"PLAIT_WEIGHTS": "time=1"}, "memory"),
    ],
)
def test_a_goal_or_weights_pass_over_the_variable_of_the_other(client, words, env, goal):
    save_file({"w": random(4, 64)}, client.folder / "model.safetensors")
    report = client.json("tune", "model.safetensors", "--no-cache", *words, env=env)
    assert (report["goal"], report["rows"]) == (goal, 1)


def test_a_result_on_standard_output_passes_over_json_and_keep(shell):
    shell.save(x=random(5))
    env = {"PLAIT_JSON": "1", "PLAIT_KEEP": "kept"}
    result = shell.run("run", "relu", "x.npy", "-o", "/dev/stdout", *SMALL, env=env, text=False)
    stream = io.BytesIO(result.stdout)
    np.testing.assert_array_equal(np.load(stream), np.maximum(random(5), 0))
    assert stream.read() == b""


def test_a_job_file_passes_over_keep_and_output(client):
    client.save(x=random(5))
    job = {
        "inputs": [{"name": "x", "file": "x.npy"}],
        "nodes": [{"op": "relu", "inputs": ["x"], "outputs": ["y"]}],
        "outputs": [{"name": "y", "file": "y.npy"}],
    }
    (client.folder / "job.json").write_text(json.dumps(job))
    client.run("run", "job.json", env={"PLAIT_KEEP": "kept", "PLAIT_OUTPUT": "other.npy"})
    np.testing.assert_array_equal(client.load("y.npy"), np.maximum(random(5), 0))
    assert client.json("ls") == [] and not (client.folder / "other.npy").exists()


def test_typed_options_pass_over_shared_cluster_and_limits(client):
    client.save(x=random(5))
    client.run("put", "x.npy", "--name", "sent", env={"PLAIT_SHARED": "1"})
    assert [tensor["name"] for tensor in client.json("ls")] == ["sent"]
    plan = client.run(
        "explain", "relu", "x.npy", "--workers", 3, *SMALL, env={"PLAIT_CLUSTER": "absent.json"}
    )
    assert "3 workers" in plan.stdout
    report = client.json("bench", "relu", "--quick", "--repeats", 1, *SMALL, env={"PLAIT_LIMITS": "1"})
    assert {case["op"] for case in report["cases"]} == {"relu"}


@pytest.mark.parametrize("command", ["serve", "worker"])
def test_every_option_with_a_checked_value_reads_its_variable(shell, command):
    listed = re.findall(r"^  --([a-z-]+)(?: ([A-Z:]+))?", shell.run(command, "--help").stdout, re.MULTILINE)
    checked = [
        name for name, value in listed if value in ("", "N", "PID", "SECONDS", "SIZE", "LEVEL", "FORMAT")
    ]
    assert len(checked) >= 7
    for name in [*checked, "http"]:
        variable = "PLAIT_" + name.upper().replace("-", "_")
        message = shell.refuses(command, status=2, env={variable: "bogus"})
        assert variable in message and "'bogus'" in message


def test_a_private_cluster_leaves_the_state_folder_and_the_port_to_the_service(shell, monkeypatch):
    monkeypatch.setenv("PLAIT_STATE", str(shell.folder / "state"))
    monkeypatch.setenv("PLAIT_HTTP", "bogus")
    with plait.local(1, threads=1, device="cpu") as cluster:
        assert len(cluster.status()["workers"]) == 1
    shell.check_product(*SMALL, env={"PLAIT_STATE": "state", "PLAIT_HTTP": "bogus"})
    assert not (shell.folder / "state").exists()
