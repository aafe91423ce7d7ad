"""Many clients and jobs leave the memory and the descriptors of the service as they were."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sites import wait_for, wait_for_workers, whole_numbers

import plait

ROUNDS = 5
ALLOWED_GROWTH_KIB = 2048


def footprint(pid):
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["RssAnon"].split()[0]), len(os.listdir(f"/proc/{pid}/fd"))


def visit(address, number, jobs):
    """Leaves an unnamed tensor and a function for the coordinator to clean up."""
    x = whole_numbers(8, 8, seed=number)
    with plait.connect(address, timeout=120) as client:
        weights, window = client.put(x), client.put(x, name=f"window {number}")
        slide = client.prepare(lambda row: client.remove(client.append(window, row), 0, 1)[-1])
        for job in range(jobs - 2):
            row = x[job % 8]
            if job % 10 == 0:
                np.testing.assert_array_equal(slide(row[None]), row)
            else:
                split = "k" if job % 10 == 1 else None
                np.testing.assert_array_equal(client.run(plait.matmul(row, weights, split=split)), row @ x)


def soak(site, clients, jobs):
    """Gives each process's footprint after each round."""
    site.serve("--state", site.state)
    for _ in range(2):
        site.add_worker()
    watcher = site.connect()
    pids = [site.coordinator.pid, *wait_for_workers(watcher, 2)]
    each = -(-jobs // (clients * ROUNDS))
    rounds = []
    for _ in range(ROUNDS):
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(lambda number: visit(site.address, number, each), range(clients)))
        wait_for(lambda: watcher.status()["clients"] == 1, "the clients to go")
        rounds.append([footprint(pid) for pid in pids])
    status = watcher.status()
    assert (status["jobs_done"], status["jobs_failed"]) == (each * clients * ROUNDS, 0)
    assert status["residents"] == clients
    print(
        f"\n{status['jobs_done']} jobs; (KiB, descriptors) of the coordinator and the workers:",
        *rounds,
        sep="\n",
    )
    wait_for(
        lambda: all(footprint(pid)[1] <= first[1] for pid, first in zip(pids, rounds[0], strict=True)),
        "descriptors",
    )
    return rounds


def test_a_few_clients_leave_nothing_behind(site):
    soak(site, 8, 600)


@pytest.mark.slow
def test_64_clients_and_100_000_jobs(site):
    rounds = soak(site, 64, 100_000)
    # A sanitizer holds freed memory back.
    if not os.environ.get("PLAIT_SANITIZE"):
        for warm, last in zip(rounds[1], rounds[-1], strict=True):
            assert last[0] - warm[0] < ALLOWED_GROWTH_KIB
