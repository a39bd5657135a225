"""Which cluster to talk to."""

from typing import NamedTuple


class Kubeconfig(NamedTuple):
    """What `--kubeconfig` and `--context` chose. An empty field is left to kubectl's defaults."""

    path: str = ""
    context: str = ""
