"""What a server's client may see: the documents that pass `where` and `within`, and the keys that `fields` names."""

from collections.abc import Iterable, Mapping
from typing import Any

from bm25db import Searchable
from bm25db.document import outline
from bm25db.document.documents import Document, selected
from bm25db.errors import OptionError
from bm25db.integrations.hits import READING
from bm25db.pipeline.results import Results
from bm25db.query.filters import keys_in, parse_filter
from bm25db.query.options import Options

_OF_PLACE = ("id", "_id", "parent", "start", "end")  # They tell no more than a hit's id does.


class View:
    """Both tools and their descriptions reach the index through this alone."""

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
        filters = [one for one in (self._options.get("where"), where) if one is not None]
        options: dict[str, Any] = {**self._options, **page, "select": None}
        options["where"] = {"and": filters} if filters else None
        found = self.index.search(query, **options)
        for hit in found:
            hit.document = self._shown(hit.document)
        return found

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
