"""Commands that put documents in and take them out."""

import glob
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from bm25db.cli.flags import (
    Database,
    Fields,
    Json,
    Language,
    Timeout,
    existing,
    exists,
    from_json,
    language_of,
    opened,
    pairs,
    typed,
)
from bm25db.cli.output import note, progress_bar, safe, show_json
from bm25db.document.documents import Document, from_tagged
from bm25db.document.passages.splitting import Passages
from bm25db.errors import DocumentError, OptionError, SourceError
from bm25db.index import Index
from bm25db.ingest.folder.crawl import Folder
from bm25db.ingest.options import RunOptions
from bm25db.ingest.records.header import column_name
from bm25db.ingest.records.record_file import RecordFile
from bm25db.ingest.records.table import TableOptions
from bm25db.ingest.source import Source
from bm25db.ingest.sql.sql_table import SqlTable
from bm25db.ingest.summary import Summary


def _records(help: str, *names: str) -> Any:
    return Option(*names, help=help, rich_help_panel="Record files")


def _folders(help: str) -> Any:
    return Option(help=help, rich_help_panel="Folders")


IdKey = Annotated[str | None, Option("--id", help="The key or column that holds the id.")]
Encoding = Annotated[str | None, Option(help="The encoding of text files, such as cp1252: detected.")]
Words = Annotated[int | None, Option("--passages", help="Split long texts into passages of this many words.")]
Overlap = Annotated[int | None, Option(help="Words that neighbouring passages share: a fifth.")]
Format = Annotated[str | None, _records("jsonl, json, csv or tsv, if neither name nor content tells.")]
Part = Annotated[str | None, _records("The sheet of a workbook, or the list within a JSON object.")]
SkipBad = Annotated[bool | None, _records("Report bad records and go on.")]
Delimiter = Annotated[str | None, _records("The character between cells.")]
Header = Annotated[int | None, _records("The line that names the columns, if the table does not show it.")]
Quoted = Annotated[bool | None, _records("Whether quotation marks enclose cells: they do.")]
Decimal = Annotated[str | None, _records("The decimal mark, a point or a comma.")]
Dates = Annotated[str | None, _records("The order in dates such as 01/02/2024: dmy or mdy.")]
Types = Annotated[list[str] | None, _records("A column's type, as in zip=text: text, number or date.", "--type")]


def _open(db: str, fields: list[str] | None, language: str | None, timeout: float, tabular: bool) -> Index:
    weights = pairs(fields)
    if weights and tabular:
        weights = {column_name(name): weight for name, weight in weights.items()}
    return opened(db, weights, language_of(language), timeout=timeout)


def _passages(words: int | None, overlap: int | None) -> Passages | None:
    if words is None and overlap is not None:
        raise OptionError("--overlap needs --passages")
    return None if words is None else Passages(words, overlap)


def _table(
    delimiter: str | None, quoted: bool | None, decimal: Any, dates: Any, types: list[str] | None, header: int | None
) -> TableOptions:
    return TableOptions(delimiter, quoted, decimal, dates, pairs(types) or {}, header)


def _expanded(names: list[str]) -> Iterator[str]:
    """The files that match patterns such as `*.jsonl`, which the shells of Windows do not expand."""
    for name in names:
        matches = [] if name == "-" or Path(name).exists() else glob.glob(name)  # noqa: PTH207 (it may be absolute)
        yield from sorted(matches) or [name]


def _record_file(path: str, **options: Any) -> RecordFile:
    if path != "-" and not Path(path).exists():
        raise SourceError(f"{path}: no such file or folder")
    if Path(path).is_dir():
        raise SourceError(f"{path} is a folder; `sync` indexes those")
    return RecordFile(sys.stdin.buffer if path == "-" else path, **options)


