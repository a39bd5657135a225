"""What the user asks about, in our spelling or kubectl's."""

from dataclasses import dataclass

from unseat.base.errors import InputError
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.protocol.messages import Decision

_SHORT = {"po": "pod", "deploy": "deployment", "sts": "statefulset", "rs": "replicaset", "ds": "daemonset"}
_SHORT |= {"rc": "replicationcontroller", "ro": "rollout"}
_KNOWN = {*_SHORT.values(), "job"}


@dataclass(frozen=True)
class _Reading:
    namespace: str | None  # None is any
    kind: str | None  # None is a pod or a workload
    name: str

    def covers(self, namespace: str, names: list[str]) -> bool:
        return self.namespace in (None, namespace) and any(
            name == self.name and self.kind in (None, kind.lower(), f"{kind.lower()}s")
            for kind, _, name in (each.partition("/") for each in names)
        )


@dataclass(frozen=True)
class Subject:
    text: str
    readings: tuple[_Reading, ...]  # `jobs/x` may be a Job, or a pod in the namespace `jobs`
    node: str | None = None  # for `node/x`, which stands for the pods on that node

    @property
    def namespaces(self) -> set[str | None]:
        return {None} if self.node else {each.namespace for each in self.readings}

    @property
    def only_namespace(self) -> str | None:
        """The one namespace to search, or None for all."""
        return None if None in self.namespaces else next(iter(self.namespaces))

    def covers_pod(self, cluster: Cluster, pod: Pod) -> bool:
        if pod.node == self.node:
            return True
        names = [f"Pod/{pod.name}", workload_name(cluster, pod)]
        names += [f"{pod.owner.kind}/{pod.owner.name}"] if pod.owner else []
        return any(each.covers(pod.namespace, names) for each in self.readings)

    def covers_workload(self, namespace: str, workload: str) -> bool:
        return any(each.covers(namespace, [workload]) for each in self.readings)

    def covers(self, pod: str, workload: str, node: str) -> bool:
        """For a pod that is known only by its namespace/name."""
        namespace, _, name = pod.partition("/")
        return node == self.node or any(each.covers(namespace, [f"Pod/{name}", workload]) for each in self.readings)

    def covers_decision(self, decision: Decision) -> bool:
        return self.covers(decision.pod, decision.workload, decision.node)


def _kind(word: str) -> str:
    word = word.partition(".")[0].lower()  # as in deployments.apps
    return _SHORT.get(word, word)


def parse_subject(words: list[str], namespace: str | None, any_kind: bool = False) -> Subject:
    """Without `any_kind`, the `a` of `a/b` is only a namespace if it looks like one, which narrows the search."""
    text = " ".join(words)
    parts = "/".join(words).split("/")
    if not all(parts) or len(parts) > 3 or (len(words) > 1 and len(parts) != 2):
        forms = "NAME, KIND/NAME" if any_kind else "NAMESPACE/POD, node/NAME"
        raise InputError(f"{text!r} is not {forms} or NAMESPACE/KIND/NAME, such as shop/deployment/web")
    match parts:
        case [space, kind, name]:
            if namespace not in (None, space):
                raise InputError(f"{text} is not in the --namespace {namespace}")
            readings = [_Reading(space, _kind(kind), name)]
        case [first, name] if not any_kind and first.lower() in ("no", "node", "nodes"):
            return Subject(text, (_Reading(first, None, name),), node=name)
        case [first, name]:
            like_a_kind = _kind(first) != first or first.removesuffix("s") in _KNOWN  # as CloneSet, or jobs
            as_kind = any_kind or namespace or len(words) > 1 or like_a_kind
            readings = [_Reading(namespace, _kind(first), name)] if as_kind else []
            readings += [_Reading(first, None, name)] if len(words) == 1 and namespace in (None, first) else []
        case _:
            readings = [_Reading(namespace, None, parts[0])]
    return Subject(text, tuple(readings))
