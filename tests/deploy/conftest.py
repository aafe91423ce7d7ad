import contextlib
import os
import shutil
import sys
from pathlib import Path

import pytest

# For their helpers.
sys.path += [str(Path(__file__).parents[1] / folder) for folder in ("client", "service")]

from containers import ROOT, Container, Store, run
from control_plane import TOOLS
from hosts import Hosts


@pytest.fixture(scope="session")
def store():
    if os.geteuid() != 0 or not all(map(shutil.which, ["buildah", "bwrap", "mmdebstrap"])):
        pytest.skip("needs root, and `deploy/install-dependencies deploy`")
    folder = Path(os.environ.get("PLAIT_BUILD", ROOT / "build")) / "tests/deploy"
    with contextlib.closing(Store(folder)) as store:
        yield store


@pytest.fixture
def container_of(store):
    with contextlib.ExitStack() as stack:
        yield lambda image: stack.enter_context(contextlib.closing(Container(store, image)))


@pytest.fixture
def hosts(tmp_path, container_of):
    with contextlib.closing(Hosts(tmp_path, container_of)) as hosts:
        yield hosts


@pytest.fixture(scope="session")
def kubernetes_tools():
    if (TOOLS / "kube-apiserver").exists():
        return
    conda = shutil.which("micromamba") or shutil.which("mamba") or shutil.which("conda")
    if not conda:
        pytest.skip("needs micromamba, mamba or conda")
    options = ["--yes", "--prefix", TOOLS.parent, "--override-channels", "--channel", "conda-forge"]
    run(conda, "create", *options, "kubernetes-server", "kubernetes-client", "etcd")
