"""Keep an index in step with a source: compare marks, load what changed, and delete only after a complete scan."""

import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from time import monotonic
from typing import Any, NamedTuple, Unpack

from bm25db.document.passages.splitting import Passages
from bm25db.document.records import encode
from bm25db.errors import Error, OptionError, SourceError
from bm25db.ingest.options import RunOptions
from bm25db.ingest.source import Failure, Item, Known, Scan, Source, Target, Unread, Update
from bm25db.ingest.summary import Note, Planned, Summary, SyncProgress
from bm25db.ingest.sync.identity import identified, refuse_unclear
from bm25db.ingest.sync.stored import Holds, Mark, MergedOptions, mark_prefix, parsed
from bm25db.ingest.text import printable

BATCH_ITEMS = 5000
BATCH_BYTES = 8 << 20
BATCH_SECONDS = 1.0
_AS_EXPECTED = (Holds.ALL, Holds.NO_DOCUMENT)


def sync(target: Target, source: Source, known: Known | None = None, **options: Unpack[RunOptions]) -> Summary:
    """Make the target hold what the source holds. The caller has checked the options.

    Commits as it goes, so that the next run resumes a cancelled or interrupted one. The options are stored
    just before the first commit, so a sync that fails at once leaves them as they were. `known` spares reading all
    stored sources, if the caller has those that matter.
    """
    if any("\ud800" <= char <= "\udfff" for char in source.name):
        raise OptionError(f"name is a text without lone surrogates, not {source.name!r}")
    dry_run, workers = bool(options.get("dry_run")), options.get("workers") or 1
    known = known or target.sources()
    source, notes = identified(target, known, source)
    marks = target.marks(source.name)
    merged = MergedOptions(target, known, source, marks, options.get("passages"), options.get("reset") or ())
    refuse_unclear(target, known, merged)
    source = merged.source
    run = _Run(target, merged, marks, dry_run, options.get("progress"))
    load = partial(_load, merged.passages, source.unsearched)
    with closing(source.scan(run.marks, target.files())) as scan:
        loaded: Generator[tuple[Item, _Loaded | str | None], None, None]
        if workers != 1 and source.parallel:
            from bm25db.ingest.workers import spread

            loaded = spread(load, run.changed(scan), workers)
        else:
            loaded = ((item, load(item)) for item in run.changed(scan))
        with closing(loaded):
            for item, result in loaded:
                run.take(item, result)
                if run.cancelled:
                    break
    run.flush()
    if not run.cancelled:
        run.remove_unseen(bool(options.get("allow_empty")))
    if not dry_run:
        merged.save()
    counts: dict[str, Any] = dict(run.counts)
    return Summary(
        **counts,
        failures=tuple(run.failures),
        cancelled=run.cancelled,
        notes=(*notes, *run.notes),
        planned=tuple(run.planned),
    )


class _Loaded(NamedTuple):
    records: list[tuple[str, bytes]]
    remark: str = ""
    is_failure: bool = False
    is_expected: bool = False


def _load(passages: Passages | None, unsearched: tuple[str, ...], item: Item) -> _Loaded | str:
    """The item's records, or a message if reading it should be tried again at the next sync."""
    try:
        content, remark, is_failure = item.load(), "", False
        is_expected = isinstance(content, Unread) and content.is_expected
        if isinstance(content, Unread):
            remark, is_failure, content = content.message, content.is_failure, content.documents
        documents = content if isinstance(content, list) else [] if content is None else [content]
        if passages:
            if remark:  # If the text is empty, the reason for that must not be split in its place.
                passages = replace(passages, key="text")
            documents = [passage for document in documents for passage in passages.split(document, unsearched)]
            for passage in documents if "text_digest" in unsearched else ():
                if passage.get("start") and "text_digest" in passage:  # The passages of one file are no copies.
                    passage["text_digest"] += f"+{passage['start']}"
            unsearched = (*unsearched, "parent")
        return _Loaded([encode(document, unsearched) for document in documents], remark, is_failure, is_expected)
    except Error as error:
        return str(error)