def add(
    db: Database,
    files: Annotated[
        list[str] | None, Argument(help="Record files, gzipped or not; - or none is standard input.")
    ] = None,
    id: IdKey = None,
    fields: Fields = None,
    language: Language = None,
    passages: Words = None,
    overlap: Overlap = None,
    encoding: Encoding = None,
    format: Format = None,
    part: Part = None,
    skip_bad: SkipBad = None,
    delimiter: Delimiter = None,
    quoted: Quoted = None,
    decimal: Decimal = None,
    dates: Dates = None,
    types: Types = None,
    header: Header = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Add or replace the records of JSON Lines, JSON, CSV, TSV or workbooks: in an index file all, or none."""
    table = _table(delimiter, quoted, decimal, dates, types, header)
    options = {"format": format, "id": id, "part": part, "encoding": encoding, "skip_bad": skip_bad, "table": table}
    readers = [_record_file(name, **options) for name in _expanded(files or ["-"])]
    split = _passages(passages, overlap)
    with _open(db, fields, language, timeout, readers[0].is_table()) as index, progress_bar("Adding") as report:
        changes = index.add_many(_reporting(readers, report), passages=split)
        if fields:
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


def sync(
    db: Database,
    source: Annotated[
        str | None, Argument(help="A folder, a record file, or with --query a SQLAlchemy URL: all stored sources.")
    ] = None,
    name: Annotated[str | None, Option(help="The source's name, if not its path. Keeps ids when it moves.")] = None,
    watch: Annotated[bool, Option("--watch", help="Go on following changes.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Only name what would change.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="Also name skipped files that were named before.")] = False,
    allow_empty: Annotated[bool, Option("--allow-empty", help="Let an emptied source delete everything.")] = False,
    reset: Annotated[list[str] | None, Option(help="Forget a stored option, such as exclude or passages.")] = None,
    id: IdKey = None,
    fields: Fields = None,
    language: Language = None,
    passages: Words = None,
    overlap: Overlap = None,
    encoding: Encoding = None,
    include: Annotated[list[str] | None, _folders("Only files that match, as in '*.md'.")] = None,
    exclude: Annotated[list[str] | None, _folders("Leave out what matches.")] = None,
    gitignore: Annotated[bool | None, _folders("Honour what git ignores: on at first.")] = None,
    hidden: Annotated[bool | None, _folders("Read hidden files.")] = None,
    follow_links: Annotated[bool | None, _folders("Follow symbolic links.")] = None,
    max_size: Annotated[int | None, _folders("The largest file, in bytes: 64 MB.")] = None,
    workers: Annotated[int, _folders("Processes that read files.")] = 1,
    format: Format = None,
    part: Part = None,
    skip_bad: SkipBad = None,
    delimiter: Delimiter = None,
    quoted: Quoted = None,
    decimal: Decimal = None,
    dates: Dates = None,
    types: Types = None,
    header: Header = None,
    query: Annotated[str | None, Option(help="A SELECT of the columns to index.", rich_help_panel="SQL")] = None,
    updated: Annotated[str | None, Option(help="The column that tells a changed row.", rich_help_panel="SQL")] = None,
    prefix: Annotated[str | None, Option(help="Text before each row's id.", rich_help_panel="SQL")] = None,
    timeout: Timeout = 30,
    as_json: Json = False,
) -> None:
    """Make the index hold what a source holds, reading only what changed. Exits with 1 if anything failed.

    The options that say what is read, and how, are stored with the source and change only when given.
    """
    if source is None:
        of_any = (name, watch or None, allow_empty or None, reset, id, fields, language, passages, overlap, encoding)
        of_folders = (include, exclude, gitignore, hidden, follow_links, max_size)
        of_records = (format, part, skip_bad, delimiter, quoted, decimal, dates, types, header, query, updated, prefix)
        if any(flag not in (None, []) for flag in (*of_any, *of_folders, *of_records)):
            raise OptionError("a flag was given that applies to one source, so name that source")
        with existing(db, timeout) as index:
            summary = _sync(index, None, RunOptions(dry_run=dry_run, workers=workers))
            if summary == Summary() and not index.stats()["sources"]:
                note("note: the index has no source with documents; name a folder, a record file or a URL")
        raise Exit(1 if _summarise(summary, as_json, verbose) else 0)
    for kind, fits, flags in (
        ("a folder", Path(source).is_dir(), (include, exclude, hidden, follow_links)),
        ("a record file", Path(source).is_file(), (format, part, skip_bad, delimiter, decimal, dates, types, header)),
        ("a record file or --query", not Path(source).is_dir(), (id,)),
        ("--query", query, (updated, prefix)),
    ):
        if any(flags) and not fits and (query or Path(source).exists()):
            raise OptionError(f"a flag was given that applies only to {kind}; see `bm25db sync --help`")
    chosen: Source
    if query:
        chosen = SqlTable(source, query, id=id, updated=updated, prefix=prefix, name=name)
    elif "://" in source:
        raise OptionError("a database URL needs --query, as in 'SELECT id, title, body FROM notes'")
    elif Path(source).is_dir():
        chosen = Folder(
            source,
            name=name,
            include=include or None,
            exclude=exclude or None,
            gitignore=gitignore,
            hidden=hidden,
            follow_links=follow_links,
            encoding=encoding,
            max_size=max_size,
        )
    else:
        table = _table(delimiter, quoted, decimal, dates, types, header)
        chosen = _record_file(
            source, name=name, format=format, id=id, part=part, encoding=encoding, skip_bad=skip_bad, table=table
        )
    forget = [{"type": "types"}.get(flag, flag) for flags in reset or () for flag in flags.split(",")]
    options = RunOptions(
        passages=_passages(passages, overlap), reset=forget, dry_run=dry_run, allow_empty=allow_empty, workers=workers
    )
    target = ":memory:" if dry_run and not exists(db) else db
    with _open(target, fields, language, timeout, isinstance(chosen, RecordFile) and chosen.is_table()) as index:
        if watch:
            for summary in index.watch(chosen, **options):
                _summarise(summary, as_json, verbose)
            return
        summary = _sync(index, chosen, options)
        if fields:
            _warn_of_unused_fields(index)
    if _summarise(summary, as_json, verbose):
        raise Exit(1)


def _sync(index: Index, source: Source | None, options: RunOptions) -> Summary:
    with progress_bar("Syncing") as report:
        options["progress"] = lambda step: report(step.fraction or 0, 1 if step.fraction else None)
        return index.sync(source, **options)


def _summarise(summary: Summary, as_json: bool, verbose: bool = False) -> int:
    """Standard error gets only failures and news, so that cron mails nothing else if standard output is dropped."""
    for remark in summary.notes:
        if remark.is_new or verbose:
            note(f"note: {remark.message}")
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


def get(db: Database, id: str, as_json: Annotated[bool, Option("--json", hidden=True)] = True) -> None:
    """Print a document as JSON: a passage, or the whole that it was split from."""
    with existing(db) as index:
        document = index.get(id)
    if document is None:
        raise DocumentError(f"there is no document {id!r}")
    show_json(document)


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
