"""Queries and their relevance judgments, read from a BEIR folder or from TREC files."""

import gzip
import html
import json
import re
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeAlias

from bm25db.errors import OptionError, SourceError

# What a header may call each column, in lower case and without punctuation.
_JUDGMENT_COLUMNS = {
    "query id": {"queryid", "qid", "query", "topic", "topicid"},
    "document id": {"corpusid", "docid", "documentid", "docno", "doc", "document", "pid"},
    "grade": {"score", "relevance", "rel", "grade", "label"},
}
_QUERY_COLUMNS = {"query id": {"queryid", "qid", "id"}, "text": {"text", "query", "querytext", "question"}}
_GRADE = re.compile(r"([-+]?\d{1,9})(?:\.0*)?")

_TOPIC = re.compile(r"<top(?:ic)?\b.*?(?:</top(?:ic)?>|\Z)", re.DOTALL | re.IGNORECASE)
_TOPIC_ID = re.compile(r"""(?:<num>\s*(?:Number:)?\s*|\bnumber=["'])([^\s<"']+)""", re.IGNORECASE)
_TOPIC_TITLE = re.compile(r"<(?:title|query)>\s*(?:Topic:)?([^<]*)", re.IGNORECASE)


@dataclass(frozen=True)
class Collection:
    """Queries with judgments of which documents answer them, for evaluating, tuning and training.

    Ids are converted to text, and queries without judgments are left out.

    Args:
        queries: The text of each query, by query id.
        judgments: For each query id, a grade by document id. A grade above 0 means relevant, and higher is better.

    Raises:
        OptionError: There are no judgments, a judged query has no text, or a value is not such a mapping.
    """

    queries: dict[str, str]
    judgments: dict[str, dict[str, int]]

    def __post_init__(self) -> None:
        if not all(hasattr(given, "items") for given in (self.queries, *dict(self.judgments).values())):
            raise OptionError("queries map an id to a text, and judgments a query's id to {document id: grade}")
        # Ids are text, as in an index: otherwise the judgment of 7 would silently miss the hit "7".
        queries = {str(id): text for id, text in self.queries.items()}
        judgments = {str(id): {str(doc): n for doc, n in grades.items()} for id, grades in self.judgments.items()}
        if not judgments:
            raise OptionError("there are no judgments")
        if missing := [id for id in judgments if not (queries.get(id) or "").strip()]:
            raise OptionError(f"{len(missing)} of {len(judgments)} judged queries have no text, such as {missing[0]!r}")
        object.__setattr__(self, "queries", {id: queries[id] for id in judgments})
        object.__setattr__(self, "judgments", judgments)


def load_collection(
    path: str | PathLike[str], *, split: str = "test", queries: str | PathLike[str] | None = None
) -> Collection:
    """Read queries and their judgments from files, which may be gzipped.

    Args:
        path: A BEIR folder, or a file of judgments (qrels), tab-separated or in TREC's format.
        split: Which judgments of a BEIR folder to read: those in qrels/<split>.tsv.
        queries: The file of query texts: JSON Lines, tab-separated, or TREC topics. A BEIR folder has its own.

    Returns:
        A `Collection` of the queries that have judgments.

    Raises:
        SourceError: A file is missing or malformed, the folder has no such split, or a judged query has no text.
        OptionError: `path` is a file and `queries` was not given.
    """
    qrels = Path(path)
    if qrels.is_dir():
        queries = queries or min(qrels.glob("queries.jsonl*"), default=qrels / "queries.jsonl")
        qrels = _qrels_of_split(qrels, split)
    judgments = _read_judgments(qrels)
    if queries is None:
        raise OptionError(f"{qrels} holds only judgments: name the file of their texts with 'queries'")
    try:
        return Collection(_read_queries(Path(queries)), judgments)
    except OptionError as error:
        raise SourceError(f"{qrels} with {queries}: {error}") from None


def _qrels_of_split(folder: Path, split: str) -> Path:
    files = {
        file.name.removesuffix(suffix): file
        for suffix in (".tsv.gz", ".tsv")
        for file in folder.glob(f"qrels/*{suffix}")
    }
    if not files:
        raise SourceError(f"{folder} is not a BEIR folder: it has no qrels/{split}.tsv")
    if split not in files:
        raise SourceError(f"{folder} has no split {split!r}; it has {', '.join(sorted(files))}")
    return files[split]


