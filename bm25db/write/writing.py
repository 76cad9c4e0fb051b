"""The steps of an add, an update, a delete and a sync's commit. They are the same on a file and on a cluster."""

import json
from abc import abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence, Sized
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict
from itertools import chain, islice
from typing import Any

from bm25db.document.checks import WorkerCount
from bm25db.document.documents import Document, id_key
from bm25db.document.passages.joining import CITATION_KEYS
from bm25db.document.passages.splitting import Passages, has_long_text
from bm25db.document.records import Encoded, Entry, Record, decode, encode, same_document
from bm25db.errors import DocumentError, OptionError, UnsupportedError
from bm25db.ingest.source import Origin, Target, Update
from bm25db.store import Changes
from bm25db.write.batches import BATCH_DOCUMENTS, Batch, change_batches, document_batches, id_batches

SPLIT = ""  # The source that claims the passages of documents that were added directly.
_OWN_KEYS = ("parent", "start", "end")


class WriteTarget(Target):
    """An index during one call. A file and a cluster differ only in the abstract methods at the end."""

    def add(
        self,
        documents: Iterable[Mapping[str, Any]],
        passages: Passages | None = None,
        workers: WorkerCount = 1,
    ) -> Changes:
        rest = document_batches(documents, passages)
        first, changes = list(islice(rest, 2)), Changes()
        with self.writing(first[0].records if first else (), alone=len(first) > 1), self.analysing(workers):
            for batch in chain((first.pop(0) for _ in range(len(first))), rest):
                changes += self.replace(*self._replacements(batch))
        return changes

    def _replacements(self, batch: Batch) -> tuple[list[Entry], list[str]]:
        """What to store, and the documents and passages that it replaces under other ids.

        A synced document cannot be replaced: its source would not notice, and the index would differ from it for good.
        """
        records, parents, restored = batch
        if not (parents or restored or self.may_have_owners()):
            return [Entry(id, record, None) for id, record in records], []
        given = dict(records)
        wholes = list({parents.get(id, id) for id in given})
        outdated = [id for id in (*wholes, *self._passages_of(wholes)) if id not in given]
        owners = self.owners([*given, *outdated])
        current = self.records([*owners, *parents])
        for id in current:
            source = owners[id][0] if id in owners else "another document"
            if source != SPLIT and not (id in given and same_document(given[id], current[id])):
                raise DocumentError(f"the id {id!r} belongs to {source}; change it there and sync, or use another id")
        claims, entries = {id: (SPLIT, parent) for id, parent in (parents | restored).items()} | owners, []
        for id, record in records:
            if id in owners and id in current:
                record = _edited_passage(record, current[id]) if owners[id][0] == SPLIT else current[id]
            entries.append(Entry(id, record, claims.get(id)))
        return entries, outdated

    def _passages_of(self, ids: list[str]) -> list[str]:
        return [id for id, record in self.records(self.possible_passages(ids)).items() if decode(record).whole_id != id]

    def update(self, changes: Mapping[Any, Mapping[str, Any]] | Iterable[Any]) -> int:
        with self.writing(alone=not (isinstance(changes, Sized) and len(changes) == 1)):
            return sum(map(self.amend, change_batches(changes)))

    def _changes_by_id(self, given: dict[str, Document], present: Container[str]) -> dict[str, Document]:
        """The changes by the id of each stored document. An id that is not `present` must be a parent's."""
        changes = {id: values for id, values in given.items() if id in present}
        for parent in (id for id in given if id not in present):
            if not (passages := self._passages_of([parent])):
                raise DocumentError(f"there is no document {parent!r} to update")
            _refuse_changing_text(parent, given[parent], self.records(passages))
            changes |= {id: given[parent] | changes.get(id, {}) for id in passages}
        for id, (source, _) in self.owners(list(changes)).items():
            if source != SPLIT:
                raise DocumentError(f"the id {id!r} belongs to {source}; change it there")
        return changes

    def delete(self, ids: Iterable[str | int]) -> int:
        rest = id_batches(ids)
        first = next(rest, [])
        with self.writing(alone=len(first) == BATCH_DOCUMENTS):
            return sum(self.drop(batch + self._passages_of(batch)) for batch in chain([first], rest))

    def commit(
        self, source: str, updates: Sequence[Update], removals: Sequence[str], *, dry_run: bool = False
    ) -> dict[str, str]:
        records = [record for update in updates for record in update.records or ()]
        with nullcontext() if dry_run else self.writing(records):
            refused = self._refusals(source, updates)
            if dry_run:
                return refused
            updates = [update for update in updates if update.key not in refused]
            entries = [Entry(id, data, (source, one.key)) for one in updates for id, data in one.records or ()]
            former = self.ids_of(source, [*removals, *(one.key for one in updates if one.records is not None)])
            kept = {entry.id for entry in entries}
            self.replace(entries, [id for id in former if id not in kept])
            # Marks come last, so that a sync that is cut short reads these items again.
            self.mark(source, dict.fromkeys(removals) | {update.key: update.mark for update in updates})
        return refused

    def _refusals(self, source: str, updates: Sequence[Update]) -> dict[str, str]:
        """A message for each item that the index cannot take, or that has another's id.

        A document that was added directly is adopted if it is the same.
        """
        ids = [id for update in updates for id, _ in update.records or ()]
        owners, refused = {id: owner for id, owner in self.owners(ids).items() if owner[0] != SPLIT}, {}
        added = self.records([id for id in ids if id not in owners])
        for update in updates:
            for id, record in update.records or ():
                if owners.get(id, (source, update.key)) != (source, update.key):
                    owner = f"{owners[id][1]!r} of {owners[id][0]}"
                    owner += "; if that source has moved, sync under its name (--name)"
                    owner += ", and if both are SQL tables, give one a prefix (--prefix)" if "://" in source else ""
                elif id in added and not same_document(record, added[id]):
                    owner = "a document that was added directly"
                else:
                    continue
                refused[update.key] = f"{update.key!r} of {source} has the id {id!r}, which belongs to {owner}"
            if update.key not in refused:
                owners |= {id: (source, update.key) for id, _ in update.records or ()}
        accepted = [update for update in updates if update.key not in refused]
        reasons = self.unfit([record for update in accepted for record in update.records or ()])
        return refused | {
            update.key: f"{update.key!r} of {source} cannot be indexed: {reasons[id]}"
            for update in accepted
            for id, _ in update.records or ()
            if id in reasons
        }

    def sources(self) -> dict[str, Origin | None]:
        return dict.fromkeys(self.marked_sources()) | {
            name: _origin(text) for name, text in self.resource("sources").items()
        }

    def remember(self, source: str, update: Callable[[Origin | None], Origin]) -> None:
        def change(stored: dict[str, str]) -> dict[str, str]:
            # An origin is JSON text of its own, whose escapes can hold a path that is not UTF-8.
            return stored | {source: json.dumps(asdict(update(_origin(stored[source]) if source in stored else None)))}

        self.change_resource("sources", change)

    def remove_source(self, name: str) -> int:
        with self.writing():
            known, ids = self.sources(), self.ids_of(name) if name and isinstance(name, str) else []
            if name not in known and not ids:
                names = ", ".join(map(repr, sorted(known))) or "none"
                raise OptionError(f"there is no source {name!r}; there are {names}")
            deleted = sum(map(self.drop, id_batches(ids)))
            self.mark(name, dict.fromkeys(self.marks(name)))
            self.rewrite_resource("sources", lambda stored: {one: stored[one] for one in stored if one != name})
        return deleted

    def change_resource(self, name: str, change: Callable[[dict[str, Any]], Mapping[str, Any]]) -> None:
        with self.writing():
            self.rewrite_resource(name, change)

    @abstractmethod
    def entries(self) -> Iterator[Entry]:
        """All documents, in order of id."""

    @abstractmethod
    def records(self, ids: Sequence[str]) -> dict[str, bytes]: ...

    @abstractmethod
    def owners(self, ids: Sequence[str]) -> dict[str, tuple[str, str]]:
        """The source and item key of the ids that have one."""

    def analysing(self, workers: WorkerCount) -> AbstractContextManager[None]:
        """Inside `writing`: a block in which so many processes may analyse."""
        if workers not in (1, "auto"):
            raise UnsupportedError("a cluster analyses in one process, so it takes no `workers`")
        return nullcontext()

    def may_have_owners(self) -> bool:
        return True

    @abstractmethod
    def possible_passages(self, parents: Sequence[str]) -> list[str]: ...

    @abstractmethod
    def ids_of(self, source: str, keys: Sequence[str] | None = None) -> list[str]:
        """The documents of a source, or of these items of it."""

    @abstractmethod
    def marked_sources(self) -> Iterable[str]: ...

    @abstractmethod
    def resource(self, name: str) -> dict[str, Any]:
        """A stored mapping, such as the "defaults", "synonyms", "rules" or "sources"."""

    @abstractmethod
    def unfit(self, records: Sequence[Encoded]) -> dict[str, str]:
        """Why each record that `replace` would refuse cannot be indexed."""

    @abstractmethod
    def writing(self, first: Sequence[Encoded] = (), alone: bool = True) -> AbstractContextManager[None]:
        """The methods below need this block, whose writes show when it ends.

        `first` is what the first `replace` is likely to store. `alone` says that the block may fail after it has
        written, and so must be undone on its own inside a larger transaction.
        """

    @abstractmethod
    def replace(self, entries: Sequence[Entry], gone: Sequence[str]) -> Changes:
        """Store the entries, of which the last with each id counts, and delete what is `gone`."""

    @abstractmethod
    def amend(self, given: dict[str, Document]) -> int:
        """Make each document of `_changes_by_id` what `changed` gives. Returns how many there were."""

    @abstractmethod
    def drop(self, ids: Sequence[str]) -> int:
        """Delete documents, so that the next sync reads their items again. Returns how many there were."""

    @abstractmethod
    def mark(self, source: str, marks: Mapping[str, str | None]) -> None:
        """Give items new marks, by key. None removes one."""

    @abstractmethod
    def rewrite_resource(self, name: str, change: Callable[[dict[str, Any]], Mapping[str, Any]]) -> None: ...


