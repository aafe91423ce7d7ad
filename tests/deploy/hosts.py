"""Commands on hosts of their own: each has a network namespace and a container's root, and is process 1."""

import contextlib
import json
import os
import signal
import socket
import subprocess
from dataclasses import dataclass, field

from network import Network
from sites import PATIENCE

OUTSIDE = 1  # the host of the test itself
HOST_COUNT = 8
IMAGE_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
USER = 10001


@dataclass
class Launch:
    name: str
    image: str
    command: list
    environment: dict = field(default_factory=dict)
    mounts: list = field(default_factory=list)  # options of bwrap
    user: int = USER
    groups: tuple = (USER,)
    is_read_only: bool = True


class Host:
    def __init__(self, hosts, number, launch):
        self.number = number
        self.address = hosts.network.number(number)
        self._log = hosts.folder / f"{launch.name}.log"
        root = hosts.container_of(launch.image).root
        words = [
            "bwrap",
            "--bind",
            root,
            "/",
            "--proc",
            "/proc",
            "--dev",
            "/dev",
            "--ro-bind",
            "/sys",
            "/sys",
        ]
        words += ["--perms", "1777", "--size", 64 << 20, "--tmpfs", "/dev/shm"]
        words += ["--ro-bind", hosts.names, "/etc/hosts", "--ro-bind", hosts.resolver, "/etc/resolv.conf"]
        words += [*launch.mounts, *(["--remount-ro", "/"] if launch.is_read_only else [])]
        words += ["--unshare-pid", "--as-pid-1", "--unshare-ipc", "--unshare-uts", "--hostname", launch.name]
        words += ["--chdir", "/home/plait", "--clearenv"]
        for name, value in {"PATH": IMAGE_PATH, "HOME": "/home/plait", **launch.environment}.items():
            words += ["--setenv", name, value]
        reader, writer = os.pipe()
        words += ["--info-fd", writer]
        if launch.user != 0:
            words += ["setpriv", f"--reuid={launch.user}", f"--regid={launch.groups[0]}"]
            words += ["--groups", ",".join(map(str, launch.groups)), "--inh-caps=-all", "--bounding-set=-all"]
        with self._log.open("a") as log:
            self.process = subprocess.Popen(
                [*hosts.network.on(number), *map(str, words), *launch.command],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[writer],
            )
        os.close(writer)
        with open(reader) as information:
            self._first_process = os.pidfd_open(json.load(information)["child-pid"])

    def log(self):
        return self._log.read_text()

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._first_process, number)

    def finish(self, seconds=PATIENCE):
        assert self.process.wait(seconds) == 0, self.log()
        return self.log()

    def close(self):
        self.send_signal(signal.SIGKILL)  # which ends all of its processes
        self.process.wait()
        os.close(self._first_process)


class Hosts:
    def __init__(self, folder, container_of):
        self.folder = folder
        self.container_of = container_of
        self.network = Network(HOST_COUNT)
        self.names = folder / "hosts"
        self.names.write_text("127.0.0.1 localhost\n")
        self.resolver = folder / "resolv.conf"
        self.resolver.write_text("nameserver 127.0.0.1\n")
        self._numbers = {}
        self._started = []

    def add_name(self, address, *names):
        with self.names.open("a") as file:
            print(address, *names, file=file)

    def reserve(self, name):
        """Gives the number of the host of that name, which from now on resolves."""
        if name not in self._numbers:
            self._numbers[name] = OUTSIDE + 1 + len(self._numbers)
            self.add_name(self.network.number(self._numbers[name]), name)
        return self._numbers[name]

    def start(self, launch):
        self._started.append(Host(self, self.reserve(launch.name), launch))
        return self._started[-1]

    def accepts(self, host, port):
        with self.network.entered(OUTSIDE), socket.socket() as probe:
            assert host.process.poll() is None, host.log()
            return probe.connect_ex((host.address, port)) == 0

    def close(self):
        for host in self._started:
            host.close()
        self.network.close()
