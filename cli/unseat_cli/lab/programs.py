"""Finds the lab's programs, and installs them into a cache the first time."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from unseat.errors import Unavailable

_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PACKAGES = ("kubernetes-server 1.34.*", "etcd")
_TOOLS = {
    "actionlint": ("actionlint", "1.7.12"),
    "docker-compose": ("docker-compose", "5.5.1"),
    "helm": ("kubernetes-helm", "3.19.0"),
    "prometheus": ("prometheus", "2.34.0"),
}
NATS_HINT = "install nats-server 2.9 or later and put it on PATH (on macOS: brew install nats-server)"


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "unseat"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:  # as in the container image, whose user has no home
        raise Unavailable(
            f"the lab cannot keep its programs in {folder} ({error.strerror}); set XDG_CACHE_HOME to a writable "
            "folder, or, if this is the container image, install unseat with pip instead"
        ) from error
    return folder


def control_plane() -> dict[str, str]:
    """The path of each program: from conda-forge, or else from PATH."""
    return _provide("kubernetes-1.34", _PACKAGES, _CONTROL_PLANE)


def tool(name: str) -> str:
    """The path of a program that the tests check deploy/ with: from conda-forge, or else from PATH."""
    if name == "promtool":  # conda-forge's Prometheus comes without it
        if path := _from_debian(name, "prometheus"):
            return path
        raise Unavailable("install promtool, which comes with Prometheus, and put it on PATH")
    package, version = _TOOLS[name]
    return _provide(f"{package}-{version}", (f"{package} =={version}",), (name,))[name]


def _provide(folder: str, packages: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    prefix = _cache() / folder
    complete = prefix / "complete"
    with open(_cache() / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            problem = _try_install(prefix, packages)
            if not complete.exists():
                found = {name: path for name in names if (path := shutil.which(name))}
                if len(found) == len(names):
                    return found
                raise Unavailable(f"{problem}; put {', '.join(names)} ({folder}) on PATH")
    return {name: str(prefix / "bin" / name) for name in names}


def _try_install(prefix: Path, packages: tuple[str, ...]) -> str:
    """Returns what to say if the programs are still missing."""
    if not find_spec("rattler"):
        return "py-rattler, which installs the control plane, is missing (the container image leaves it out)"
    print(f"Installing {', '.join(packages)} from conda-forge into {prefix}", file=sys.stderr)
    # py-rattler's threads can crash an interpreter as it exits, so it gets one of its own.
    done = subprocess.run([sys.executable, "-m", __name__, prefix, *packages], capture_output=True, text=True)
    error = done.stderr.strip().rpartition("\n")[2]
    return f"conda-forge failed ({error})"


async def _install(prefix: Path, packages: list[str]) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)
    (prefix / "complete").touch()
    os._exit(0)


def nats_server() -> str | None:
    return _from_debian("nats-server", "nats-server")


def _from_debian(name: str, package: str) -> str | None:
    """From PATH, or else unpacked from Debian's package, which needs no root."""
    cached = _cache() / name
    if found := shutil.which(name) or shutil.which(cached):
        return found
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return None
    print(f"Unpacking {name} from Debian's package into {cached}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        for step in ([*apt, "update"], [*apt, "download", package]):
            subprocess.run(step, cwd=scratch, capture_output=True, check=False)
        for archive in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", archive, f"{scratch}/root"], check=True)
            return str(next(Path(scratch).glob(f"root/usr/*bin/{name}")).replace(cached))
    return None


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
