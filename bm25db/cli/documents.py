"""Commands that put documents in and take them out."""

import glob
import re
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, NamedTuple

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
    exists,
    fields_given,
    flag_groups,
    from_json,
    language_of,
    opened,
    pairs,
    typed,
    words_given,
    workers_of,
)
from bm25db.cli.output import note, progress_bar, safe, show_document, show_json
from bm25db.document.documents import Document, from_tagged
from bm25db.document.passages.splitting import Passages
from bm25db.errors import DocumentError, OptionError, SourceError
from bm25db.index import Index
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.options import RunOptions
from bm25db.ingest.records.record_file import RecordFile
from bm25db.ingest.records.table import TableOptions, column_name
from bm25db.ingest.source import Source
from bm25db.ingest.sql.sql_table import SqlTable
from bm25db.ingest.summary import Note, Summary


def _records(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Record files")


def _folders(help: str) -> Any:
    return Option(help=help, rich_help_panel="Folders")


class _CommonFlags(NamedTuple):
    id: Annotated[str | None, Option("--id", help="The key or column that holds the id.")]
    fields: Fields
    language: Language
    stop_words: StopWords
    protected: Protected
    passages: Annotated[int | None, Option("--passages", help="Split long texts into passages of this many words.")]
    overlap: Annotated[int | None, Option(help="Words that neighbouring passages share: a fifth.")]
    encoding: Annotated[str | None, Option(help="The encoding of text files, such as cp1252: detected.")]


class _FolderFlags(NamedTuple):
    include: Annotated[list[str] | None, _folders("Only files that match, as in '*.md'.")]
    exclude: Annotated[list[str] | None, _folders("Leave out what matches.")]
    gitignore: Annotated[bool | None, _folders("Honour what git ignores: on at first.")]
    hidden: Annotated[bool | None, _folders("Read hidden files.")]
    follow_links: Annotated[bool | None, _folders("Follow symbolic links.")]
    max_size: Annotated[int | None, _folders("The largest file, in bytes: 64 MB.")]
    ocr: Annotated[str | None, _folders("Read scans and pictures with Tesseract, in these languages: eng+deu.")]


class _RecordFlags(NamedTuple):
    format: Annotated[str | None, _records("jsonl, json, csv or tsv, if neither name nor content tells.")]
    part: Annotated[str | None, _records("The sheet of a workbook, or the list within a JSON object.")]
    skip_bad: Annotated[bool | None, _records("Report bad records and go on.")]
    delimiter: Annotated[str | None, _records("The character between cells.")]
    quoted: Annotated[bool | None, _records("Whether quotation marks enclose cells: they do.")]
    decimal: Annotated[str | None, _records("The decimal mark, a point or a comma.")]
    dates: Annotated[str | None, _records("The order in dates such as 01/02/2024: dmy or mdy.")]
    types: Annotated[list[str] | None, _records("A column's type, as in zip=text: text, number or date.", "--type")]
    header: Annotated[int | None, _records("The line that names the columns, if the table does not show it.")]


def _open(db: str, common: _CommonFlags, timeout: float, tabular: bool) -> Index:
    weights = fields_given(common.fields)
    if weights and tabular:
        weights = {column_name(name): weight for name, weight in weights.items()}
    words = words_given(stop_words=common.stop_words, protected=common.protected)
    return opened(db, weights, language_of(common.language), timeout=timeout, **words)


def _passages(common: _CommonFlags) -> Passages | None:
    if common.passages is None and common.overlap is not None:
        raise OptionError("--overlap needs --passages")
    return None if common.passages is None else Passages(common.passages, common.overlap)


def _expanded(names: list[str]) -> Iterator[str]:
    """The files that match patterns such as `*.jsonl`, which the shells of Windows do not expand."""
    for name in names:
        matches = [] if name == "-" or Path(name).exists() else glob.glob(name)  # noqa: PTH207 (it may be absolute)
        yield from sorted(matches) or [name]


def _record_file(path: str, common: _CommonFlags, records: _RecordFlags, name: str | None = None) -> RecordFile:
    of_table: dict[str, Any] = records._asdict() | {"types": pairs(records.types) or {}}
    options = {key: of_table.pop(key) for key in ("format", "part", "skip_bad")}
    options |= {"name": name, "id": common.id, "encoding": common.encoding, "table": TableOptions(**of_table)}
    if path != "-" and not Path(path).exists():
        raise SourceError(f"{path}: no such file or folder")
    if Path(path).is_dir():
        raise SourceError(f"{path} is a folder; `sync` indexes those")
    return RecordFile(sys.stdin.buffer if path == "-" else path, **options)


@flag_groups
def add(
    db: Database,
    files: Annotated[
        list[str] | None, Argument(help="Record files, gzipped or not; - or none is standard input.")
    ] = None,
    *,
    common: _CommonFlags,
    records: _RecordFlags,
    workers: Workers = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Add or replace the records of JSON Lines, JSON, CSV, TSV or workbooks: in an index file all, or none."""
    readers = [_record_file(name, common, records) for name in _expanded(files or ["-"])]
    split = _passages(common)
    with _open(db, common, timeout, readers[0].is_table()) as index, progress_bar("Adding") as report:
        changes = index.add_many(_reporting(readers, report), passages=split, workers=workers_of(workers))
        if common.fields:
            _warn_of_unused_fields(index)
    if any(reader.made_ids for reader in readers):
        note("note: records without an id got one from their content, so an edited one will be added anew; see --id")
    failures = tuple(failure for reader in readers for failure in reader.failures)
    if _summarise(Summary(**asdict(changes), failures=failures), as_json):
        raise Exit(1)


def _reporting(readers: list[RecordFile], report: Callable[[float, float | None], None]) -> Iterator[Document]:
    for done, reader in enumerate(readers):
        for count, document in enumerate(reader):
            if count % 1024 == 0 and reader.size:
                report(done + reader.position / reader.size, len(readers))
            yield document


def _warn_of_unused_fields(index: Index) -> None:
    for name, field in index.stats()["fields"].items():
        if not field["documents"] and len(index):
            note(f"warning: no document has text under the field {name!r}; `rebuild --fields` chooses others")


@flag_groups
def sync(
    db: Database,
    source: Annotated[
        str | None, Argument(help="A folder, a record file, or with --query a SQLAlchemy URL: all stored sources.")
    ] = None,
    name: Annotated[str | None, Option(help="The source's name, if not its path. Keeps ids when it moves.")] = None,
    watch: Annotated[bool, Option("--watch", help="Go on following changes.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only name what would change.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="Name every file that has a note, new or not.")] = False,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Let an emptied source delete everything.")] = False,
    reset: Annotated[list[str] | None, Option(help="Forget a stored option, such as exclude or passages.")] = None,
    *,
    common: _CommonFlags,
    folders: _FolderFlags,
    workers: Annotated[int | None, _folders("Processes that read files: every core, if it pays.")] = None,
    records: _RecordFlags,
    query: Annotated[str | None, Option(help="A SELECT of the columns to index.", rich_help_panel="SQL")] = None,
    updated: Annotated[str | None, Option(help="The column that tells a changed row.", rich_help_panel="SQL")] = None,
    prefix: Annotated[str | None, Option(help="Text before each row's id.", rich_help_panel="SQL")] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Make the index hold what a source holds, reading only what changed. Exits with 1 if anything failed.

    The options that say what is read, and how, are stored with the source and change only when given.
    """
    processes = workers_of(workers)
    if source is None:
        of_one = name, allow_empty or None, reset, query, updated, prefix, *common, *folders, *records
        if any(flag not in (None, []) for flag in of_one):
            raise OptionError("a flag was given that applies to one source, so name that source")
        with existing(db, timeout) as index:
            if watch:
                for summary in index.watch(dry_run=dry_run, workers=processes):
                    _summarise(summary, as_json, verbose)
                return
            summary = _sync(index, None, RunOptions(dry_run=dry_run, workers=processes))
            if summary == Summary() and not index.stats()["sources"]:
                note("note: the index has no source with documents; name a folder, a record file or a URL")
        raise Exit(1 if _summarise(summary, as_json, verbose) else 0)
    for kind, fits, flags in (
        ("a folder", Path(source).is_dir(), (folders.include, folders.exclude, folders.hidden, folders.follow_links)),
        ("a record file", Path(source).is_file(), records),
        ("a record file or --query", not Path(source).is_dir(), (common.id,)),
        ("--query", query, (updated, prefix)),
    ):
        if any(flags) and not fits and (query or Path(source).exists()):
            raise OptionError(f"a flag was given that applies only to {kind}; see `bm25db sync --help`")
    chosen: Source
    if query:
        chosen = SqlTable(source, query, id=common.id, updated=updated, prefix=prefix, name=name)
    elif "://" in source:
        raise OptionError("a database URL needs --query, as in 'SELECT id, title, body FROM notes'")
    elif Path(source).is_dir():
        given = {option: value for option, value in folders._asdict().items() if value != []}
        chosen = Folder(source, name=name, encoding=common.encoding, **given)
    else:
        chosen = _record_file(source, common, records, name)
    forget = [{"type": "types"}.get(flag, flag) for flags in reset or () for flag in flags.split(",")]
    options = RunOptions(
        passages=_passages(common), reset=forget, dry_run=dry_run, allow_empty=allow_empty, workers=processes
    )
    target = ":memory:" if dry_run and not exists(db) else db
    with _open(target, common, timeout, isinstance(chosen, RecordFile) and chosen.is_table()) as index:
        if watch:
            for summary in index.watch(chosen, **options):
                _summarise(summary, as_json, verbose)
            return
        summary = _sync(index, chosen, options)
        if common.fields:
            _warn_of_unused_fields(index)
    if _summarise(summary, as_json, verbose):
        raise Exit(1)


def _sync(index: Index, source: Source | None, options: RunOptions) -> Summary:
    with progress_bar("Syncing") as report:
        options["progress"] = lambda step: report(step.fraction or 0, 1 if step.fraction else None)
        return index.sync(source, **options)


def _summarise(summary: Summary, as_json: bool, verbose: bool = False) -> int:
    """Standard error gets only failures, so that cron mails nothing else if standard output is dropped."""
    if not as_json:
        for message in (remark.message for remark in summary.notes) if verbose else _by_kind(summary.notes):
            print(safe(f"note: {message}"))
        sys.stdout.flush()
    for failure in summary.failures:
        note(f"failed: {failure.message}")
    if as_json:
        show_json(summary.to_dict())
    else:
        for change in summary.planned:
            print(safe(f"would {change.action}: {change.key} in {change.source}"))
        for message in summary.left_out:
            print(safe(f"left out: {message}"))
        kinds = ("added", "changed", "removed", "unchanged", "skipped", "failed")
        print(", ".join(f"{count:,} {kind}" for kind in kinds if (count := getattr(summary, kind)) or kind == "added"))
    sys.stdout.flush()
    return summary.failed


def _by_kind(notes: tuple[Note, ...]) -> Iterator[str]:
    """The first new note of each kind, with the number of the others. A note ends with its reason."""
    kinds: dict[str, list[str]] = {}
    for remark in notes:
        if remark.is_new:
            reason = remark.message.rpartition(": ")[2]
            kinds.setdefault(re.sub(r"\.\w+|\d+", "", reason), []).append(remark.message)
    for first, *others in kinds.values():
        yield first + (f" (and {len(others):,} more like it, which --verbose names)" if others else "")


def get(db: Database, id: str, as_json: Json = False) -> None:
    """Print a document or a passage: for reading on a terminal, and as JSON elsewhere."""
    with existing(db) as index:
        document = index.get(id)
    if document is None:
        raise DocumentError(f"there is no document {id!r}")
    (show_document if sys.stdout.isatty() and not as_json else show_json)(document)


def update(
    db: Database,
    id: str,
    values: Annotated[list[str], Argument(help="New values, as in read=true stars=4, or as one JSON object.")],
    timeout: Timeout = 30,
) -> None:
    """Change some keys of a document."""
    changes: dict[str, Any] = {}
    for text in values:
        key, equals, value = text.partition("=")
        if text.lstrip().startswith("{"):
            changes |= from_tagged(from_json(text, "the new values"))
        elif key and equals:
            changes[key] = from_json(value, f"the value of {key!r}") if value.startswith('["') else typed(value)
        else:
            raise OptionError(f"a new value reads like read=true, not {text!r}")
    with existing(db, timeout) as index:
        index.update(id, changes)


def delete(
    db: Database,
    ids: Annotated[list[str] | None, Argument()] = None,
    source: Annotated[str | None, Option(help="All the documents of a source that `stats` lists.")] = None,
    timeout: Timeout = 30,
) -> None:
    """Delete documents by id, or by source."""
    if bool(ids) == bool(source):
        raise OptionError("give either some ids or --source")
    with existing(db, timeout) as index:
        print(f"{index.remove_source(source) if source else index.delete_many(ids or ()):,} deleted")


def export(db: Database) -> None:
    """Print every document as JSON Lines, which `add` reads back unchanged."""
    with existing(db) as index:
        index.export(sys.stdout)
