"""Hosts as network namespaces on a bridge, with no way out. Needs root."""

import contextlib
import ctypes
import os
import subprocess

import pytest

SUBNET = "10.79.0"


class Network:
    """The first namespace holds the bridge, and is a host itself."""

    def __init__(self, hosts):
        self._names = []
        for host in range(1, hosts + 1):
            name = f"plait{os.getpid()}-site{host}"
            if subprocess.run(["ip", "netns", "add", name], check=False).returncode:
                self.close()
                pytest.skip("cannot make network namespaces")
            self._names.append(name)
            self.ip(host, "link set lo up")
            if host == 1:
                self.ip(1, "link add eth0 type bridge")
            else:
                self.ip(1, f"link add port{host} type veth peer name eth0 netns {name}")
                self.ip(1, f"link set port{host} master eth0 up")
            self.ip(host, f"address add {self.number(host)}/24 dev eth0")
            self.ip(host, "link set eth0 up")

    def ip(self, host, command):
        subprocess.run(["ip", "-n", self._names[host - 1], *command.split()], check=True)

    def number(self, host):
        return f"{SUBNET}.{host}"

    def on(self, host):
        return ["ip", "netns", "exec", self._names[host - 1]]

    def cut_off(self, host):
        """Its packets are lost without an answer."""
        self.ip(1, f"link set port{host} nomaster")

    def plug_in(self, host):
        self.ip(1, f"link set port{host} master eth0")

    def part(self, host, other):
        """Both still reach the rest."""
        self.ip(host, f"neighbour replace {self.number(other)} lladdr 02:00:00:00:00:fe dev eth0")

    @contextlib.contextmanager
    def entered(self, host):
        """For this thread, and for good for the threads and processes that it starts."""
        setns = ctypes.CDLL(None).setns
        with open("/proc/thread-self/ns/net") as home, open(f"/run/netns/{self._names[host - 1]}") as away:
            assert setns(away.fileno(), 0) == 0
            try:
                yield
            finally:
                assert setns(home.fileno(), 0) == 0

    def close(self):
        for name in self._names:
            subprocess.run(["ip", "netns", "delete", name], check=True)
