"""Each package runs the main job in a container that has no checkout and no build folder."""

import contextlib
import json
import re
import shutil

import main_job
import pytest
from containers import BARE, ROOT, Container, copy_checkout
from decoding import check_decoded
from manual import commands_with

pytestmark = pytest.mark.slow

# The environment is never activated, so its executable is not on PATH.
MAKE_VENV = "python3 -m venv /opt/venv"
PIP = "/opt/venv/bin/pip"
PYTHON = "/opt/venv/bin/python"
NOBODY = "65534:65534"


@pytest.fixture(scope="module")
def builder(store):
    """Has a compiler and the libraries, and in /opt the .deb that the image's first stage made."""
    with contextlib.closing(Container(store, store.build("build"))) as builder:
        builder.install("git")
        builder.sh(f"mv /source/build/plait_*.deb /opt; rm -r /source/*; {MAKE_VENV}")
        yield builder


@pytest.fixture(scope="module")
def build(store, builder):
    """Runs a command beside a repository in /tmp/plait, which is gone afterwards."""
    # With the build folder inside the source, ccache sees the same paths in every build.
    options = [store.ccache_volume, "--env=CCACHE_BASEDIR=/tmp", "--env=SKBUILD_BUILD_DIR=build"]

    def build(command):
        copy_checkout(builder.root / "tmp/plait")
        try:
            builder.sh(command, options=options)
        finally:
            shutil.rmtree(builder.root / "tmp/plait")

    return build


def install_deb(machine, builder):
    shutil.copy(next((builder.root / "opt").glob("plait_*.deb")), machine.root / "tmp")
    machine.install("/tmp/plait_*.deb")


def check_command(machine, program="plait", user=NOBODY):
    folder = main_job.write_files(machine.root / "tmp/job")
    printed = machine.sh(f"{program} run /tmp/job/job.json --workers 2 --json --quiet", user=user)
    report = json.loads(printed)
    assert (report["workers"], report["transport"]) == (2, "mpi")
    main_job.check_files(folder)


def check_demo(machine):
    shutil.copy(ROOT / "examples/demo.py", machine.root / "tmp")
    printed = machine.sh(f"{PYTHON} /tmp/demo.py", user=NOBODY)
    assert printed.count("matches NumPy") == printed.count("on 2 workers") == 2


def failure_of(machine, command):
    return machine.sh(f"if {command}; then exit 1; fi")


def failure_of_local(machine):
    return failure_of(machine, f"{PYTHON} -c 'import plait; plait.local()'")


def test_the_image(store, container_of):
    container = container_of(store.build())
    assert container.sh("id -u; command -v cc cmake sshd || true") == "10001\n"
    check_command(container, user=None)


def test_the_deb(builder, container_of):
    machine = container_of(BARE)
    install_deb(machine, builder)
    assert all(path.startswith("/usr") for path in machine.sh("dpkg --listfiles plait").split()[1:])
    check_command(machine)

    machine.install("gcc", "libc6-dev", "pkgconf")
    shutil.copy(ROOT / "examples/decode.c", machine.root / "tmp")
    compile_example = "cc decode.c $(pkg-config --cflags --libs plait) -lm"
    printed = machine.sh(f"cd /tmp; {compile_example}; ./a.out", user=NOBODY)
    check_decoded(printed)


def test_the_wheel(builder, build, container_of):
    build(f"PLAIT_WHEEL=full {PIP} wheel --no-deps --wheel-dir /opt /tmp/plait")
    machine = container_of(BARE)
    shutil.copy(next((builder.root / "opt").glob("plait-*-py3-none-linux_*.whl")), machine.root / "tmp")
    machine.install("python3-venv")
    machine.sh(f"{MAKE_VENV}; {PIP} install /tmp/plait-*.whl")
    assert re.search(r"lib\w+\.so.*cannot open", failure_of_local(machine))

    machine.install(commands_with("libzmq5").partition("apt-get install")[2].strip())
    check_demo(machine)
    check_command(machine, "/opt/venv/bin/plait")


def test_the_git_url(builder, build):
    build(f"{PIP} install git+file:///tmp/plait")
    check_demo(builder)
    check_command(builder, "/opt/venv/bin/plait")


def test_the_client_alone_can_be_asked_for(builder, build):
    build(f"PLAIT_WHEEL=client {PIP} wheel --no-deps --wheel-dir /opt /tmp/plait")
    assert list((builder.root / "opt").glob("plait-*-py3-none-any.whl"))


def test_a_machine_without_a_compiler_gets_the_client(builder, container_of):
    machine = container_of(BARE)
    machine.install("python3-venv")
    copy_checkout(machine.root / "tmp/plait")
    machine.sh(MAKE_VENV)
    printed = failure_of(machine, f"PLAIT_WHEEL=full {PIP} install /tmp/plait")
    assert "CMAKE_C_COMPILER" in printed
    assert "The executable could not be built" in printed

    machine.sh(f"cd /tmp/plait; {PIP} install .; rm -r /tmp/plait")
    assert "C compiler" in failure_of_local(machine)
    install_deb(machine, builder)
    check_demo(machine)
