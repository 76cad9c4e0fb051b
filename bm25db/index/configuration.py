"""The methods of `Index` that store default options, synonyms and rules."""

from collections.abc import Iterable, Mapping
from typing import Unpack

from bm25db.index import settings
from bm25db.index.base import IndexBase
from bm25db.query.options import StoredOptions


class Configuration(IndexBase):
    def configure(self, **options: Unpack[StoredOptions]) -> None:
        """Store defaults for any of `StoredOptions`, for everyone who opens the index. None removes one.

        Raises:
            OptionError: An option cannot be stored, has a wrong value, or needs vectors that the index lacks.
            ModelError: `rerank="learned"` is asked for, and there is no ranker that fits the other options.
        """
        settings.configure(self._live, options)

    def set_synonyms(self, synonyms: Iterable[Iterable[str]] | Mapping[str, Iterable[str]]) -> None:
        """Replace all synonyms: by groups that mean the same, or by a mapping from a text to what it also finds.

        Raises:
            OptionError: A group has fewer than two texts, or a text has no word.
        """
        rules = settings.synonym_rules(synonyms)
        with self._live.write() as writer:
            writer.resources.write("synonyms", rules)

    def synonyms(self) -> dict[str, list[str]]:
        """The stored synonyms: for each text, what it also finds."""
        with self._live.read() as reader:
            return reader.resources.read("synonyms") or {}

    def set_rule(self, query: str, *, pin: Iterable[str | int] = (), hide: Iterable[str | int] = ()) -> None:
        """From now on, put the ids in `pin` first for this query and leave out those in `hide`.

        With neither, the query's rule is removed. Case, accents and extra spaces in the query do not matter.
        """
        rule = settings.rule_of(query, pin, hide)
        with self._live.write() as writer:
            writer.resources.write("rules", settings.with_rule(writer.resources.read("rules") or {}, rule))

    def rules(self) -> dict[str, dict[str, list[str]]]:
        """The stored rules: for each query, its ids under "pin" and "hide"."""
        with self._live.read() as reader:
            return reader.resources.read("rules") or {}
