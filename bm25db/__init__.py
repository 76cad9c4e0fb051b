"""BM25 search in one SQLite file."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from bm25db.errors import (
    BusyError,
    DamagedError,
    DocumentError,
    Error,
    ModelError,
    OptionError,
    QueryError,
    SourceError,
    StorageError,
)
from bm25db.evaluation.collection import Collection, load_collection
from bm25db.index import Index
from bm25db.ingest.passages import Passages
from bm25db.ranking.fusion import fuse
from bm25db.results import Hit, Results
from bm25db.search.explanation import Explanation
from bm25db.search.snippets import Snippet
from bm25db.store.schema import include_name

if TYPE_CHECKING:
    from bm25db.ingest.folder import Folder
    from bm25db.ingest.records import RecordFile
    from bm25db.ingest.sql import SqlTable
    from bm25db.ingest.table import TableOptions
    from bm25db.ranking.onnx import CrossEncoder, OnnxEmbedder

__all__ = [
    "BusyError",
    "Collection",
    "CrossEncoder",
    "DamagedError",
    "DocumentError",
    "Error",
    "Explanation",
    "Folder",
    "Hit",
    "Index",
    "ModelError",
    "OnnxEmbedder",
    "OptionError",
    "Passages",
    "QueryError",
    "RecordFile",
    "Results",
    "Snippet",
    "SourceError",
    "SqlTable",
    "StorageError",
    "TableOptions",
    "fuse",
    "include_name",
    "load_collection",
]

# A program that only searches should not wait for these to be imported.
_ON_FIRST_USE = {
    "Folder": "ingest.folder",
    "RecordFile": "ingest.records",
    "SqlTable": "ingest.sql",
    "TableOptions": "ingest.table",
    "CrossEncoder": "ranking.onnx",
    "OnnxEmbedder": "ranking.onnx",
}


def __getattr__(name: str) -> Any:
    if name not in _ON_FIRST_USE:
        raise AttributeError(f"module 'bm25db' has no attribute {name!r}")
    return getattr(import_module(f"bm25db.{_ON_FIRST_USE[name]}"), name)
