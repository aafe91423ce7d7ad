"""Options that are given as environment variables."""

import re

import pytest
from cli_shell import SMALL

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
