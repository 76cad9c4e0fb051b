"""The methods of `Index` that configure, inspect, repair and copy it."""

import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, Unpack

from bm25db import store
from bm25db.analysis.analyzer import Analyzer, Language
from bm25db.document.checks import WorkerCount, whole, worker_count
from bm25db.errors import OptionError, StorageError
from bm25db.follow.catching_up import catch_up
from bm25db.index.settings import UNSET, Fields, change, chosen, storable, with_options
from bm25db.pipeline import learning
from bm25db.pipeline.catalog import ReaderCatalog
from bm25db.query.box.syntax import check_query
from bm25db.query.options import Options, StoredOptions
from bm25db.store import Writer
from bm25db.write.helping import helped
from bm25db.write.live import UNFINISHED_COPY, LiveStore, unfinished_copy


class Administration:
    _live: LiveStore

    def configure(self, **options: Unpack[StoredOptions]) -> None:
        """Store defaults for any of `StoredOptions`, for everyone who opens the index. None removes one.

        Raises:
            OptionError: An option cannot be stored, has a wrong value, or needs vectors that the index lacks.
            ModelError: `rerank="learned"` is asked for, and there is no ranker that fits the other options.
        """
        if isinstance(rerank := Options(options).rerank, str) and rerank != "learned":
            self._live.embeddings.reranker(rerank)  # One that cannot be loaded would stop every search.
            options["rerank"] = rerank
        with self._live.write() as writer, self._live.read() as reader:
            parsed = storable(options, ReaderCatalog(reader))
            if parsed.mode != "keyword" and reader.settings.embedding is None:
                raise OptionError("the index has no vectors; `embed` it first")
            writer.settings.defaults = with_options(writer.settings.defaults, options, parsed)

    def stats(self) -> dict[str, Any]:
        """Counts, sizes, fields, sources and stored settings, as plain values."""
        with self._live.read() as reader:
            stats = store.stats(reader)
            if stats["ranker"]:
                stats["ranker"]["needs_training"] = learning.ranker.outdated(reader) is not None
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
        if not self._live.store.readonly:
            with suppress(StorageError):  # Only catching up shows which rows cannot be indexed.
                self._live.catch_up()
        problems = store.check(self._live.store)
        with suppress(StorageError), self._live.store.read() as reader:  # Damage is among the problems already.
            if reader.resource(UNFINISHED_COPY):
                problems.append(str(unfinished_copy()))
        return problems

    def optimize(self, *, vacuum: bool | None = None) -> None:
        """Merge segments and shrink the file. An application's database is shrunk only with `vacuum=True`.

        Raises:
            StorageError: It is called inside a transaction.
        """
        self._live.catch_up()  # A followed table's deletions come before the merge that drops their postings.
        store.optimize(self._live.store, vacuum)

    def rebuild(
        self,
        fields: Fields = UNSET,
        language: Language = UNSET,
        *,
        stop_words: Iterable[str] | None = UNSET,
        protected: Iterable[str] | None = UNSET,
        salvage: bool = False,
        workers: WorkerCount = 1,
        progress: Callable[[int, int], object] | None = None,
    ) -> list[str]:
        """Index the stored documents again, in one commit. Returns the ids that `salvage` dropped.

        Args:
            fields: Other fields to search from now on, as for `Index`.
            language: Another language from now on, as for `Index`.
            stop_words: Other stop words from now on, or None for the language's.
            protected: Other protected words from now on.
            salvage: Drop the documents that are lost to damage, and keep the rest. Use an unfinished copy as it is.
            workers: As for `add_many`.
            progress: Called with the documents that are done, and the total. If it raises, nothing is changed.

        Raises:
            DamagedError: Stored documents are lost, and `salvage` is not set.
        """
        workers, given = worker_count("workers", workers), chosen(fields, language, stop_words, protected)
        if not (progress is None or callable(progress)):
            raise OptionError(f"progress is a function of what is done and the total, not {progress!r:.60}")
        with self._live.write(repairing=True) as writer:
            stored = writer.settings
            change(stored, given, writer.fields)
            analyzer = Analyzer(stored.language, stored.stop_words, stored.protected)
            if salvage:
                writer.resources.write(UNFINISHED_COPY, None)
            with nullcontext() if workers == 1 else helped(writer, workers):
                lost = store.rebuild(writer, analyzer, salvage, progress)
            if progress:
                progress(writer.document_count, writer.document_count)
            return lost

    def backup(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Copy the last commit to a new file at `path`, while others go on reading and writing.

        Raises:
            StorageError: The file cannot be written, or it exists and `overwrite` is not set.
        """

        def finish(copy: Writer) -> None:
            with suppress(OptionError), copy.savepoint():
                catch_up(copy, self._live.embeddings.of_records)

        store.backup(self._live.store, Path(path).expanduser(), overwrite, finish)

    def restore(self, path: str | os.PathLike[str]) -> None:
        """Check the backup at `path`, then replace the whole index by it in one commit. Others may have the index open.

        Raises:
            StorageError: The backup is missing or damaged, or the index is in an application's database.
        """
        store.restore(self._live.store, Path(path).expanduser())
