"""Runs the `plait` commands and the Python of the README and the docs, and follows their links."""

import json
import re
import shlex
import shutil
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file
from sites import MPIRUN, PATIENCE, Site, wait_for, whole_numbers

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
COMMAND = re.compile(r"(\w+=\S+ )*((mpirun|srun) .*?)?plait \w+")
# What a page's Python takes for granted.
PRELUDE = """
import numpy as np, plait
x, weights = np.ones((8, 64), np.float32), np.ones((64, 64), np.float32)
cluster = plait.local(2, 1, "cpu", data_dir=".")
w = cluster.put(weights)
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def command_blocks():
    for page in PAGES:
        for number, block in enumerate(blocks(page, "sh")):
            if lines := [line for line in block.replace("\\\n", "").splitlines() if COMMAND.match(line)]:
                yield pytest.param(lines, id=f"{page.stem}-{number}")


def make_files(folder):
    for name in ("a", "b", "x", "q", "k", "v", "scores", "weights"):
        np.save(folder / f"{name}.npy", whole_numbers(64, 64))
    np.save(folder / "mask.npy", np.ones((64, 64), bool))
    np.savez(
        folder / "weights.npz", norm=whole_numbers(64), up=whole_numbers(96, 64), down=whole_numbers(64, 96)
    )
    tensors = {"lm_head.weight": whole_numbers(96, 64), "layer.weight": whole_numbers(64, 64)}
    save_file(tensors, folder / "model.safetensors")
    index = {"weight_map": dict.fromkeys(tensors, "model.safetensors")}
    (folder / "model.safetensors.index.json").write_text(json.dumps(index))
    (folder / "hosts").write_text("localhost slots=8\n")
    shutil.copytree(ROOT / "examples", folder / "examples")
    shutil.copy(ROOT / "examples/job.json", folder)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def for_this_machine(line, address):
    """Other hosts, devices and launchers become what there is here."""
    for pattern, stand_in in [
        (r"tcp://[\w.-]+:7440", address),
        (r"--http \S+", f"--http 127.0.0.1:{free_port()}"),
        (r"--device \S+", "--device cpu"),
        (r"^(mpirun|srun --mpi=pmix) -n \d+( --bind-to none)?", f"{MPIRUN} -n 2"),
        (r"(hosts) --bind-to none", r"\1"),
        (r"/var/lib/plait", "state"),
        (r"/mnt/models", "."),
        (r"plait bench", "plait bench --quick"),
        (r"plait tune", "plait tune --cache cache"),
        (r"plait serve(?!.*--listen)", f"plait serve --listen {address}"),
        (r"plait (put|get|ls|rm|status)(?!.*--connect)", rf"plait \1 --connect {address}"),
    ]:
        line = re.sub(pattern, stand_in, line)
    words = shlex.split(line, comments=True)
    start = words.index("plait")
    return ["env", *words[:start]], words[start + 1 :]


@pytest.mark.parametrize("lines", list(command_blocks()))
def test_the_commands_work(lines, tmp_path):
    make_files(tmp_path)
    with closing(Site(tmp_path)) as site:
        site.address = f"tcp://127.0.0.1:{free_port()}"
        for line in lines:
            under, words = for_this_machine(line, site.address)
            if "--connect" in words and not site.coordinator:
                site.serve("--data-dir", ".", workers=1)
            process = site.start(*words, under=under)
            if words[0] == "serve":
                assert process.stdout.readline().startswith("listening on "), line + process.log()
                site.coordinator = process
            elif words[0] == "worker":
                key = ["--key", "watcher.key"] if "--key" in words else []
                if key:
                    site.run("keygen", "watcher.key", "--for", "coordinator.key")
                status = ["status", "--json", "--connect", site.address, *key]
                wait_for(lambda: process.poll() or f'"pid": {process.pid}' in site.run(*status), line)  # noqa: B023
                assert process.poll() is None, line + process.log()
            elif "--watch" in words:
                assert process.stdout.readline(), line + process.log()
            else:
                process.communicate(timeout=PATIENCE)
                assert process.returncode == 0, f"{line}\n{process.log()}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.stem
)
def test_the_python_runs(page, tmp_path):
    make_files(tmp_path)
    code = "".join(blocks(page, "python"))
    script = code if "import plait" in code else PRELUDE + code
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