def _edited_passage(record: bytes, stored: bytes) -> bytes:
    """What replaces a passage is a passage too, as long as it names the same parent."""
    document, passage = decode(record).marked(), decode(stored)
    if passage.unsearched and document.get("parent") == passage.document.get("parent"):
        return encode(document, passage.unsearched)[1]
    return record


def changed(id: str, record: Record, values: Document) -> Record:
    if "id" in values or id_key(record.document) in values:
        raise DocumentError(f"`update` cannot change the id of {id!r}; add the document anew, and delete this one")
    if record.parent and (cited := [key for key in CITATION_KEYS if key in values and key in record.unsearched]):
        raise DocumentError(f"the {cited[0]!r} of {id!r} comes from its text, so `update` cannot change it")
    return Record(record.document | values, record.unsearched, record.parent)


def _refuse_changing_text(id: str, values: Document, passages: Mapping[str, bytes]) -> None:
    """Passages differ in the split text, in the keys that splitting set, and in long texts, which only one has."""
    documents = [decode(record).document for record in passages.values()]
    for key in values:
        differs = any(one.get(key) != documents[0].get(key) for one in documents)
        if key in _OWN_KEYS or differs or has_long_text(values[key]):
            raise DocumentError(f"{id!r} is split into passages, so `update` cannot change its {key!r}; add it anew")


def _origin(text: str) -> Origin:
    return Origin(**json.loads(text))
