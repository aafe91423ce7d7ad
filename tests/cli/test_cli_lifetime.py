"""Signals, owners and deaths. `Shell.finish` checks that no process and no shared memory is left."""

import os
import shutil
import signal

import numpy as np
import pytest
from cli_shell import ANY_PORT, SMALL, cpu_seconds, long_job, members, mpirun, process_fields, wait_for


@pytest.mark.parametrize(("workers", "number"), [(0, signal.SIGHUP), (1, signal.SIGTERM), (2, signal.SIGINT)])
def test_a_signal_ends_serve_cleanly(shell, workers, number):
    server = shell.serve("--workers", workers)
    os.killpg(server.pid, number)  # as a terminal does
    assert shell.finish(server).stderr == ""
    assert not list(shell.temporary.iterdir())


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_serve_while_it_starts(shell, workers, number):
    server = shell.start("serve", *ANY_PORT, "--workers", workers, *SMALL)
    wait_for(lambda: len(members(server)) > 1, "a child")
    server.send_signal(number)
    shell.finish(server, 0 if number == signal.SIGTERM else -number)
    assert not list(shell.temporary.iterdir())


def is_stopped(pid):
    threads = (process_fields(f"{pid}/task/{thread}") for thread in os.listdir(f"/proc/{pid}/task"))
    return all(fields[0] == "T" for fields in threads if fields)


@pytest.mark.parametrize("workers", [1, 2])
def test_nothing_outlives_a_killed_serve_not_even_a_stopped_rank(shell, workers):
    server = shell.serve("--workers", workers, *SMALL)
    pid = shell.worker_pids(server)[0]
    os.kill(pid, signal.SIGSTOP)
    # The kernel wakes an orphan only if all of its threads had stopped.
    wait_for(lambda: is_stopped(pid), "the worker to stop")
    server.kill()
    shell.finish(server, -signal.SIGKILL)
    assert not list(shell.temporary.iterdir())


def test_serve_ends_with_its_owner(shell):
    owner = shell.spawn(["sleep", "600"])
    server = shell.serve("--workers", 2, *SMALL, "--owner", owner.pid)
    owner.kill()  # and not collected, so that it lingers as a zombie
    assert shell.finish(server).stderr == ""
    assert "is not running" in shell.refuses("serve", *ANY_PORT, "--owner", owner.pid)


def wait_for_new_workers(shell, server, old):
    def are_new():
        pids = shell.worker_pids(server)
        return len(pids) == len(old) and not set(pids) & set(old)

    wait_for(are_new, "new workers")
    assert not any(process_fields(pid) for pid in old)


@pytest.mark.parametrize(
    ("workers", "victim", "number"),
    [
        (1, "rank", signal.SIGKILL),
        (2, "rank", signal.SIGKILL),
        (2, "mpirun", signal.SIGKILL),
        (2, "rank", signal.SIGSTOP),
        pytest.param(1, "rank", signal.SIGSTOP, marks=pytest.mark.slow),
    ],
)
def test_serve_restarts_its_ranks_and_keeps_the_weights(shell, workers, victim, number):
    server = shell.serve("--workers", workers, *SMALL)
    shell.environment["PLAIT_ADDRESS"] = server.address
    shell.save(w=np.arange(6.0))
    shell.run("put", "w.npy")
    old = shell.worker_pids(server)
    os.kill(old[-1] if victim == "rank" else int(process_fields(old[-1])[1]), number)
    wait_for_new_workers(shell, server, old)
    shell.run("run", "matmul", "w", "w", "--split", "k", "-o", "dot.npy")
    assert shell.load("dot.npy") == 55
    server.terminate()
    assert shell.finish(server).stderr.count("starting the workers again") == 1


def test_serve_gives_up_on_ranks_that_no_longer_start(shell, tmp_path):
    wrapper = tmp_path / "mpirun"
    wrapper.write_text(f'#!/bin/sh\ntest -e broken && exit 3\nexec {shutil.which("mpirun")} "$@"\n')
    wrapper.chmod(0o755)
    server = shell.serve("--workers", 2, *SMALL, env={"PATH": f"{tmp_path}:{os.environ['PATH']}"})
    (shell.folder / "broken").touch()
    os.kill(shell.worker_pids(server)[0], signal.SIGKILL)
    assert "giving up" in shell.finish(server, 1).stderr


def test_a_worker_leaves_on_a_signal(shell):
    server = shell.serve("--workers", 0)
    worker = shell.start("worker", "--connect", server.address, *SMALL)
    wait_for(lambda: shell.worker_pids(server), "the worker")
    worker.terminate()
    assert shell.finish(worker).stderr == ""
    wait_for(lambda: not shell.worker_pids(server), "the coordinator to notice")


def start_long_job(shell, *words, **options):
    (shell.folder / "job.json").write_text(long_job())
    (shell.folder / "out.npy").write_text("older")
    return shell.start("run", "job.json", *words, **options)


def assert_output_untouched(shell):
    assert [path.name for path in shell.files()] == ["job.json", "out.npy"]
    assert (shell.folder / "out.npy").read_text() == "older"


def busy_worker(process):
    """No start takes this much of a processor, so the worker is in its job."""
    return wait_for(lambda: next((pid for pid in members(process) if cpu_seconds(pid) > 1), None), "the job")


def test_ctrl_c_cancels_the_job_on_a_coordinator(client):
    before = client.json("status")
    run = start_long_job(client)
    wait_for(lambda: client.json("status")["jobs_running"], "the job")
    run.send_signal(signal.SIGINT)
    assert "interrupted" in client.finish(run, 1).stderr
    wait_for(lambda: not client.json("status")["jobs_running"], "the cancellation")
    after = client.json("status")
    assert (after["jobs_done"], after["jobs_failed"]) == (before["jobs_done"], before["jobs_failed"] + 1)
    assert_output_untouched(client)


@pytest.mark.parametrize(("workers", "number"), [(1, signal.SIGINT), (2, signal.SIGKILL)])
def test_a_signal_ends_run_and_its_cluster(shell, workers, number):
    run = start_long_job(shell, "--workers", workers, *SMALL)
    busy_worker(run)
    os.killpg(run.pid, number)
    shell.finish(run, 1 if number == signal.SIGINT else -number)
    assert_output_untouched(shell)
    assert not list(shell.temporary.iterdir())


def test_a_dead_rank_fails_run_under_mpirun(shell):
    run = start_long_job(shell, *SMALL, under=mpirun(2))
    os.kill(busy_worker(run), signal.SIGKILL)
    assert shell.finish(run, None).returncode != 0
    assert_output_untouched(shell)
