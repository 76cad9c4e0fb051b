"""The store with the two things that keep it current: followed tables, and the embedder."""

import copy
import weakref
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from typing import Any

from bm25db.contexts import contextmanager
from bm25db.errors import BusyError, Error, OptionError, StorageError
from bm25db.follow.catching_up import catch_up, is_behind
from bm25db.store import Reader, Store, Writer
from bm25db.vectors.embedder import Embeddings

UNFINISHED_COPY = "copy"  # Until a copy is whole, this resource of the target names its source.


def unfinished_copy(index: object = "the index") -> StorageError:
    return StorageError(
        f"{index} is an unfinished copy; run `copy` again, or use it as it is after `rebuild` with salvage (--salvage)"
    )


class LiveStore:
    """Before anything is read, checked or copied, it takes in the changes of the followed tables."""

    def __init__(self, store: Store, embeddings: Embeddings) -> None:
        self.store, self.embeddings = store, embeddings
        self.is_copying = False  # Only `copy` may use the target of an unfinished copy.
        self.classes: dict[str, Any] = {}  # By table, the mapped class that `follow` got, or a Django queryset.
        self._origin: LiveStore | None = None
        self._finalizer: weakref.finalize[[], LiveStore] | None = None

    def close_when_dropped(self) -> None:
        """Also at exit. A finalizer may not refer to its object, so it closes a twin that shares the store."""
        self._finalizer = weakref.finalize(self, copy.copy(self)._close_unattended)

    def _close_unattended(self) -> None:
        """This can run in the middle of any code, so it waits for no lock, and it has nobody to report to."""
        with suppress(Error):
            self.close(tidy=self.store.has_written, wait=False)

    def using(self, bind: Any) -> "LiveStore":
        joined = LiveStore(self.store.using(bind), self.embeddings)
        joined._origin = self  # Keeps the index open.
        joined.classes = self.classes
        return joined

    @contextmanager
    def write(
        self, alone: bool = True, join: bool = True, wait: bool = True, repairing: bool = False
    ) -> Iterator[Writer]:
        with self.store.write(alone, join, wait, repairing) as writer:
            if not repairing:
                self._refuse_unfinished_copy(writer)
            yield writer

    def _refuse_unfinished_copy(self, tables: Reader | Writer) -> None:
        if not self.is_copying and tables.resources.read(UNFINISHED_COPY):
            raise unfinished_copy()

    @contextmanager
    def read(self, wait: bool = True) -> Iterator[Reader]:
        """Without `wait`, it catches up only briefly, and only if nobody is in the way. The reader may be behind."""
        store = self.store
        if store.in_transaction:
            with self.write(alone=False) as writer:
                if writer.settings.follows:
                    with writer.guarded():
                        catch_up(writer, self.embeddings.of_records, briefly=not wait)
                yield writer.reader()
            return
        with store.read(wait) as reader:
            self._refuse_unfinished_copy(reader)
            if not is_behind(reader) or (store.readonly and not wait):
                yield reader
                return
        if store.readonly:
            raise StorageError(
                "a followed table has changes that the index lacks; open it writable to catch up, or pass `wait=False`"
            )
        with nullcontext() if wait else suppress(BusyError), store.write(join=False, wait=wait) as writer:
            writer.hurried = not wait
            catch_up(writer, self.embeddings.of_records, briefly=not wait)
        with store.read(wait) as reader:
            yield reader

    def catch_up(self, wait: bool = True) -> None:
        """If a table or column is gone, this does nothing, and the next search tells."""
        with self.store.read() as reader:
            behind = is_behind(reader)
        if behind:
            with suppress(OptionError), self.store.write(join=False, wait=wait) as writer:
                catch_up(writer, self.embeddings.of_records)

    def close(self, tidy: bool = True, wait: bool = True) -> None:
        """With `tidy`, the documents of deleted rows go too, so that their text does not stay in the file."""
        store = self.store
        try:
            if tidy and store.needs_tidying and not store.in_transaction:
                with store.tidying():
                    self.catch_up(wait and store.has_written)
        finally:
            if self._finalizer and not store.in_transaction:
                self._finalizer.detach()
            store.close(tidy, wait)
