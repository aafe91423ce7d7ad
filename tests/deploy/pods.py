"""A stand-in for the kubelet: what a pod's spec says of its command, environment, user, volumes and probes.

Resource limits, seccomp and NetworkPolicies are not applied.
"""

import http.client
import os
import tempfile
from pathlib import Path

from hosts import OUTSIDE, Launch

ENTRYPOINT = ["plait"]


def make_folder(folder, group, files=None, mode=0o644):
    """As for a pod with an fsGroup, its files belong to root and that group."""
    folder.mkdir(exist_ok=True)
    os.chown(folder, 0, group)
    folder.chmod(0o2775)
    for name, contents in (files or {}).items():
        (folder / name).write_bytes(contents)
        (folder / name).chmod(mode)
    return folder


def mount_options(mount, volume, group, folder, read_secret):
    path = mount["mountPath"]
    if "persistentVolumeClaim" in volume:
        source = make_folder(folder / volume["persistentVolumeClaim"]["claimName"], group)
        return ["--ro-bind" if mount.get("readOnly") else "--bind", source, path]
    source = Path(tempfile.mkdtemp(dir=folder))
    if secret := volume.get("secret"):
        files = read_secret(secret["secretName"])
        return ["--ro-bind", make_folder(source, group, files, secret.get("defaultMode", 0o644)), path]
    if volume["emptyDir"].get("medium") == "Memory":
        return ["--perms", "1777", "--tmpfs", path]
    return ["--bind", make_folder(source, group), path]


def launch_of(name, spec, images, folder, read_secret):
    """`images` gives the built image of each name. A claim is the folder of its name, inside `folder`."""
    (container,) = spec["containers"]
    security = spec["securityContext"]
    volumes = {volume["name"]: volume for volume in spec["volumes"]}
    mounts = []
    for mount in container["volumeMounts"]:
        mounts += mount_options(mount, volumes[mount["name"]], security["fsGroup"], folder, read_secret)
    return Launch(
        name,
        images[container["image"].partition(":")[0]],
        container.get("command", ENTRYPOINT) + container.get("args", []),
        {variable["name"]: variable["value"] for variable in container.get("env", [])},
        mounts,
        security["runAsUser"],
        (security["runAsGroup"], security["fsGroup"]),
        container["securityContext"]["readOnlyRootFilesystem"],
    )


def port_number(spec, port):
    ports = spec["containers"][0].get("ports", [])
    return {declared["name"]: declared["containerPort"] for declared in ports}.get(port, port)


def passes(hosts, host, spec, kind):
    probe = spec["containers"][0][kind]
    request = probe.get("httpGet") or probe["tcpSocket"]
    port = port_number(spec, request["port"])
    if not hosts.accepts(host, port):
        return False
    if "path" not in request:
        return True
    with hosts.network.entered(OUTSIDE):
        connection = http.client.HTTPConnection(host.address, port, timeout=30)
        connection.request("GET", request["path"])
        with connection.getresponse() as response:
            connection.close()
            return response.status == 200
