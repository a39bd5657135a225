"""What every object has."""

from msgspec import Struct

Resources = tuple[tuple[str, int], ...]


class Object(Struct, frozen=True, omit_defaults=True, rename="camel", tag_field="kind", tag=True, gc=False):
    uid: str
    name: str
    namespace: str = ""

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def key(self) -> str:
        """Its identity among objects of its kind."""
        return self.path
