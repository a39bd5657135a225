"""Finds the lab's programs, and installs them into a cache the first time."""

import asyncio
import fcntl
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

from unseat.base.errors import Unavailable

_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_PACKAGES = ("kubernetes-server 1.34.*", "etcd")
NATS_SERIES = "2.15"  # as in the chart and in compose.yaml
_NATS_SUITES = {"2.9": "bookworm", "2.10": "trixie", "2.15": "forky"}  # the Debian suite that has each series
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
    return from_conda_forge("kubernetes-1.34", _PACKAGES, _CONTROL_PLANE)


def from_conda_forge(folder: str, packages: tuple[str, ...], names: tuple[str, ...]) -> dict[str, str]:
    """The path of each of the programs `names`, which are taken from PATH if `packages` cannot be installed."""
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
                raise Unavailable(f"{problem}; or put {', '.join(names)} ({folder}) on PATH")
    return {name: str(prefix / "bin" / name) for name in names}


def _try_install(prefix: Path, packages: tuple[str, ...]) -> str:
    """Returns what to say if the programs are still missing."""
    if not find_spec("rattler"):
        return "py-rattler, which installs the control plane, is missing: run pip install '.[demo]' in unseat's clone"
    print(f"Installing {', '.join(packages)} from conda-forge into {prefix}", file=sys.stderr)
    # py-rattler's threads can crash an interpreter as it exits, so it gets one of its own.
    done = subprocess.run([sys.executable, "-m", __name__, prefix, *packages], capture_output=True, text=True)
    error = done.stderr.strip().rpartition("\n")[2]
    return f"conda-forge failed ({error}): try again"


async def _install(prefix: Path, packages: list[str]) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], packages, virtual_packages=VirtualPackage.detect())
    await install(records, target_prefix=prefix, show_progress=False)
    (prefix / "complete").touch()
    os._exit(0)


def nats_server(series: str | None = None) -> str | None:
    """The path of nats-server: the one on PATH, or else the series that the chart ships. `series` insists on one."""
    if not series and (found := shutil.which("nats-server")):
        return found
    return from_debian("nats-server", "nats-server", _NATS_SUITES[series or NATS_SERIES])


def from_debian(name: str, package: str, suite: str = "") -> str | None:
    """Unpacks a program from its package, which needs no root. Debian's derivatives have only their own suite."""
    cached = _cache() / f"{name}-{suite}".rstrip("-")
    if cached.exists():
        return str(cached)
    if not (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return None
    print(f"Unpacking {name} from Debian's package into {cached}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=_cache()) as scratch:
        Path(scratch, "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={scratch}/lists", f"-oDir::Cache={scratch}"]
        if suite and (mirror := _debian_mirror()):
            Path(scratch, "sources.list").write_text(f"deb {mirror} {suite} main\n")
            apt += [f"-oDir::Etc::SourceList={scratch}/sources.list", "-oDir::Etc::SourceParts=/dev/null"]
        for step in ([*apt, "update"], [*apt, "download", package]):
            subprocess.run(step, cwd=scratch, capture_output=True, check=False)
        for archive in Path(scratch).glob("*.deb"):
            subprocess.run(["dpkg-deb", "-x", archive, f"{scratch}/root"], check=True)
            return str(next(Path(scratch).glob(f"root/usr/*bin/{name}")).replace(cached))
    return None


def _debian_mirror() -> str:
    """The mirror that this machine's own packages come from, if it runs Debian."""
    system = platform.freedesktop_os_release()
    if system["ID"] != "debian":
        return ""
    query = ["indextargets", "--no-release-info", "--format=$(REPO_URI)", f"Release: {system.get('VERSION_CODENAME')}"]
    return subprocess.run(["apt-get", *query], capture_output=True, text=True).stdout.partition("\n")[0]


if __name__ == "__main__":
    asyncio.run(_install(Path(sys.argv[1]), sys.argv[2:]))
