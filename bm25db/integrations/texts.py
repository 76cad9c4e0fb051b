"""Texts with metadata, as frameworks see documents: how they are stored, filtered and found.

Metadata is stored under its own keys, beside the id and the text, so that filters read as everywhere else. A key that
means something else to the index gets `meta_` in front, and so does one that already looks like that.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from bm25db import Searchable
from bm25db.document.documents import Document, Marked
from bm25db.document.passages.joining import OWN_HEADING_KEY, SPLIT_KEY
from bm25db.integrations.hits import known, main_key, other_values, with_full_paths
from bm25db.pipeline.results import Hit
from bm25db.query.filters import parse_filter

OWN_KEY = "_node"  # For what a framework knows of a text besides its metadata.
_RESERVED = ("id", "and", "or", "not", "outline", "name_only", SPLIT_KEY, OWN_HEADING_KEY, OWN_KEY)
_ESCAPE = "meta_"
_ESCAPES = re.compile(f"^(?:{_ESCAPE})*")
_HAS_CONTENT = {"not": {"name_only": True}}  # A photo's name gives a model nothing to read.
_FIND_WITHOUT_WORDS = ("where", "within", "sort", "vector")


class Found(NamedTuple):
    hit: Hit
    text: str
    metadata: dict[str, Any]


@dataclass(frozen=True)
class Texts:
    index: Searchable
    text_key: str

    def stored_key(self, key: str) -> str:
        """The key, or dotted path, under which a key of the metadata is stored."""
        return _ESCAPE + key if isinstance(key, str) and self._is_reserved(key) else key

    def _metadata_key(self, key: str) -> str:
        return key.removeprefix(_ESCAPE) if self._is_reserved(key) else key

    def _is_reserved(self, key: str) -> bool:
        name = _ESCAPES.sub("", key).partition(".")[0]
        return name in (*_RESERVED, _ESCAPES.sub("", self.text_key))

    def document(
        self, id: str, text: str, metadata: Mapping[str, Any], unsearched: Iterable[str], own: Any = None
    ) -> Document:
        """`unsearched` are the metadata's keys that are only filtered on, unless the index names them as fields."""
        values = {self.stored_key(key): value for key, value in metadata.items()} | ({OWN_KEY: own} if own else {})
        # An unsearched `parent` would make the document a passage of another.
        hidden = {OWN_KEY, *map(self.stored_key, unsearched)} - {"parent"}
        return Marked({"id": id, self.text_key: text} | values, [key for key in values if key in hidden])

    def where(self, filter: Mapping[str, Any]) -> dict[str, Any]:
        """From a filter on metadata to one on stored keys."""
        parse_filter(filter)
        where: dict[str, Any] = {}
        for key, value in filter.items():
            if key in ("and", "or"):
                where[key] = list(map(self.where, value))
            elif key == "not":
                where[key] = self.where(value)
            else:
                where[self.stored_key(key)] = value
        return where

    def search(self, question: str, k: int, wheres: Iterable[Any], options: Mapping[str, Any]) -> list[Found]:
        """All of `wheres` must pass. A question is plain words, since its quotes and dashes are no operators."""
        options = {"syntax": False, "snippets": {self.text_key: 1}, **options, "limit": k}
        conditions = list(filter(None, [*wheres, options.get("where")]))
        # A filter would make an empty question list everything.
        if conditions or question.strip() or any(options.get(name) is not None for name in _FIND_WITHOUT_WORDS):
            options["where"] = with_full_paths(self.index, {"and": [*conditions, _HAS_CONTENT]}, "source")
        return list(map(self._found, self.index.search(question, **options)))

    def _found(self, hit: Hit) -> Found:
        key = main_key(hit.document, self.text_key)
        values = other_values(hit.document, key)
        metadata = {self._metadata_key(name): value for name, value in values.items() if name != OWN_KEY}
        cited = {"source" if name == "path" else name: value for name, value in known(hit.location).items()}
        return Found(hit, "" if key is None else hit.document[key], cited | metadata)
