"""Runs an offline command on a generated cluster."""

import json
import os
import subprocess
import sys


def run(command, folder, objects, policy):
    """The whole command, reading the snapshot included. Returns its JSON output, CPU seconds and megabytes."""
    snapshot, policy_file = folder / "cluster.json", folder / "policy.json"
    with snapshot.open("w") as file:  # one by one, since a child's peak memory is at least this process's
        file.writelines(json.dumps(each) + "\n" for each in objects)
    policy_file.write_text(json.dumps(policy))
    flags = [f"--snapshot={snapshot}", f"--policy-config-file={policy_file}", "--output=json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-m", "unseat_cli", command, *flags], **pipes) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(process.stderr.read().decode())
    return json.loads(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e6
