"""What planning learns from a reader."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bm25db.pipeline import learning
from bm25db.query import filters
from bm25db.query.box.text import SynonymTable, synonym_table
from bm25db.query.options import Options
from bm25db.search.scoring import scorer_of
from bm25db.search.values import columns, texts
from bm25db.store import Reader


class ReaderCatalog:
    """The `Catalog` of one commit."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self.analyzer, self.weights = reader.analyzer, reader.weights
        self.defaults: Mapping[str, Any] = reader.settings.defaults
        self.names_fields, self.named_only = reader.settings.weights is not None, reader.settings.named_only

    def stored_keys(self) -> set[str]:
        return self._reader.stored_keys()

    def paths(self, key: str) -> set[str]:
        return texts.paths(self._reader, key)

    def kinds(self, key: str, read_long: bool = False) -> set[int]:
        return columns.kinds(self._reader, key, read_long)

    def boolean_score(self, key: str, value: bool, options: Options) -> float:
        """The score of a word in a field whose only words are true and false, and whose every length counts as 1."""
        reader, scorer = self._reader, scorer_of(options)
        having = {one: columns.passing(reader, filters.OneOf(key, (one,))) & reader.live for one in (False, True)}
        documents = int((having[False] | having[True]).sum())
        mean_length = sum(mask.sum() for mask in having.values()) / documents
        one = np.ones(1, np.int64)
        tf = scorer.tf(np.ones(1), one, one, np.array([mean_length]))
        return scorer.score(scorer.idf(int(having[value].sum()), documents), tf).item()

    def synonyms(self) -> SynonymTable | None:
        table: SynonymTable | None = self._reader.resource(
            "synonyms", lambda rules: synonym_table(self.analyzer, rules)
        )
        return table

    def rules(self) -> Mapping[str, Mapping[str, list[str]]]:
        return self._reader.resource("rules") or {}

    def ranker_options(self) -> Mapping[str, Any] | None:
        learning.ranker.installed(self._reader)  # Raises if none can serve.
        model = self._reader.resource("ranker")
        return model["options"] if model else None

    def has_fit_ranker(self) -> bool:
        reader = self._reader
        return not learning.ranker.outdated(reader) if reader.resource("ranker") else bool(reader.settings.log)

    def may_be_field(self, name: str) -> bool:
        """An index that searches every text learns its fields from its documents, which may leave a key blank."""
        reader = self._reader
        if self.names_fields:
            return False
        return not reader.document_count or bool(
            (columns.passing(reader, filters.condition(name, "")) & reader.live).any()
        )