def _read_judgments(path: Path) -> dict[str, dict[str, int]]:
    judgments: dict[str, dict[str, int]] = {}
    for number, (query, document, cell) in _rows(_read(path), path, _JUDGMENT_COLUMNS, trec=True):
        if not (query and document):
            raise _bad_line(path, number, "an id is empty")
        if not (grade := _GRADE.fullmatch(cell)):
            raise _bad_line(path, number, f"the grade {cell!r:.40} is not a whole number")
        if judgments.setdefault(query, {}).setdefault(document, int(grade[1])) != int(grade[1]):
            raise _bad_line(path, number, f"document {document!r} already has another grade for query {query!r}")
    return judgments


def _read_queries(path: Path) -> dict[str, str]:
    content = _read(path)
    parse = {"{": _json_queries, "<": _topic_queries}.get(content.lstrip()[:1], _tabbed_queries)
    queries: dict[str, str] = {}
    for number, id, text in parse(content, path):
        if queries.setdefault(id, text) != text:
            raise _bad_line(path, number, f"query {id!r} already has another text")
    return queries


def _json_queries(content: str, path: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in _lines(content):
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise _bad_line(path, number, f"expected one JSON object a line ({error})") from None
        match record:
            case {"_id": str() | int() as id, "text": str(text)} | {"id": str() | int() as id, "text": str(text)}:
                yield number, str(id).strip(), text
            case _:
                raise _bad_line(path, number, f"a query needs '_id' (or 'id') and 'text', not {line!r:.80}")


def _tabbed_queries(content: str, path: Path) -> Iterator[tuple[int, str, str]]:
    return ((number, id, text) for number, (id, text) in _rows(content, path, _QUERY_COLUMNS))


def _topic_queries(content: str, path: Path) -> Iterator[tuple[int, str, str]]:
    number, counted = 1, 0
    for topic in _TOPIC.finditer(content):
        number, counted = number + content.count("\n", counted, topic.start()), topic.start()
        id, title = _TOPIC_ID.search(topic[0]), _TOPIC_TITLE.search(topic[0])
        if not (id and title):
            raise _bad_line(path, number, "a topic needs a <num> and a <title>")
        for spelling in (id[1], id[1].lstrip("0")):  # TREC's topic 051 is 51 in its qrels.
            yield number, spelling, " ".join(html.unescape(title[1]).split())


def _read(path: Path) -> str:
    try:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            return file.read()
    except UnicodeDecodeError as error:
        raise _bad_line(path, error.object.count(b"\n", 0, error.start) + 1, "save the file as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise SourceError(f"cannot read {path}: {error}") from None


def _lines(content: str) -> Iterator[tuple[int, str]]:
    return ((number, line) for number, line in enumerate(content.split("\n"), 1) if line.strip())


def _rows(
    content: str, path: Path, columns: dict[str, set[str]], *, trec: bool = False
) -> Iterator[tuple[int, list[str]]]:
    """The wanted cells of each line: found by the header if there is one, and otherwise in their usual order.

    TREC's qrels may be separated by any blanks, and have a second column, the iteration, that means nothing.
    """
    places: Sequence[int] = ()
    for number, line in _lines(content):
        cells = [_unquoted(cell) for cell in line.split("\t")]
        if trec and len(cells) < 3:
            cells = line.split()
        filled = max((place for place, cell in enumerate(cells, 1) if cell), default=0)
        if not places:
            if places := _named_places(cells, columns):
                width = len(cells)
                continue
            places = (0, 2, 3) if trec and filled == 4 else range(len(columns))
            width = places[-1] + 1
        if len(cells) <= max(places) or filled > width:
            raise _bad_line(path, number, f"expected {' <tab> '.join(columns)}, not {line!r:.80}")
        yield number, [cells[place] for place in places]


def _named_places(cells: list[str], columns: dict[str, set[str]]) -> list[int]:
    names = [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]
    found = [[place for place, name in enumerate(names) if name in headings] for headings in columns.values()]
    return [places[0] for places in found] if all(len(places) == 1 for places in found) else []


def _unquoted(cell: str) -> str:
    """Undo a spreadsheet's quoting. The csv module would also eat the quotes of a query such as `"red wine" list`."""
    quoted = re.fullmatch(r'"((?:[^"]|"")*)"', cell.strip())
    return (quoted[1].replace('""', '"') if quoted else cell).strip()


def _bad_line(path: Path, number: int, problem: str) -> SourceError:
    return SourceError(f"{path}, line {number}: {problem}")


Dataset: TypeAlias = Collection | str | PathLike[str]


def as_collection(dataset: Dataset, split: str) -> Collection:
    if not isinstance(dataset, Collection | str | PathLike):
        raise OptionError(f"a dataset is a BEIR folder's path or a Collection, not {type(dataset).__name__}")
    return dataset if isinstance(dataset, Collection) else load_collection(dataset, split=split)
