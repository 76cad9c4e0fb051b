"""Keep an index in step with a source: compare marks, load what changed, and delete only after a complete scan."""

from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import partial
from time import monotonic
from typing import Any, Unpack

from bm25db.errors import Error, SourceError
from bm25db.ingest.options import RunOptions
from bm25db.ingest.passages import Passages
from bm25db.ingest.source import Failure, Item, Scan, Source, Target, Update
from bm25db.ingest.stored import MergedOptions, mark_prefix
from bm25db.records import encode

BATCH_ITEMS = 5000
BATCH_BYTES = 8 << 20
BATCH_SECONDS = 1.0

# Ends the stored mark of an item without documents, so that it is neither opened again nor counted as indexed.
_SKIPPED = "\x1f"


@dataclass(frozen=True)
class Summary:
    """What a sync did. It counts items (files, records or rows), however many passages each has.

    Attributes:
        added: Items that are new to the index.
        changed: Items that were indexed again.
        removed: Items that have left the source, and whose documents were deleted.
        unchanged: Items that were already up to date.
        skipped: Items with nothing to index, such as binary files.
        failures: A `Failure` for each thing that could not be read or indexed.
        cancelled: Whether the sync was stopped early. It then deleted no missing item, and the next one resumes it.
    """

    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    skipped: int = 0
    failures: tuple[Failure, ...] = ()
    cancelled: bool = False

    @property
    def failed(self) -> int:
        """The number of `failures`."""
        return len(self.failures)

    def to_dict(self) -> dict[str, Any]:
        """The attributes and `failed` as plain values for JSON. Each failure has its `key` and `message`."""
        failures = [{"key": failure.key, "message": failure.message} for failure in self.failures]
        return asdict(self) | {"failed": self.failed, "failures": failures}


@dataclass(frozen=True, slots=True)
class SyncProgress:
    """How far a sync has come. Its `progress` function gets one after each item.

    Attributes:
        key: The item: a file's path within its folder, or the id of a record or row.
        done: The number of items so far, this one included.
        fraction: The share of the source that has been read, from 0 to 1; None if its size is unknown.
    """

    key: str
    done: int
    fraction: float | None


def sync(target: Target, source: Source, **options: Unpack[RunOptions]) -> Summary:
    """Make the target hold what the source holds. The caller has checked the options.

    Commits as it goes, so that the next run resumes a cancelled or interrupted one. The options are stored
    just before the first commit, so a sync that fails at once leaves them as they were.
    """
    dry_run, workers = bool(options.get("dry_run")), options.get("workers") or 1
    marks = target.marks(source.name)
    merged = MergedOptions(target, source, marks, options.get("passages"), options.get("reset") or ())
    source = merged.source
    run = _Run(target, merged, marks, dry_run, options.get("progress"))
    load = partial(_load, merged.passages, source.unsearched)
    with closing(source.scan(run.marks, target.files())) as scan:
        loaded: Generator[tuple[Item, list[tuple[str, bytes]] | str | None], None, None]
        if workers > 1 and source.parallel:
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
    return Summary(**run.counts, failures=tuple(run.failures), cancelled=run.cancelled)


def _load(passages: Passages | None, unsearched: tuple[str, ...], item: Item) -> list[tuple[str, bytes]] | str:
    """The id and record of each of the item's documents, or a message if it cannot be read."""
    try:
        if (document := item.load()) is None:
            return []
        if passages is None:
            return [encode(document, unsearched)]
        return [encode(passage, (*unsearched, "parent")) for passage in passages.split(document, unsearched)]
    except Error as error:
        return str(error)


class _Run:
    """The state of one sync."""

    def __init__(
        self,
        target: Target,
        merged: MergedOptions,
        marks: dict[str, str],
        dry_run: bool,
        progress: Callable[[SyncProgress], object] | None,
    ) -> None:
        self.target, self.name, self.dry_run, self.progress = target, merged.source.name, dry_run, progress
        self.merged = merged
        self.stored = self.marks = marks
        self.prefix = mark_prefix(merged.passages)
        if self.prefix:
            self.marks = {k: m.removeprefix(self.prefix) for k, m in self.stored.items() if m.startswith(self.prefix)}
        self.seen: set[str] = set()
        self.counts: Counter[str] = Counter()
        self.failures: list[Failure] = []
        self.done = 0
        self.cancelled = False
        self.batch: list[Update] = []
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
            if (mark := marks.get(key)) == item.mark:
                counts["unchanged"] += 1
            elif mark == item.mark + _SKIPPED:
                counts["skipped"] += 1
            else:
                yield item
                continue
            if self.progress or self.batch:
                self.step(item)
                if self.cancelled:
                    return

    def take(self, item: Item, result: list[tuple[str, bytes]] | str | None) -> None:
        if result is None:
            result = f"{item.key}: the process that read it crashed"
        elif not result and self.is_indexed(item.key):
            result = f"{item.key}: it no longer holds text; delete or exclude it to drop its document"
        if isinstance(result, str):
            self.failures.append(Failure(item.key, result))
        else:
            if not self.batch:
                self.deadline = monotonic() + BATCH_SECONDS
            self.batch.append(Update(item.key, self.prefix + item.mark + ("" if result else _SKIPPED), result))
            self.batch_bytes += sum(len(record) for _, record in result)
        self.step(item)

    def step(self, item: Item) -> None:
        if len(self.batch) >= BATCH_ITEMS or self.batch_bytes >= BATCH_BYTES or monotonic() >= self.deadline:
            self.flush()
        self.done += 1
        if self.progress and self.progress(SyncProgress(item.key, self.done, item.fraction)) is False:
            self.cancelled = True

    def flush(self) -> None:
        if not self.batch:
            return
        refused = self.commit(self.batch, [])
        for update in self.batch:
            if update.key in refused:
                self.failures.append(Failure(update.key, refused[update.key]))
            else:
                kind = "changed" if self.is_indexed(update.key) else "added" if update.records else "skipped"
                self.counts[kind] += 1
        self.batch, self.batch_bytes = [], 0

    def commit(self, updates: list[Update], removals: list[str]) -> dict[str, str]:
        if not self.dry_run:
            self.merged.save()
        return self.target.commit(self.name, updates, removals, dry_run=self.dry_run)

    def is_indexed(self, key: str) -> bool:
        return not self.stored.get(key, _SKIPPED).endswith(_SKIPPED)

    def remove_unseen(self, allow_empty: bool) -> None:
        doubted = tuple(failure.key for failure in self.failures if failure.is_prefix)
        self.seen.update(failure.key for failure in self.failures)
        gone = [key for key in self.stored if key not in self.seen and not key.startswith(doubted)]
        removed = sum(map(self.is_indexed, gone))
        if removed and not allow_empty and not any(self.counts[kind] for kind in ("added", "changed", "unchanged")):
            cause = f" ({self.failures[0].message})" if self.failures else ""
            raise SourceError(
                f"{self.name} has nothing to index{cause}, but the index holds {removed:,} of its items. "
                "Nothing was deleted; if they are really gone, sync with allow_empty (--allow-empty)"
            )
        for start in range(0, len(gone), BATCH_ITEMS):
            self.commit([], gone[start : start + BATCH_ITEMS])
        self.counts["removed"] = removed
