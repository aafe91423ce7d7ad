"""A real etcd, API server and controller manager, on a network namespace's loopback. Nothing schedules."""

import base64
import json
import os
import secrets
import subprocess

from containers import ROOT, run
from sites import wait_for

TOOLS = ROOT / ".conda/kubernetes/bin"


def read_manifests(path):
    """Without a server, and so without knowing the kinds."""
    command = ["patch", "--local", "--filename", path, "--type=merge", "--patch={}"]
    printed = run(TOOLS / "kubectl", *command, "--output=jsonpath={@}{'\\n'}", env={"KUBECONFIG": os.devnull})
    return [json.loads(line) for line in printed.splitlines()]


class ControlPlane:
    def __init__(self, folder, under, service_range):
        self._folder = folder
        self._under = under
        self._processes = []
        self.environment = os.environ | {
            "PATH": f"{TOOLS}:{os.environ['PATH']}",
            "HOME": str(folder),
            "KUBECONFIG": str(folder / "kubeconfig"),
        }
        self._service_range = service_range

    def _start(self, program, **settings):
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        with (self._folder / f"{program}.log").open("w") as log:
            command = [*self._under, TOOLS / program, *options]
            self._processes.append(subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log))

    def start(self):
        token = secrets.token_hex()
        (self._folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        run("openssl", "genrsa", "-out", self._folder / "accounts.pem", 2048)
        self.kubectl("config set-cluster test --server=https://127.0.0.1:6443 --insecure-skip-tls-verify")
        self.kubectl(f"config set-credentials test --token={token}")
        self.kubectl("config set-context test --cluster=test --user=test")
        self.kubectl("config use-context test")
        self._start("etcd", data_dir="etcd", unsafe_no_fsync="true")
        self._start(
            "kube-apiserver",
            etcd_servers="http://127.0.0.1:2379",
            bind_address="127.0.0.1",
            advertise_address="127.0.0.1",
            endpoint_reconciler_type="none",
            cert_dir="certificates",
            token_auth_file="tokens.csv",
            service_cluster_ip_range=self._service_range,
            service_account_issuer="test",
            service_account_key_file="accounts.pem",
            service_account_signing_key_file="accounts.pem",
        )
        wait_for(lambda: self.try_kubectl("get --raw /readyz").returncode == 0, "the API server")
        self._start(
            "kube-controller-manager",
            kubeconfig="kubeconfig",
            controllers="deployment,replicaset,statefulset,serviceaccount",
            leader_elect="false",
            secure_port=0,
        )

    def try_kubectl(self, words, given=None):
        command = [*self._under, "kubectl", *words.split()]
        text = json.dumps(given) if given else None
        return subprocess.run(command, env=self.environment, input=text, capture_output=True, text=True)

    def kubectl(self, words, given=None):
        """A warning is a failure."""
        done = self.try_kubectl(words, given)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def sh(self, script, folder):
        return run(*self._under, "sh", "-ec", script, cwd=folder, env=self.environment)

    def get(self, what):
        return json.loads(self.kubectl(f"get --namespace plait {what} --output json"))

    def read_secret(self, name):
        return {key: base64.b64decode(value) for key, value in self.get(f"secret/{name}")["data"].items()}

    def close(self):
        for process in reversed(self._processes):
            process.kill()
            process.wait()
