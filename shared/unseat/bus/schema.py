"""The JSON Schema of the messages. `python -m unseat.bus.schema > docs/schema.json` renews the published one."""

import json

import msgspec

from unseat.protocol import messages, status

_PUBLISHED = messages.LogMessage | messages.Decision | messages.SnapshotPointer | messages.Move | status.EvictorStatus


def schema() -> str:
    heading = {"$schema": "https://json-schema.org/draft/2020-12/schema", "title": "A message from unseat"}
    return json.dumps(heading | msgspec.json.schema(_PUBLISHED), indent=1)


if __name__ == "__main__":
    print(schema())
