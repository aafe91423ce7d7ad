"""Naming, listing and choosing adapters, and installing the library behind them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import plait

GPU = os.environ.get("PLAIT_TEST_GPU", "webgpu")


def devices(*options):
    command = ["plait", "devices", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


def refusal(device):
    with pytest.raises(plait.Error) as caught, plait.local(1, device=device):
        pass
    return str(caught.value)


def test_devices_gives_the_adapters_own_limits_and_no_guess_at_its_memory(monkeypatch):
    monkeypatch.setenv("PLAIT_WEBGPU_BINDING_BYTES", "4096")
    adapter = next(device for device in json.loads(devices("--json")) if device["device"] == f"{GPU}:0")
    assert adapter["backend"] == GPU
    assert (adapter["memory_total"], adapter["memory_free"]) == (None, None)
    assert "bf16" in adapter["dtypes"] and "f64" not in adapter["dtypes"]
    limits = adapter["limits"]
    assert limits["buffer_bytes"] >= limits["binding_bytes"] >= 128 << 20
    assert limits["workgroup_bytes"] >= 16384 and limits["dispatch_groups"] >= 65535
    text = devices()
    assert f"{GPU}:0 cannot tell its memory" in text
    assert f"workgroup_threads {limits['workgroup_threads']}" in text


def test_auto_takes_metal_but_never_a_software_adapter(private_cluster, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    (worker,) = private_cluster(1, device="auto", memory=8 << 20).status()["workers"]
    assert worker["backend"] == ("metal" if sys.platform == "darwin" else "cpu")


def test_an_adapter_that_is_not_there_is_an_error():
    assert f"there is no {GPU}:99" in refusal(f"{GPU}:99")


def test_a_bad_limit_is_an_error(monkeypatch):
    monkeypatch.setenv("PLAIT_WEBGPU_BINDING_BYTES", "12")
    assert "PLAIT_WEBGPU_BINDING_BYTES must be a number of at least 4096" in refusal(GPU)


def test_an_empty_limit_counts_as_unset(monkeypatch):
    monkeypatch.setenv("PLAIT_WEBGPU_BINDING_BYTES", "")
    with plait.local(1, device=GPU) as cluster:
        assert [worker["backend"] for worker in cluster.status()["workers"]] == [GPU]


def test_a_build_without_the_module_says_so(monkeypatch, tmp_path):
    monkeypatch.setenv("PLAIT_MODULE_PATH", str(tmp_path))
    assert "has no webgpu module" in refusal(GPU)


if sys.platform != "darwin":

    def test_metal_is_an_error_that_points_to_webgpu():
        assert "Metal exists only on macOS; --device webgpu" in refusal("metal")

    def test_no_driver_is_an_error_and_never_the_cpu(monkeypatch, tmp_path):
        monkeypatch.setenv("VK_ICD_FILENAMES", str(tmp_path / "none.json"))
        assert "no Metal or Vulkan adapter" in refusal("webgpu")
        assert "no webgpu: " in devices()


def test_wgpu_is_installed_with_its_licences(tmp_path):
    build = Path(shutil.which("plait")).parents[1]
    subprocess.run(["cmake", "--install", build / "backends/webgpu", "--prefix", tmp_path], check=True)
    assert list(tmp_path.glob("lib/plait/libwgpu_native.*"))
    licences = {file.name for file in tmp_path.glob("lib/plait/licenses/wgpu-native/*")}
    assert licences >= {"LICENSE.APACHE", "LICENSE.MIT", "THIRDPARTY.yml"}
