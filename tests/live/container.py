"""Runs a command as its container would, with bubblewrap: as process 1, not as root, and on a read-only root.

The root holds only the system's programs, this Python and the mounts. The network is the machine's.
"""

import sys
from contextlib import suppress

import psutil

from tests.deploy.chart import ROOT
from tests.support.tools import tool
from unseat_lab import programs

_SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/ssl", "/etc/hosts", sys.base_prefix, sys.prefix)
_PACKAGES = ("shared", "services/watcher", "services/planner", "services/evictor", "cli")


class Container:
    def __init__(self, processes, name, command, *, user, env, mounts, writable=None, tmpfs=()):
        """`mounts` and `writable` map a path in the container to one outside it."""
        assert int(user) != 0
        flags = ["--unshare-user", f"--uid {user}", f"--gid {user}", "--unshare-pid", "--as-pid-1", "--cap-drop ALL"]
        flags += ["--die-with-parent", "--clearenv", "--proc /proc", "--dev /dev", "--dir /tmp", "--chdir /"]
        words = " ".join(flags).split()
        for path in tmpfs:
            words += ["--tmpfs", path]
        for path in _SYSTEM:
            words += ["--ro-bind-try", path, path]
        for flag, paths in (("--ro-bind", mounts), ("--bind", writable or {})):
            words += [word for inside, outside in paths.items() for word in (flag, outside, inside)]
        words += [word for key, value in ({"HOME": "/"} | env).items() for word in ("--setenv", key, value)]
        self.process = processes.start(name, tool("bwrap"), *words, "--remount-ro", "/", *command)

    def stop(self, gracefully=False):
        with suppress(psutil.NoSuchProcess):
            for inner in psutil.Process(self.process.pid).children():
                inner.terminate() if gracefully else inner.kill()
        self.process.wait()


def unseat_container(processes, name, args, *, env, mounts, source=ROOT, **options):
    """The image's entry point, with the code that is under `source`."""
    code = {f"/opt/unseat/{package}": source / package for package in _PACKAGES}
    command, env = [sys.executable, "-m", "unseat_cli", *args], env | {"PYTHONPATH": ":".join(code)}
    return Container(processes, name, command, env=env, mounts=mounts | code, **options)


def nats_container(processes, image, command, *, mounts, **options):
    """With the series of nats-server that the image names."""
    series = ".".join(image.removeprefix("nats:").split(".")[:2])
    program = {"/opt/nats/nats-server": programs.nats_server(series)}
    options["env"] = options["env"] | {"PATH": "/opt/nats"}
    return Container(processes, "nats", command, mounts=mounts | program, **options)
