"""The methods of `Index` that inspect, repair and copy it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from bm25db import store
from bm25db.analysis.analyzer import Language
from bm25db.document.checks import whole
from bm25db.index import settings
from bm25db.index.base import IndexBase
from bm25db.index.settings import UNSET
from bm25db.pipeline.learning.ranker import outdated
from bm25db.query.box.syntax import check_query


class Administration(IndexBase):
    def stats(self) -> dict[str, Any]:
        """Counts, sizes, fields, sources and stored settings, as plain values."""
        with self._live.read() as reader:
            stats = store.stats(reader)
            if stats["ranker"]:
                stats["ranker"]["needs_training"] = outdated(reader) is not None
        return stats

    def analyze(self, text: str) -> list[dict[str, Any]]:
        """The terms that a text gives in this index, each with its word, position and span."""
        with self._live.read() as reader:
            return store.analyze(reader, check_query(text))

    def terms(self, text: str | None = None, limit: int = 20) -> list[dict[str, Any]]:
        """The `limit` commonest terms with their document frequencies, or those of a text with their first postings."""
        with self._live.read() as reader:
            return store.terms(reader, text and check_query(text), whole("limit", limit))

    def check(self) -> list[str]:
        """Recompute everything from the stored documents. Returns what differs: nothing, if the index is sound."""
        return self._live.check()

    def optimize(self, *, vacuum: bool | None = None) -> None:
        """Merge segments and shrink the file. An application's database is shrunk only with `vacuum=True`.

        Raises:
            StorageError: It is called inside a transaction.
        """
        self._live.optimize(vacuum)

    def rebuild(
        self,
        fields: Mapping[str, float] | Sequence[str] | None = UNSET,
        language: Language = UNSET,
        *,
        salvage: bool = False,
    ) -> list[str]:
        """Index the stored documents again, in one commit. Returns the ids that `salvage` dropped.

        Args:
            fields: Other fields to search from now on, as for `Index`.
            language: Another language from now on, as for `Index`.
            salvage: Drop the documents that are lost to damage, and keep the rest. Use an unfinished copy as it is.

        Raises:
            DamagedError: Stored documents are lost, and `salvage` is not set.
        """
        return settings.rebuild(self._live, fields, language, salvage)

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Copy the last commit to a new file at `path`, while others go on reading and writing.

        Raises:
            StorageError: The file cannot be written, or it exists and `overwrite` is not set.
        """
        self._live.backup(Path(path).expanduser(), overwrite)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Check the backup at `path`, then replace the whole index by it in one commit. Others may have the index open.

        Raises:
            StorageError: The backup is missing or damaged, or the index is in an application's database.
        """
        store.restore(self._live.store, Path(path).expanduser())
