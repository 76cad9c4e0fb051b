"""What planning learns from a reader."""

from collections.abc import Mapping
from typing import Any

from bm25db.learning.ranker import installed, outdated
from bm25db.query import filters
from bm25db.query.text import SynonymTable, synonym_table
from bm25db.search import columns
from bm25db.store import Reader


class ReaderCatalog:
    """The `Catalog` of one commit."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.analyzer, self.weights = reader.analyzer, reader.weights
        self.defaults: Mapping[str, Any] = reader.settings.defaults

    def synonyms(self) -> SynonymTable | None:
        table: SynonymTable | None = self._reader.resource(
            "synonyms", lambda rules: synonym_table(self.analyzer, rules)
        )
        return table

    def rules(self) -> Mapping[str, Mapping[str, list[str]]]:
        return self._reader.resource("rules") or {}

    def ranker_options(self) -> Mapping[str, Any]:
        options: Mapping[str, Any] = installed(self._reader).model["options"]
        return options

    def has_fit_ranker(self) -> bool:
        return self._reader.resource("ranker") is not None and not outdated(self._reader)

    def may_be_field(self, name: str) -> bool:
        """An index that searches every text learns its fields from its documents, which may leave a key blank."""
        reader = self._reader
        if reader.settings.weights is not None:
            return False
        return not reader.document_count or bool(
            (columns.passing(reader, filters.condition(name, "")) & reader.live).any()
        )
