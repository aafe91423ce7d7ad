"""Timelines of jobs, from Python and from the command line."""

import itertools
import json
import subprocess

import numpy as np
import pytest
from support import fails, normal

import plait


def lanes_of(text):
    """The slices of each lane, by its name, with their `start` and `stop` in nanoseconds."""
    events = json.loads(text)["traceEvents"]
    names = {event["tid"]: event["args"]["name"] for event in events if event["name"] == "thread_name"}
    lanes = {name.split(" (")[0]: [] for name in names.values()}
    for event in events:
        if event["ph"] == "X":
            start, length = round(event["ts"] * 1000), round(event["dur"] * 1000)
            assert start >= 0 and length >= 0
            lanes[names[event["tid"]].split(" (")[0]].append(
                {**event, "start": start, "stop": start + length}
            )
    return lanes


def of_kind(slices, category):
    return [each for each in slices if each["cat"] == category]


def holds(outer, inner, slack=0):
    return outer["start"] - slack <= inner["start"] and inner["stop"] <= outer["stop"] + slack


def check_one_clock(lanes):
    """Workers work only while the job runs, and their waits for each other overlap."""
    run = lanes["coordinator"][1]
    workers = [lanes["worker 0"], lanes["worker 1"]]
    errors = [of_kind(slices, "setup")[0]["args"]["clock_error_ns"] + 2 for slices in workers]
    assert max(errors) < 1e9
    for slices, error in zip(workers, errors, strict=True):
        assert all(holds(run, each, error) for each in slices)
    waits = [[each for each in slices if each["name"] == "wait for peers"] for slices in workers]
    assert waits[0]
    for first, second in zip(*waits, strict=True):
        assert max(first["start"], second["start"]) <= min(first["stop"], second["stop"]) + sum(errors)


def test_it_has_a_lane_for_each_worker_and_agrees_with_the_report(pair, tmp_path):
    a, b = normal(40, 64), normal(64, 24)
    product = plait.relu(plait.matmul(a, b, split="k"))
    pair.profiling = True
    try:
        future = pair.submit(product, trace=tmp_path / "trace.json")
    finally:
        pair.profiling = False
    np.testing.assert_array_equal(future.result(), pair.run(product))
    report = future.report()
    assert (tmp_path / "trace.json").read_text() == report["trace"]
    assert f"plait job {report['job']}" in report["trace"]

    lanes = lanes_of(report["trace"])
    assert list(lanes) == ["coordinator", "worker 0", "worker 1"]
    check_one_clock(lanes)
    slices = lanes["worker 0"] + lanes["worker 1"]
    assert {each["name"] for each in of_kind(slices, "collective")} == set(report["collectives"])
    assert sum(each["args"]["operations"] for each in of_kind(slices, "kernel")) == 2 * 40 * 64 * 24
    for name, field, total in [
        ("receive", "bytes", report["bytes_to_workers"]),
        ("send", "bytes", 40 * 24 * 4),
        *((name, "bytes_sent", report["bytes_between_workers"]) for name in report["collectives"]),
    ]:
        assert sum(each["args"][field] for each in slices if each["name"] == name) == total
    for worker in report["profile"]["workers"]:
        kernels = of_kind(lanes[f"worker {worker['worker']}"], "kernel")
        seconds = sum(each["dur"] for each in kernels) / 1e6
        assert seconds == pytest.approx(worker["spent"]["compute_seconds"], abs=1e-9 * len(kernels))


def test_kernels_lie_within_the_ring_step_that_they_run_beside(cluster_of, tmp_path):
    x = normal(2, 48, 16)
    cluster_of(3).run(plait.attention(x, x, x, split="ring"), trace=tmp_path / "trace.json")
    slices = lanes_of((tmp_path / "trace.json").read_text())["worker 1"]
    turns = [each for each in slices if each["name"] == "ring"]
    assert len(turns) == 2
    assert all(any(holds(turn, each) for each in slices if each["name"] == "attention") for turn in turns)
    for a, b in itertools.combinations(slices, 2):
        assert a["stop"] <= b["start"] or holds(a, b)


def test_prepared_jobs_and_those_without_workers_are_traced_too(pair):
    double = pair.prepare(lambda x: x + x)
    assert double.submit(normal(3)).report()["trace"] is None
    pair.tracing = True
    try:
        report = double.submit(normal(3)).report()
        idle = pair.submit(normal(3)).report()
    finally:
        pair.tracing = False
    assert report["profile"] is None
    assert "add (map)" in {each["name"] for slices in lanes_of(report["trace"]).values() for each in slices}
    assert list(lanes_of(idle["trace"])) == ["coordinator"]


def test_a_bad_path_costs_no_job_and_a_failed_job_no_older_trace(pair, tmp_path):
    done = pair.status()["jobs_done"]
    with fails("not_found", "missing"):
        pair.run(plait.relu(normal(3)), trace=tmp_path / "missing" / "trace.json")
    for path in (tmp_path, True):
        with fails("invalid"):
            pair.run(plait.relu(normal(3)), trace=path)
    (tmp_path / "trace.json").write_text("older")
    with fails("invalid", "out of range"):
        pair.run(plait.take(normal(3), [3]), trace=tmp_path / "trace.json")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["older"]
    assert pair.status()["jobs_done"] == done


def test_the_command_line_writes_it(pair, tmp_path):
    np.save(tmp_path / "a.npy", normal(8, 8))
    command = (
        f"plait run matmul a.npy a.npy --split k -o c.npy --json --connect {pair.address} --trace".split()
    )
    failed = subprocess.run(
        [*command, "missing/t.json"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert failed.returncode == 1 and "missing/t.json" in failed.stderr
    assert not (tmp_path / "c.npy").exists()
    printed = subprocess.run([*command, "t.json"], cwd=tmp_path, capture_output=True, check=True).stdout
    assert json.loads(printed)["trace"] is None
    check_one_clock(lanes_of((tmp_path / "t.json").read_text()))


@pytest.mark.slow
def test_clocks_that_differ_are_lined_up(tmp_path):
    """Each worker has a time namespace, with its clock days ahead or a minute behind. That needs root."""
    if subprocess.run(["unshare", "--time", "true"], check=False).returncode != 0:
        pytest.skip("time namespaces are not available")
    serve = ["plait", "serve", "--workers", "0", "--listen", "tcp://127.0.0.1:0"]
    processes = [subprocess.Popen(serve, stdout=subprocess.PIPE, text=True)]
    try:
        address = processes[0].stdout.readline().split()[-1]
        work = f"plait worker --device cpu --threads 1 --connect {address} --owner {processes[0].pid}".split()
        for offset in (1_000_000, -60):
            processes.append(
                subprocess.Popen(["unshare", "--time", f"--monotonic={offset}", "--fork", *work])
            )
        with plait.connect(address) as cluster:
            while len(cluster.status()["workers"]) < 2:
                assert all(process.poll() is None for process in processes)
            x = normal(256, 256)
            cluster.run(plait.matmul(plait.matmul(x, x, split="k"), x, split="k"), trace=tmp_path / "t.json")
    finally:
        processes[0].terminate()
        for process in processes:
            process.communicate()
    check_one_clock(lanes_of((tmp_path / "t.json").read_text()))
