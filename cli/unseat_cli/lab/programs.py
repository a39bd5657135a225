"""Finds the lab's programs, and installs them into a cache the first time."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from unseat.errors import Unavailable

_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PACKAGES = ("kubernetes-server 1.34.*", "etcd")
NATS_HINT = "install nats-server 2.9 or later and put it on PATH (on macOS: brew install nats-server)"


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unseat"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def control_plane() -> dict[str, str]:
    """The path of each program: from conda-forge, or else from PATH."""
    prefix = _cache() / "kubernetes-1.34"
    complete = prefix / "complete"
    with open(_cache() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            print(f"Installing etcd and Kubernetes from conda-forge into {prefix} (about 130 MB)", file=sys.stderr)
            try:
                asyncio.run(_install(prefix))
            except Exception as error:  # py-rattler's errors have no common base
                found = {name: path for name in _CONTROL_PLANE if (path := shutil.which(name))}
                if len(found) == len(_CONTROL_PLANE):
                    return found
                needed = ", ".join(_CONTROL_PLANE)
                raise Unavailable(f"conda-forge failed ({error}); install {needed} (1.34) on PATH") from error
            complete.touch()
    return {name: str(prefix / "bin" / name) for name in _CONTROL_PLANE}


async def _install(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], list(_PACKAGES), virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)


def nats_server() -> str | None:
    """From PATH, or else unpacked from Debian's package, which needs no root."""
    cached = _cache() / "nats-server"
    if found := shutil.which("nats-server") or shutil.which(cached):
        return found
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return None
    print(f"Unpacking nats-server from Debian's package into {cached}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        for step in ([*apt, "update"], [*apt, "download", "nats-server"]):
            subprocess.run(step, cwd=scratch, capture_output=True, check=False)
        for package in Path(scratch).glob("nats-server*.deb"):
            subprocess.run(["dpkg-deb", "-x", package, f"{scratch}/root"], check=True)
            return str(next(Path(scratch).glob("root/usr/*bin/nats-server")).replace(cached))
    return None
