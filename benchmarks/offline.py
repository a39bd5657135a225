"""Runs an offline command on a generated cluster."""

import json
import os
import subprocess
import sys

# The command reports its own peak memory, since a child's ru_maxrss is at least that of its parent.
_COMMAND = """
import sys
from unseat_cli.main import main
code = main()
print(next(line for line in open("/proc/self/status") if line.startswith("VmHWM")), end="", file=sys.stderr)
sys.exit(code)
"""


def run(command, folder, objects, policy, *flags):
    """The whole command, reading the snapshot included. Returns its JSON output, CPU seconds and megabytes."""
    snapshot, policy_file = folder / "cluster.json", folder / "policy.json"
    with snapshot.open("w") as file:
        file.writelines(json.dumps(each) + "\n" for each in objects)
    policy_file.write_text(json.dumps(policy))
    flags = [f"--snapshot={snapshot}", f"--policy-config-file={policy_file}", "--output=json", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", _COMMAND, command, *flags], **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        errors = process.stderr.read().decode()
    if status:
        sys.exit(errors)
    return json.loads(output), usage.ru_utime + usage.ru_stime, int(errors.split()[-2]) * 1024 / 1e6
