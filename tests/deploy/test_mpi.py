"""The hostfile, the MPIJob and the Slurm script, on three hosts, through real ssh and a real Slurm."""

import re

import main_job
import pods
import pytest
from containers import ROOT, run
from control_plane import read_manifests
from hosts import USER, Launch
from sites import wait_for

pytestmark = pytest.mark.slow

SUMMARY = "3 workers"


@pytest.fixture(scope="module")
def image(store):
    return store.build("mpijob")


@pytest.fixture
def ssh_keys(tmp_path):
    """As the MPI Operator makes them."""
    run("ssh-keygen", "-t", "ecdsa", "-b", 521, "-m", "PEM", "-N", "", "-f", tmp_path / "id_rsa")
    secret, public = ((tmp_path / name).read_bytes() for name in ("id_rsa", "id_rsa.pub"))
    files = {"id_rsa": secret, "id_rsa.pub": public, "authorized_keys": public}
    return pods.make_folder(tmp_path / "ssh", USER, files)


def test_the_hostfile(hosts, image, ssh_keys, tmp_path):
    hostfile = (ROOT / "deploy/hostfile").read_text()
    folder = main_job.write_files(tmp_path / "home")
    (folder / "hostfile").write_text(hostfile)
    mounts = ["--bind", folder, "/home/plait", "--ro-bind", ssh_keys, "/home/plait/.ssh"]

    def start(name, command):
        return hosts.start(Launch(name, image, command, mounts=mounts, is_read_only=False))

    for name in re.findall(r"^\w+", hostfile, re.MULTILINE):
        host = start(name, ["/usr/sbin/sshd", "-D", "-e"])
        wait_for(lambda host=host: hosts.accepts(host, 2222), "sshd")
    assert SUMMARY in start("login", re.search(r"mpirun --.*", hostfile)[0].split()).finish()
    main_job.check_files(folder)


def test_the_mpijob(kubernetes_tools, hosts, image, ssh_keys, tmp_path):
    """The test stands in for the operator, which adds the keys, a hostfile and some variables."""
    job = read_manifests(ROOT / "deploy/mpijob.yaml")[0]["spec"]
    folder = main_job.write_files(tmp_path / "plait-data")

    def launch_of(name, role):
        spec = job["mpiReplicaSpecs"][role]["template"]["spec"]
        launch = pods.launch_of(name, spec, {"plait-mpijob": image}, tmp_path, None)
        launch.mounts += ["--ro-bind", ssh_keys, job["sshAuthMountPath"]]
        return launch

    hostfile = ""
    workers = job["mpiReplicaSpecs"]["Worker"]
    for index in range(workers["replicas"]):
        host = hosts.start(launch_of(f"plait-worker-{index}", "Worker"))
        hosts.add_name(host.address, f"plait-worker-{index}.plait.plait.svc")
        hostfile += f"plait-worker-{index}.plait.plait.svc slots={job['slotsPerWorker']}\n"
        spec = workers["template"]["spec"]
        wait_for(lambda host=host, spec=spec: pods.passes(hosts, host, spec, "readinessProbe"), "a worker")

    launcher = launch_of("plait-launcher", "Launcher")
    settings = pods.make_folder(tmp_path / "mpi", USER, {"hostfile": hostfile.encode()})
    launcher.mounts += ["--ro-bind", settings, "/etc/mpi"]
    launcher.environment |= {
        "OMPI_MCA_orte_keep_fqdn_hostnames": "true",
        "OMPI_MCA_orte_default_hostfile": "/etc/mpi/hostfile",
        "OMPI_MCA_plm_rsh_args": "-o ConnectionAttempts=10",
    }
    assert SUMMARY in hosts.start(launcher).finish()
    main_job.check_files(folder)


def test_the_slurm_script(hosts, store, container_of, tmp_path):
    node = container_of(store.build())
    # Slurm's plugin loads PMIx by the name that only its development package has.
    node.install("slurmctld", "slurmd", "slurm-client", "libpmix-dev")
    (node.root / "etc/slurm/slurm.conf").write_text((ROOT / "tests/deploy/slurm.conf").read_text())
    # This plugin starts on a host without cgroups, and nothing here uses it.
    (node.root / "etc/slurm/cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
    image = node.commit("localhost/plait-slurm")
    folder = main_job.write_files(tmp_path / "home")
    (folder / "slurm.sbatch").write_bytes((ROOT / "deploy/slurm.sbatch").read_bytes())

    def start(name, command, user=0):
        mounts = ["--bind", folder, "/home/plait"]
        return hosts.start(Launch(name, image, command.split(), {}, mounts, user, is_read_only=False))

    nodes = ["node1", "node2", "node3"]
    for name in nodes:
        hosts.reserve(name)
    control = start("control", "slurmctld -D")
    wait_for(lambda: hosts.accepts(control, 6817), "slurmctld")
    for name in nodes:
        host = start(name, "slurmd -D")
        wait_for(lambda host=host: hosts.accepts(host, 6818), "slurmd")
    start("login", "sbatch --wait --output=job.log slurm.sbatch run job.json", USER).finish()
    assert SUMMARY in (folder / "job.log").read_text()
    main_job.check_files(folder)
