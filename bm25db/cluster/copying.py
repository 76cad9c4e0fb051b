"""Copying an index between a file and a cluster. Both are read in order of id, and only what differs is written."""

from collections.abc import Iterator, Mapping
from copy import copy as shallow_copy
from itertools import islice
from typing import Any, NamedTuple

from bm25db.cluster import Cluster
from bm25db.cluster.options import unsupported
from bm25db.document.records import Entry
from bm25db.errors import OptionError
from bm25db.index import Index
from bm25db.index.experiments import ProgressCallback
from bm25db.index.settings import ONLY_IN_A_FILE
from bm25db.store import Settings
from bm25db.write.batches import BATCH_BYTES, BATCH_DOCUMENTS
from bm25db.write.file_target import FileTarget
from bm25db.write.live import UNFINISHED_COPY
from bm25db.write.writing import WriteTarget

_SETTINGS = ("defaults", "synonyms", "rules", "sources")


class Copied(NamedTuple):
    """What `copy` did.

    Attributes:
        written: How many documents were written.
        unchanged: How many the target had already.
        deleted: How many the target had and the source did not.
        left_behind: What the source has that a copy does not carry, such as vectors.
    """

    written: int
    unchanged: int
    deleted: int
    left_behind: tuple[str, ...]


def copy(
    source: Index | Cluster,
    target: Index | Cluster,
    *,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Copied:
    """Give `target` the documents, default options, synonyms, rules and sources of `source`.

    Until it has finished, the target refuses to be read or written. Run again, it goes on where it was cut short.
    The target keeps its own `fields`, `language`, `stop_words` and `protected`.

    Args:
        source: What is copied. It is only read.
        target: What becomes its copy.
        overwrite: Replace and delete whatever the target has that the source has not.
        progress: Called with the documents done and their total.

    Raises:
        OptionError: The target has something that would be lost, and is no unfinished copy of this source.
    """
    old, new, name = _side(source, False), _side(target, True), {"source": _name_of(source)}
    if _name_of(target) == name["source"]:
        raise OptionError("an index cannot be copied into itself")
    earlier = new.resource(UNFINISHED_COPY)
    may_replace = overwrite or earlier == name
    if not may_replace:
        _refuse_losses(old, new)
    # A mark must not be newer than its documents, so it is read before them and written after them.
    settings = {resource: old.resource(resource) for resource in _SETTINGS}
    marks = {one: old.marks(one) for one in {*old.sources(), *new.sources()}}
    _set(new, UNFINISHED_COPY, name)
    if not may_replace:  # Others could write until just now.
        try:
            _refuse_losses(old, new)
        except BaseException:
            _set(new, UNFINISHED_COPY, earlier)
            raise
    total, pairs = len(source), _paired(old.entries(), new.entries())
    written = unchanged = deleted = 0
    while batch := _next_batch(pairs):
        entries = [wanted for wanted, present in batch if wanted and wanted != present]
        gone = [present.id for wanted, present in batch if present and not wanted]
        with new.writing([(entry.id, entry.record) for entry in entries]):
            new.replace(entries, gone)
        written, deleted = written + len(entries), deleted + len(gone)
        unchanged += len(batch) - len(entries) - len(gone)
        if progress:
            progress(written + unchanged, max(total, written + unchanged))
    left = _unusable(settings["defaults"], target)
    settings["defaults"] = {key: value for key, value in settings["defaults"].items() if key not in left}
    with new.writing():
        for one, own in marks.items():
            new.mark(one, dict.fromkeys(new.marks(one)) | own)
    for resource, value in settings.items():
        _set(new, resource, value)
    _set(new, UNFINISHED_COPY, {})
    had, has = settings_of(source), settings_of(target)
    lost = [
        f"the setting {key!r}"
        for key, unused in ONLY_IN_A_FILE.items()
        if getattr(had, key) not in (unused, getattr(has, key))
    ]
    return Copied(
        written, unchanged, deleted, (*_uncopied(source), *lost, *(f"the default option {key!r}" for key in left))
    )


def _set(target: WriteTarget, resource: str, value: Mapping[str, Any]) -> None:
    target.change_resource(resource, lambda _: value)


def _unusable(defaults: Mapping[str, Any], target: Index | Cluster) -> list[str]:
    """The default options that the target could not search with."""
    if isinstance(target, Cluster):
        return unsupported(defaults)
    lacking = {"mode": not settings_of(target).embedding, "rerank": defaults.get("rerank") == "learned"}
    return [key for key in defaults if lacking.get(key) and defaults[key] != "keyword"]


def _uncopied(source: Index | Cluster) -> list[str]:
    if isinstance(source, Cluster):
        return []
    with source._live.read() as reader:
        settings = reader.settings
        parts = {"the vectors": settings.embedding, "the learned ranker": reader.resource("ranker")}
        parts |= {"the log": settings.log, "following tables": settings.follows}
    return [name for name, present in parts.items() if present]


def settings_of(index: Index | Cluster) -> Settings:
    if isinstance(index, Cluster):
        return index._holdings.settings
    with index._live.store.read(wait=False) as reader:
        return reader.settings


def _name_of(index: Index | Cluster) -> str:
    if isinstance(index, Cluster):
        return index._server.alias
    return repr(str(index._live.store.path or id(index._live.store)))


def _side(index: Index | Cluster, writes: bool) -> WriteTarget:
    if not isinstance(index, Index | Cluster):
        raise OptionError(f"`copy` takes an open Index or Cluster, not a {type(index).__name__}")
    if writes and settings_of(index).follows:
        raise OptionError("an index that follows a table cannot be copied into")
    if isinstance(index, Cluster):
        if not writes:
            index._server.refresh()  # A writer may have been killed before it did.
        return index._target(writes, copying=writes)
    live = shallow_copy(index._live)
    live.is_copying = writes
    return FileTarget(live)


def _refuse_losses(old: WriteTarget, new: WriteTarget) -> None:
    def losses() -> Iterator[str]:
        for resource in _SETTINGS:
            wanted = old.resource(resource)
            if any(wanted.get(key) != value for key, value in new.resource(resource).items()):
                yield f"other {resource}"
        if next(new.entries(), None):
            for entry, present in _paired(old.entries(), new.entries()):
                if present and present != entry:
                    yield f"{'another version of the' if entry else 'its own'} document {present.id!r}"

    if loss := next(losses(), None):
        raise OptionError(
            f"the target has {loss}; copy to a new one, or replace all it has with overwrite (--overwrite)"
        )


def _paired(left: Iterator[Entry], right: Iterator[Entry]) -> Iterator[tuple[Entry | None, Entry | None]]:
    """For each id, its entry on either side."""
    one, other = next(left, None), next(right, None)
    while one or other:
        id = min(entry.id for entry in (one, other) if entry)
        pair = (one if one and one.id == id else None), (other if other and other.id == id else None)
        yield pair
        one, other = (next(left, None) if pair[0] else one), (next(right, None) if pair[1] else other)


def _next_batch(pairs: Iterator[tuple[Entry | None, Entry | None]]) -> list[tuple[Entry | None, Entry | None]]:
    batch, size = [], 0
    for pair in islice(pairs, BATCH_DOCUMENTS):
        batch.append(pair)
        if (size := size + sum(len(entry.record) for entry in pair if entry)) >= BATCH_BYTES:
            break
    return batch
