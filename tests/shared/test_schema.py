"""The page on the event stream keeps up with the messages."""

from pathlib import Path
from typing import get_args

from unseat.bus.schema import schema
from unseat.model import AnyObject
from unseat.protocol.messages import Event, EvictionAnswered, EvictionAsked, LogMessage, Plan
from unseat_evictor.state.records import Records

DOCS = Path(__file__).parents[2] / "docs"
SHARING = EvictionAsked, EvictionAnswered  # another type's subject


def test_the_published_schema_is_current():
    current = (DOCS / "schema.json").read_text() == schema() + "\n"
    assert current, "run: python -m unseat.bus.schema > docs/schema.json"


def test_every_subject_kind_and_record_is_described():
    names = [f"control.{each.__name__}" for each in get_args(LogMessage) if each not in (Event, Plan, *SHARING)]
    names += [each.__name__ for each in SHARING]
    names += [each.__name__.lower() for each in get_args(AnyObject)]
    names += [f"{table.key_prefix}.*" for table in Records().tables]
    page = (DOCS / "messages.md").read_text()
    assert [name for name in names if f"`{name}`" not in page] == []
