"""What a server's client may see: the documents that pass `where` and `within`, and the keys that `fields` names."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from bm25db import Index, Searchable
from bm25db.document import outline
from bm25db.document.documents import Document, selected
from bm25db.document.passages.joining import SPLIT_KEY
from bm25db.errors import OptionError
from bm25db.index.stored_keys import stored_keys
from bm25db.integrations.hits import READING
from bm25db.integrations.mcp.places import Places
from bm25db.pipeline.results import Results
from bm25db.query.box import file_names
from bm25db.query.filters import keys_in, parse_filter
from bm25db.query.options import Options

_OF_PLACE = ("id", "_id", "parent", "start", "end")  # They tell no more than a hit's id does.


class View:
    """The tools and their descriptions reach the index through this alone."""

    def __init__(self, index: Searchable, options: Mapping[str, Any]) -> None:
        self.index, self._options = index, {**READING, "diversify": None, **options}
        checked, self.mode = Options(self._options), str(self._options["mode"])
        if checked.within is not None:  # It may have been an iterator.
            self._options["within"] = checked.within
        self._keys = checked.fields and [name for name, weight in checked.fields.items() if weight != 0]
        if checked.select is not None:
            if not self._keys:
                raise OptionError("`select` adds to the keys that a server shows, so it needs `fields` too")
            self._keys += checked.select

    def shows(self, key: str) -> bool:
        return self._keys is None or any(f"{key}.".startswith(f"{shown}.") for shown in (*self._keys, *_OF_PLACE))

    def check_keys(self, where: Mapping[str, Any] | None, others: Iterable[str]) -> None:
        """A filter or an order would tell a hidden key's values, one question at a time."""
        if hidden := [key for key in (*keys_in(parse_filter(where or {})), *others) if not self.shows(key)]:
            raise OptionError(f"the key {hidden[0]!r:.60} is not served; use {', '.join(self._keys or ())}")

    def search(self, query: str = "", where: Mapping[str, Any] | None = None, **page: Any) -> Results:
        options: dict[str, Any] = {**self._options, **page, "select": None, "where": self._narrowed(where)}
        found = self.index.search(query, **options)
        for hit in (one for first in found for one in (first, *first.inner)):
            hit.document = self._shown(hit.document)
        return found

    def _narrowed(self, where: Mapping[str, Any] | None) -> dict[str, Any] | None:
        filters = [one for one in (self._options.get("where"), where) if one is not None]
        return {"and": filters} if filters else None

    def has(self, where: Mapping[str, Any]) -> bool:
        return bool(self.listed(where, limit=0).total)

    def require_keys(self, keys: Iterable[str]) -> None:
        """A key that only hidden documents have is as unknown as any other, and is never offered."""
        for key in (key for key in keys if not self.has({key: {"exists": True}})):
            served = list(filter(self.shows, stored_keys(self.index)))
            near = get_close_matches(file_names.KEYS.get(key, key.lower()), served, len(served) + 1, 0.7)
            offers = (f"; did you mean {one!r:.60}?" for one in near if self.has({one: {"exists": True}}))
            raise OptionError(f"no document has a key {key!r:.60}{next(offers, '')}")

    def sources(self) -> list[str]:
        places = Places(self.index)
        return [name for name in places.names if self.has(places.of_source(name))]

    def place(self, source: str | None, path: str | None) -> list[dict[str, Any]]:
        """The filters that keep to a source, and to a folder or file."""
        filters = [Places(self.index).of_source(source)] if source else []
        if source and not self.has(filters[0]):
            raise OptionError(f"there is no source {source!r:.60}; there are {', '.join(self.sources()) or 'none'}")
        filters += [Places(self.index).below(path)] if path else []
        if path and not self.has({"and": filters}):
            raise OptionError(f"there is no folder or file {path!r:.200}; list_files shows those that there are")
        return filters

    def by_file(self, inner: int) -> dict[str, Any]:
        """The options that give one hit for the passages of a document. A cluster has no groups."""
        own_parents = {"parent": {"exists": True}, "start": {"exists": False}}
        if not self.has({SPLIT_KEY: {"exists": True}}) or self.has(own_parents):
            return {}
        return {"group": "parent", "inner": inner} if isinstance(self.index, Index) else {"diversify": "parent"}

    def respelt(self, query: str, where: Mapping[str, Any] | None) -> str | None:
        if not isinstance(self.index, Index):
            return None
        limits = {name: self._options.get(name) for name in ("within", "fields")}
        return self.index.correct(query, where=self._narrowed(where), wait=False, **limits)

    def find(self, name: str) -> tuple[str, Document, int]:
        """The id of the document that has this id or else this path, with what `get` gives."""
        found = {}
        for id in Places(self.index).ids_at(name):
            document, pending = self.get(id)
            if document is not None:
                found[id] = id, document, pending
            if name in found:
                break
        if not found:
            raise OptionError(f"there is no document {name!r:.200}; use an `id`, `parent` or `path` that search gave")
        if len(found) > 1:
            raise OptionError(f"several sources have {name!r:.200}; give the `id` {' or '.join(found)}")
        return found.popitem()[1]

    def listed(self, where: Mapping[str, Any], **page: Any) -> Results:
        """The documents that pass, whatever model or policy the searches have."""
        options: dict[str, Any] = {**READING, "pin": (), "sort": None, "total": True, **page}
        return self.search("", where, **options)

    def get(self, id: str | int) -> tuple[Document | None, int]:
        """The document, and how many followed rows have changes that the index lacks. One of them may be its own."""
        found = self.listed({"or": [{"id": id}, {"_id": id}]}, limit=2)  # Unlike `get`, it answers while rows wait.
        document = next((hit.document for hit in found if hit.id == str(id)), None)
        if document is None:
            document = self.index.get(id, where=self._options.get("where"), within=self._options.get("within"))
        return document and self._shown(document), found.pending

    def _shown(self, document: Document) -> Document:
        if self._keys is None:
            return document
        keys = [*self._keys, *_OF_PLACE, *([outline.KEY] if "text" in self._keys else [])]
        shown: Document = selected(document, keys)
        return shown
