"""The README's first commands, on a Debian that has nothing, as an ordinary user with sudo."""

import pytest
from containers import BARE, copy_checkout

pytestmark = pytest.mark.slow


def test_make_demo_and_make_test(container_of):
    machine = container_of(BARE)
    machine.install("make", "sudo")
    machine.sh("useradd --create-home user; echo 'user ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/user")
    copy_checkout(machine.root / "home/user/plait")
    machine.sh("chown -R user: /home/user")

    printed = machine.sh("cd ~/plait; make demo", user="user")
    assert printed.count("matches NumPy") == printed.count("on 2 workers") == 2
    printed = machine.sh("cd ~/plait; make test", user="user")
    assert "100% tests passed" in printed
    print(printed[printed.index("100% tests passed") :])
