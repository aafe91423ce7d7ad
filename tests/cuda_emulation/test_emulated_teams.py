"""Clusters of emulated GPUs: which transport they choose, and how they fail."""

import json
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest

import plait

MIB = 1 << 20


@pytest.fixture(autouse=True)
def emulation(monkeypatch):
    build = Path(os.environ.get("PLAIT_BUILD", Path(__file__).parents[2] / "build"))
    monkeypatch.setenv("PLAIT_MODULE_PATH", str(build / "lib" / "emulated"))
    monkeypatch.setenv("EMULATED_GPUS", "3")
    monkeypatch.setenv("EMULATED_GPU_MIB", "64")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def sum_across_workers(cluster):
    """Runs a product whose partial sums must cross between the workers, and gives its report."""
    rng = np.random.default_rng(0)
    a = rng.integers(-9, 9, (37, 50)).astype(np.float32)
    b = rng.integers(-9, 9, (50, 21)).astype(np.float32)
    job = cluster.submit(plait.matmul(a, b, split="k"))
    np.testing.assert_array_equal(job.result(timeout=120), a @ b)
    return job.report()


def workers_of(cluster, field):
    return sorted(worker[field] for worker in cluster.status()["workers"])


@pytest.mark.parametrize(
    ("device", "backends", "transport"),
    [
        ("cuda", ["cuda"] * 3, "nccl"),
        ("auto", ["cuda"] * 2, "nccl"),
        ("cuda:2,cuda:0", ["cuda"] * 2, "nccl"),
        ("cuda:1", ["cuda"] * 2, "mpi"),
        ("cuda:0,cuda:1,cuda:0", ["cuda"] * 3, "mpi"),
        ("cuda,cpu", ["cpu", "cuda"], "mpi"),
        ("cpu,cuda", ["cpu", "cuda"], "mpi"),
    ],
)
def test_nccl_is_used_if_each_worker_has_its_own_gpu(private_cluster, device, backends, transport):
    cluster = private_cluster(len(backends), device=device)
    assert workers_of(cluster, "backend") == backends
    report = sum_across_workers(cluster)
    assert (report["workers"], report["transport"]) == (len(backends), transport)


def test_workers_share_the_only_visible_gpu(private_cluster, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2")
    cluster = private_cluster(2, device="cuda")
    assert workers_of(cluster, "device") == ["Emulated GPU 2"] * 2
    assert sum_across_workers(cluster)["transport"] == "mpi"


def test_gpus_exchange_through_the_host_without_nccl(private_cluster, monkeypatch, tmp_path):
    (tmp_path / "libplait_cuda.so").symlink_to(Path(os.environ["PLAIT_MODULE_PATH"], "libplait_cuda.so"))
    monkeypatch.setenv("PLAIT_MODULE_PATH", str(tmp_path))
    cluster = private_cluster(2, device="cuda")
    assert sum_across_workers(cluster)["transport"] == "mpi"
    assert "not NCCL" in cluster.log()


@pytest.mark.parametrize(
    ("workers", "gpu_mib", "cap", "wanted_mib", "cause"),
    [
        (1, 64, None, 400, "memory"),
        (2, 64, None, 400, "memory"),
        # The cap allows it, so it is the GPU that refuses.
        (1, 320, 320 * MIB, 300, "cuda:0 has no room"),
    ],
)
def test_out_of_memory_fails_the_job_alone(private_cluster, monkeypatch, workers, gpu_mib, cap, wanted_mib, cause):
    monkeypatch.setenv("EMULATED_GPU_MIB", str(gpu_mib))
    cluster = private_cluster(workers, device="cuda", memory=cap)
    pids = workers_of(cluster, "pid")
    column = np.ones((wanted_mib * 16, 1), np.float32)
    row = np.ones((1, MIB // 64), np.float32)
    with pytest.raises(plait.Error, match=cause) as failure:
        cluster.run(plait.sum(plait.matmul(column, row)))
    assert failure.value.code == "out_of_memory"
    assert sum_across_workers(cluster)["workers"] == workers
    assert workers_of(cluster, "pid") == pids


def test_a_bad_index_before_an_exchange_fails_the_job_alone(private_cluster):
    cluster = private_cluster(2, device="cuda")
    pids = workers_of(cluster, "pid")
    rows = plait.take(np.ones((4, 6), np.float32), plait.add(np.array([0, 2]), np.array([0, 2])))
    with pytest.raises(plait.Error, match="4") as failure:
        cluster.run(plait.matmul(rows, np.ones((6, 3), np.float32), split="k"))
    assert failure.value.code == "invalid"
    assert sum_across_workers(cluster)["transport"] == "nccl"
    assert workers_of(cluster, "pid") == pids


def test_a_team_forms_anew_after_a_worker_dies(private_cluster):
    cluster = private_cluster(2, device="cuda")
    sum_across_workers(cluster)
    pids = workers_of(cluster, "pid")
    os.kill(pids[0], signal.SIGKILL)
    assert sum_across_workers(cluster)["transport"] == "nccl"
    assert pids[0] not in workers_of(cluster, "pid")


@pytest.mark.parametrize(
    ("environment", "device", "cause"),
    [
        ({"EMULATED_DRIVER": "0"}, "cuda", "no NVIDIA driver"),
        ({"EMULATED_GPUS": "0"}, "cuda", "shows no GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "cuda", "CUDA_VISIBLE_DEVICES"),
        ({}, "cuda:3", "there is no cuda:3"),
        ({"CUDA_VISIBLE_DEVICES": "2,7,0"}, "cuda:1", "there is no cuda:1"),
    ],
)
@pytest.mark.parametrize("workers", [1, 2])
def test_a_missing_gpu_is_an_error_and_never_the_cpu(monkeypatch, workers, environment, device, cause):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(plait.Error, match=cause), plait.local(workers, device=device):
        pass


def test_auto_takes_the_cpu_without_a_driver(private_cluster, monkeypatch):
    monkeypatch.setenv("EMULATED_DRIVER", "0")
    assert workers_of(private_cluster(1, device="auto"), "backend") == ["cpu"]


def test_devices_lists_the_visible_gpus_in_their_order(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    listing = subprocess.run(["plait", "devices", "--json"], capture_output=True, check=True, timeout=120)
    gpus = [device for device in json.loads(listing.stdout) if device["device"].startswith("cuda")]
    assert [(gpu["device"], gpu["name"]) for gpu in gpus] == [
        ("cuda:0", "Emulated GPU 2"),
        ("cuda:1", "Emulated GPU 0"),
    ]
