"""Commands that inspect and look after an index."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from bm25db.cli.flags import (
    Database,
    Fields,
    Json,
    Language,
    Protected,
    StopWords,
    Timeout,
    Workers,
    existing,
    fields_given,
    language_of,
    opened,
    words_given,
    workers_of,
)
from bm25db.cli.output import note, progress_bar, safe, show_json, show_table
from bm25db.document.checks import weight
from bm25db.document.documents import to_json
from bm25db.errors import OptionError, UnsupportedError
from bm25db.index.settings import UNSET, fields_of
from bm25db.store import is_url, restore_file


def stats(db: Database, as_json: Json = False) -> None:
    """Show counts, fields and settings."""
    with existing(db) as index:
        found = index.stats()
    if as_json:
        show_json(found)
        return
    fields = [
        (f"field {name}", "weight {weight:g}, in {documents:,} documents, {mean_length:.1f} words".format(**field))
        for name, field in found.pop("fields").items()
    ]
    if ranker := found.get("ranker"):
        found["ranker"] = (
            "needs training, and is not used until you run `bm25db train`"
            if ranker["needs_training"]
            else f"{len(ranker['features'])} features, trained with {ranker['corpus']['documents']:,} documents"
        )
    rows = [
        (key, to_json(value) if isinstance(value, dict) else value)
        for key, value in found.items()
        if value or value == 0
    ]
    show_table(rows + fields)


def terms(
    db: Database,
    words: Annotated[list[str] | None, Argument(help="Words whose postings to show.")] = None,
    limit: Annotated[int, Option(help="How many terms, or postings of each.")] = 20,
    as_json: Json = False,
) -> None:
    """Show the commonest terms, or some words' frequencies and postings."""
    with existing(db) as index:
        found = index.terms(" ".join(words) if words else None, limit)
    if as_json:
        show_json(found)
    elif not words:
        show_table([("term", "documents"), *(entry.values() for entry in found)])
    else:
        for entry in found:
            print(safe(f"{entry['term']}: in {entry['documents']:,} documents"))
            show_table(
                ("", posting["id"], posting["field"], f"at {posting['positions']}") for posting in entry["postings"]
            )


def analyze(db: Database, text: str, as_json: Json = False) -> None:
    """Show the terms that a text gives in this index."""
    with existing(db) as index:
        found = index.analyze(text)
    if as_json:
        show_json(found)
    else:
        rows = ((one["position"], one["word"], one["term"], "stop word" * one["stop"]) for one in found)
        show_table([("position", "word", "term", ""), *rows])


def check(db: Database, as_json: Json = False) -> None:
    """Recompute everything from the stored documents. Exits with 1 if anything differs."""
    with existing(db) as index:
        problems = index.check()
    if as_json:
        show_json(problems)
    else:
        print(*map(safe, problems or ["The index is sound."]), sep="\n")
    if problems:
        note("`bm25db rebuild` repairs it from the stored documents; if that fails, restore a backup.")
        raise Exit(1)


def rebuild(
    db: Database,
    fields: Fields = None,
    all_fields: Annotated[bool, Option("--all-fields", help="Search all text.")] = False,
    language: Language = None,
    stop_words: StopWords = None,
    protected: Protected = None,
    salvage: Annotated[
        bool, Option("--salvage", help="Drop and name damaged documents, or use an unfinished copy as it is.")
    ] = False,
    workers: Workers = None,
    timeout: Timeout = 30,
) -> None:
    """Index the stored documents again, perhaps with other fields or another language."""
    with existing(db, timeout) as index:
        chosen = None if all_fields else fields_given(fields) or UNSET, language_of(language)
        words = words_given(stop_words=stop_words, protected=protected)
        with progress_bar("Rebuilding") as report:
            progress = None if is_url(db) else report
            lost = index.rebuild(*chosen, salvage=salvage, workers=workers_of(workers), progress=progress, **words)
        for id in lost:
            note(f"lost: {id}")
        print(f"{len(index):,} documents indexed")


def optimize(
    db: Database,
    vacuum: Annotated[bool | None, Option(help="Shrink the file. On, unless it is an application's.")] = None,
    timeout: Timeout = 30,
) -> None:
    """Merge segments and shrink the file."""
    with existing(db, timeout) as index:
        before = index.stats().get("bytes")
        index.optimize(vacuum=vacuum)
        print(f"{before:,} bytes before, {index.stats()['bytes']:,} now")


def backup(
    db: Database, copy: Path, overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier copy.")] = False
) -> None:
    """Copy the index while it is in use."""
    with existing(db) as index:
        index.backup(copy, overwrite=overwrite)


def restore(db: Database, copy: Path, timeout: Timeout = 30) -> None:
    """Check a backup and put it back, also if the index is in use, damaged or missing."""
    if is_url(db):
        raise UnsupportedError("`restore` works on an index in a file, and not on a cluster; see `copy`")
    if aside := restore_file(Path(db), copy.expanduser(), weight("timeout", timeout)):
        note(f"{db} was no database, and is kept as {aside}")


def copy(
    source: Annotated[str, Argument(metavar="FROM", help="An index file, or a cluster's URL.")],
    target: Annotated[str, Argument(metavar="TO", help="The same. It is created if it is missing.")],
    overwrite: Annotated[bool, Option("--overwrite", help="Replace and delete what only the target has.")] = False,
    fields: Fields = None,
    language: Annotated[str | None, Option(help="Other Snowball languages for the copy, or none.")] = None,
    stop_words: StopWords = None,
    protected: Protected = None,
    shards: Annotated[int | None, Option(help="Into how many parts a new index on a cluster is split.")] = None,
    replicas: Annotated[int | None, Option(help="How many copies of each part it has: one.")] = None,
    timeout: Timeout = 30,
) -> None:
    """Copy documents and settings between a file and a cluster. Run it again to go on where it stopped."""
    from bm25db.cluster import copying

    layout = {name: value for name, value in (("shards", shards), ("replicas", replicas)) if value is not None}
    if layout and not is_url(target):
        raise OptionError("--shards and --replicas apply only to a cluster")
    with ExitStack() as stack:
        old = stack.enter_context(opened(source, create=False, readonly=True, timeout=timeout))
        if (stored := copying.settings_of(old)).follows:  # It may have to take in the tables' changes first.
            old.close()
            old = stack.enter_context(existing(source, timeout))
        chosen = (
            fields_given(fields) or fields_of(stored),
            stored.language if language is None else language_of(language),
        )
        words = {"stop_words": stored.stop_words, "protected": stored.protected}
        words |= words_given(stop_words=stop_words, protected=protected)
        with (
            opened(target, chosen[0], chosen[1], timeout=timeout, **words, **layout) as new,
            progress_bar("Copying") as report,
        ):
            if chosen[0] is None and copying.settings_of(new).weights:
                raise OptionError("the target searches only some fields, and the source all; name them with --fields")
            copied = copying.copy(old, new, overwrite=overwrite, progress=report)
    if copied.left_behind:
        note(f"note: not copied: {', '.join(copied.left_behind)}")
    print(f"{copied.written:,} copied, {copied.unchanged:,} there already, {copied.deleted:,} deleted")


def migrate(db: Database, timeout: Timeout = 30) -> None:
    """Upgrade the file to this release's format and stemmer, as any opening for writing does."""
    if is_url(db):
        raise UnsupportedError("`migrate` works on an index in a file, and not on a cluster; see `rebuild`")
    with existing(db, timeout) as index, index.transaction():
        print(f"The index has format {index.stats()['format']}.")
