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

if TYPE_CHECKING:
    from bm25db.evaluation.collection import Collection, load_collection
    from bm25db.index import Index
    from bm25db.ingest.folder import Folder
    from bm25db.ingest.passages import Passages
    from bm25db.ingest.records import RecordFile
    from bm25db.ingest.sql import SqlTable
    from bm25db.ingest.table import TableOptions
    from bm25db.results import Hit, Results
    from bm25db.search.explanation import Explanation
    from bm25db.search.snippets import Snippet
    from bm25db.store.sqlite.schema import include_name
    from bm25db.vectors.fusion import fuse
    from bm25db.vectors.onnx import CrossEncoder, OnnxEmbedder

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

# A program should wait only for the imports that it uses.
_ON_FIRST_USE = {
    "evaluation.collection": ["Collection", "load_collection"],
    "index": ["Index"],
    "ingest.folder": ["Folder"],
    "ingest.passages": ["Passages"],
    "ingest.records": ["RecordFile"],
    "ingest.sql": ["SqlTable"],
    "ingest.table": ["TableOptions"],
    "vectors.fusion": ["fuse"],
    "vectors.onnx": ["CrossEncoder", "OnnxEmbedder"],
    "results": ["Hit", "Results"],
    "search.explanation": ["Explanation"],
    "search.snippets": ["Snippet"],
    "store.sqlite.schema": ["include_name"],
}


def __getattr__(name: str) -> Any:
    for module, names in _ON_FIRST_USE.items():
        if name in names:
            return getattr(import_module(f"bm25db.{module}"), name)
    raise AttributeError(f"module 'bm25db' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
