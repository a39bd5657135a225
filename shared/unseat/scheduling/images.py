"""The ImageLocality score, by which the scheduler favours nodes that hold a pod's images."""

from collections import defaultdict

from unseat.cluster.state import Cluster
from unseat.model import Template

_LEAST_BYTES, _MOST_BYTES_EACH = 23 * 2**20, 1000 * 2**20


def _with_tag(image: str) -> str:
    return image if image.rfind(":") > image.rfind("/") else f"{image}:latest"


class ImageLocality:
    def __init__(self, cluster: Cluster, template: Template) -> None:
        self._nodes = cluster.nodes
        images = (*template.images, *template.init_images)
        self._most = _MOST_BYTES_EACH * len(images)
        # An image counts with its size times the share of the nodes that hold it.
        held = (name for name in map(_with_tag, images if cluster.image_bytes else ()) if name in cluster.image_bytes)
        self._weights = [(name, cluster.image_bytes[name] // len(cluster.nodes)) for name in held]
        self._matters = bool(self._weights and self._score(sum(weight for _, weight in self._weights)))

    def _score(self, total: int) -> int:
        return 100 * (min(max(total, _LEAST_BYTES), self._most) - _LEAST_BYTES) // (self._most - _LEAST_BYTES)

    def split(self, names: list[str]) -> list[tuple[int, list[str]]]:
        """Each score, with those of these nodes that get it."""
        if not self._matters:
            return [(0, names)]
        by_total = defaultdict(list)
        for name in names:
            images = self._nodes[name].images
            by_total[sum([weight for image, weight in self._weights if image in images])].append(name)
        return [(self._score(total), group) for total, group in by_total.items()]