class _Run:
    """The state of one sync."""

    def __init__(
        self,
        target: Target,
        merged: MergedOptions,
        stored: dict[str, str],
        dry_run: bool,
        progress: Callable[[SyncProgress], object] | None,
    ) -> None:
        self.target, self.name, self.dry_run, self.progress = target, merged.source.name, dry_run, progress
        self.merged, self.stored = merged, stored
        self.root = printable(merged.source.origin.path or "").rstrip(os.sep)
        self.prefix = mark_prefix(merged.passages)
        self.marks: dict[str, str] = {}  # The source's own part of each mark; empty if the item must be read again.
        self.remarked: dict[str, Mark] = {}
        for key, text in stored.items():
            if not self.prefix and text.isprintable():  # Nearly all are, and parsing a million takes seconds.
                self.marks[key] = text
                continue
            if (mark := parsed(text)).holds:
                self.remarked[key] = mark
            is_valid = mark.prefix == self.prefix and (mark.holds in _AS_EXPECTED or mark.options == merged.digest)
            self.marks[key] = mark.own if is_valid else ""
        self.seen: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.failures: list[Failure] = []
        self.notes: list[Note] = []
        self.planned: list[Planned] = []
        self.done = 0
        self.no_documents = 0  # How many of the counted items are photos and the like.
        self.cancelled = False
        self.batch: list[tuple[Update, Mark]] = []
        self.batch_bytes = 0
        self.deadline = 0.0

    def changed(self, scan: Scan) -> Iterator[Item]:
        marks, seen, counts = self.marks, self.seen, self.counts
        for item in scan:
            if isinstance(item, Failure):
                self.failures.append(item)
                continue
            if (key := item.key) in seen:
                self.failures.append(Failure(key, f"{self.name} holds {key!r} more than once"))
                continue
            seen.add(key)
            if marks.get(key) != item.mark:
                yield item
                continue
            if not (mark := self.remarked.get(key)) or mark.holds == Holds.NO_DOCUMENT:
                counts["unchanged"] += 1
                self.no_documents += bool(mark)
            elif mark.remark:
                counts["unchanged" if mark.holds == Holds.SOME else "skipped"] += 1
                self.notes.append(Note(key, self.message(mark), is_new=False))
            if self.progress or self.batch:
                self.step(item)
                if self.cancelled:
                    return

    def take(self, item: Item, result: _Loaded | str | None) -> None:
        if result is None:
            result = f"{item.key}: the process that read it crashed"
        if isinstance(result, str):
            self.failures.append(Failure(item.key, result))
        else:
            if not self.batch:
                self.deadline = monotonic() + BATCH_SECONDS
            mark = self.mark_for(item, result)
            records = None if mark.holds == Holds.EARLIER else result.records
            self.batch.append((Update(item.key, mark.stored(), records), mark))
            self.batch_bytes += sum(len(record) for _, record in records or ())
        self.step(item)

    def mark_for(self, item: Item, result: _Loaded) -> Mark:
        records, remark, is_failure, is_expected = result
        had_text = self.holds(item.key) not in (Holds.NAME, Holds.NO_DOCUMENT, Holds.NOTHING)
        if had_text and is_failure:
            holds, remark = Holds.EARLIER, f"{remark}; its earlier text stays in the index"
        elif not records:
            holds = Holds.NOTHING
        elif is_expected:
            return Mark(self.prefix, item.mark, Holds.NO_DOCUMENT)
        elif remark:
            holds = Holds.NAME if is_failure else Holds.SOME
        else:
            return Mark(self.prefix, item.mark)
        return Mark(self.prefix, item.mark, holds, self.merged.digest, remark.removeprefix(self.root))

    def message(self, mark: Mark) -> str:
        """A remark is stored without the source's path, which may change."""
        return self.root + mark.remark if mark.remark.startswith(os.sep) else mark.remark

    def step(self, item: Item) -> None:
        if len(self.batch) >= BATCH_ITEMS or self.batch_bytes >= BATCH_BYTES or monotonic() >= self.deadline:
            self.flush()
        self.done += 1
        if self.progress and self.progress(SyncProgress(item.key, self.done, item.fraction)) is False:
            self.cancelled = True

    def flush(self) -> None:
        if not self.batch:
            return
        refused = self.commit([update for update, _ in self.batch], [])
        for update, mark in self.batch:
            if update.key in refused:
                self.failures.append(Failure(update.key, refused[update.key]))
            else:
                self.report(update.key, mark)
        self.batch, self.batch_bytes = [], 0

    def report(self, key: str, mark: Mark) -> None:
        is_new = key not in self.remarked or self.remarked[key].remark != mark.remark
        if mark.holds in (Holds.NAME, Holds.EARLIER) and is_new:
            self.failures.append(Failure(key, self.message(mark)))
            return
        if mark.remark:
            self.notes.append(Note(key, self.message(mark), is_new))
        was_indexed = self.holds(key) != Holds.NOTHING and self.stored.get(key) != ""  # A `delete` empties the mark.
        if mark.holds in (*_AS_EXPECTED, Holds.SOME) or (was_indexed and not mark.remark):
            self.counts["changed" if was_indexed else "added"] += 1
            self.no_documents += mark.holds == Holds.NO_DOCUMENT
            if self.dry_run:
                self.planned.append(Planned("change" if was_indexed else "add", self.name, key))
        elif mark.remark:
            self.counts["skipped"] += 1

    def commit(self, updates: list[Update], removals: list[str]) -> dict[str, str]:
        if not self.dry_run:
            self.merged.save()
        return self.target.commit(self.name, updates, removals, dry_run=self.dry_run)

    def holds(self, key: str) -> Holds:
        """What the index had of an item before this sync."""
        if key in self.remarked:
            return self.remarked[key].holds
        return Holds.ALL if key in self.stored else Holds.NOTHING

    def remove_unseen(self, allow_empty: bool) -> None:
        doubted = tuple(failure.key for failure in self.failures if failure.is_prefix)
        self.seen.update(failure.key for failure in self.failures)
        gone = [key for key in self.stored if key not in self.seen and not key.startswith(doubted)]
        removed = [key for key in gone if self.holds(key) != Holds.NOTHING]
        remaining = sum(self.counts[kind] for kind in ("added", "changed", "unchanged"))
        if any(self.holds(key) != Holds.NO_DOCUMENT for key in removed):
            remaining -= self.no_documents  # A stray Thumbs.db does not show that the documents are gone for good.
        if removed and not allow_empty and not remaining:
            cause = f" ({self.failures[0].message})" if self.failures else ""
            raise SourceError(
                f"{self.name} has nothing to index{cause}, but the index holds {len(removed):,} of its items. "
                "Nothing was deleted; if they are really gone, sync with allow_empty (--allow-empty)"
            )
        for start in range(0, len(gone), BATCH_ITEMS):
            self.commit([], gone[start : start + BATCH_ITEMS])
        self.counts["removed"] = len(removed)
        if self.dry_run:
            self.planned += [Planned("remove", self.name, key) for key in removed]
