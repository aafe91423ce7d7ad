"""A request that is sent again, because its connection or its coordinator went, takes effect once."""

import contextlib
import os
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from relay import Relay
from sites import PATIENCE, wait_for, whole_numbers

import plait


@pytest.fixture
def relay(site):
    site.serve("--state", site.state, workers=1)
    with contextlib.closing(Relay(site.address)) as relay:
        yield relay


def length(client, name):
    return client.get(name).shape[0]


def break_connection(site, relay, restarts):
    if restarts:
        site.kill_coordinator()
    relay.cut()
    if restarts:
        site.serve_again()


@pytest.mark.parametrize("restarts", [False, True], ids=["blip", "restart"])
def test_appends_whose_answers_were_lost_are_answered_and_not_repeated(site, relay, restarts):
    client, watcher = site.connect(relay.address), site.connect()
    log = client.put(np.zeros(0, np.int64), name="log")
    step = client.prepare(lambda x: plait.sum(client.append(log, x)))
    assert step(np.array([1])) == 1
    relay.swallows_replies = True
    futures = [step.submit(np.array([number])) for number in (10, 100)]
    wait_for(lambda: length(watcher, "log") == 3, "the appends")
    relay.swallows_requests = True
    futures += [step.submit(np.array([number])) for number in (1000, 10_000)]
    break_connection(site, relay, restarts)
    assert [future.result(PATIENCE) for future in futures] == [11, 111, 1111, 11_111]
    assert list(client.run(log)) == [1, 10, 100, 1000, 10_000]


def test_a_read_never_sees_a_later_append(site, relay):
    client, watcher = site.connect(relay.address), site.connect()
    log = client.put(np.zeros(1), name="log")
    step = client.prepare(lambda: client.append(log, np.ones(1))[0])
    step()
    relay.swallows_replies = True
    read, write = client.submit(plait.sum(log)), step.submit()
    wait_for(lambda: length(watcher, "log") == 3, "the append")
    relay.cut()
    with pytest.raises(plait.Error, match="a later one has taken effect"):
        read.result(PATIENCE)
    assert write.result(PATIENCE) == 0


def test_a_deletion_does_not_take_a_later_tensor_of_that_name(site, relay):
    client, other = site.connect(relay.address), site.connect()
    client.put(np.zeros(1), name="w")
    relay.swallows_replies = True
    with ThreadPoolExecutor() as pool:
        deletion = pool.submit(client.delete, "w")
        wait_for(lambda: not other.names(), "the deletion")
        other.put(np.ones(1), name="w")
        break_connection(site, relay, restarts=True)
        deletion.result(PATIENCE)
    assert client.names() == ["w"]


def test_large_arguments_are_sent_again_only_while_their_caller_waits(site):
    site.serve("--state", site.state)
    waiting, gone_on = site.connect(), site.connect()
    x = whole_numbers(600, 600)
    with ThreadPoolExecutor() as pool:
        result = pool.submit(waiting.run, plait.relu(x), deadline=PATIENCE)
        future = gone_on.submit(plait.relu(x), deadline=PATIENCE)
        wait_for(lambda: waiting.status()["jobs_waiting"] == 2, "the jobs")
        site.restart()
        site.add_worker()
        np.testing.assert_array_equal(result.result(PATIENCE), np.maximum(x, 0))
    with pytest.raises(plait.Error, match="arguments cannot be sent again"):
        future.result(PATIENCE)


def test_a_client_gives_up_on_a_coordinator_that_stays_away_and_finds_a_later_one(site):
    site.serve("--state", site.state)
    client = site.connect(timeout=2)
    client.put(np.ones(1), name="w")
    site.kill_coordinator()
    with pytest.raises(plait.Error, match="has gone away"):
        client.names()
    site.serve_again()
    assert client.names() == ["w"]


def test_the_command_line_sends_its_job_again(site):
    site.serve("--state", site.state)
    x = whole_numbers(600, 600)
    np.save(site.folder / "x.npy", x)
    run = site.start("run", "relu", "x.npy", "-o", "y.npy", "--connect", site.address, "--deadline", PATIENCE)
    watcher = site.connect()
    wait_for(lambda: watcher.status()["jobs_waiting"], "the job")
    # So that its patience cannot run out on a busy machine.
    run.send_signal(signal.SIGSTOP)
    site.restart()
    run.send_signal(signal.SIGCONT)
    site.add_worker()
    assert run.wait(PATIENCE) == 0, run.log()
    np.testing.assert_array_equal(np.load(site.folder / "y.npy"), np.maximum(x, 0))


@pytest.mark.parametrize("restarts", [False, True], ids=["blip", "restart"])
def test_libplait_keeps_its_functions_and_appends_once(site, relay, restarts):
    watcher = site.connect()
    watcher.put(np.zeros(0, np.float32), name="log")
    command = [Path(os.environ["PLAIT_BUILD"], "tests/service/appender"), relay.address]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    ) as appender:
        print("wait 1", file=appender.stdin)
        assert appender.stdout.readline() == "1\n"
        relay.swallows_replies = True
        print("forget 10", file=appender.stdin)
        wait_for(lambda: length(watcher, "log") == 2, "the append")
        relay.swallows_requests = True
        print("forget 100\nwait 1000", file=appender.stdin)
        break_connection(site, relay, restarts)
        assert appender.stdout.readline() == "1111\n"
        site.restart()
        print("wait 10000", file=appender.stdin)
        assert appender.stdout.readline() == "11111\n"
    assert appender.returncode == 0
    assert list(watcher.run(watcher.get("log"))) == [1, 10, 100, 1000, 10_000]
