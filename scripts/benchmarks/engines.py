"""bm25db and its peers behind one interface, each set up as its manual suggests. Used by the benchmarks.

Every engine searches `title` and `text`, with English stemming if it has any, and returns its hits' stored documents.
A query's `kind` is "any", "plain" (with no operators), "all", "phrase", "filtered" (from 2020 on) or "prefix".
"""

import hashlib
import json
import re
import shutil
import socket
import sqlite3
import subprocess
import time
import weakref
from collections.abc import Iterator
from contextlib import closing, suppress
from http.client import HTTPConnection
from itertools import islice
from pathlib import Path
from typing import Any

Document = dict[str, Any]


def read(corpus: Path) -> Iterator[Document]:
    with corpus.open(encoding="utf-8") as file:
        yield from map(json.loads, file)


def id_of(document: Document) -> str:
    id = document.get("id", document.get("_id"))
    return str(id[0] if isinstance(id, list) else id)  # tantivy returns every value in a list.


def words(query: str) -> list[str]:
    """The peers' parsers reject much typed text, so they get only its words."""
    return re.findall(r"\w+", query.lower())


class Bm25db:
    kinds = ("any", "all", "phrase", "filtered", "prefix")

    def __init__(self, folder: Path, language: str | None = "english", **options: Any) -> None:
        from bm25db import Index

        self.options = options
        self.index = Index(folder / "index.db", fields={"title": 2, "text": 1}, language=language)

    def load(self, corpus: Path, workers: int = 1) -> None:
        from bm25db import RecordFile

        self.index.add_many(RecordFile(corpus), workers=workers)

    def search(self, query: str, kind: str = "any") -> list[Document]:
        if kind == "filtered":
            hits = self.index.search(query, where={"year": {"gte": 2020}}, **self.options)
        else:
            hits = self.index.search(query, prefix=kind == "prefix", syntax=kind != "plain", **self.options)
        return [hit.document for hit in hits]

    def page(self, typed: str, fuzzy: bool) -> Any:
        return self.index.search(typed, prefix=True, fuzzy=fuzzy, snippets=True, facets=["source"], bonuses=True)

    def replace(self, documents: list[Document]) -> None:
        self.index.add_many(documents)

    def close(self) -> None:
        self.index.close()


class Fts5:
    kinds = Bm25db.kinds

    def __init__(self, folder: Path, language: str | None = "english") -> None:
        self.db = sqlite3.connect(folder / "index.db")
        self.db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA cache_size = -16000;
            CREATE TABLE IF NOT EXISTS docs (number INTEGER PRIMARY KEY, id UNIQUE, title, text, source, year);
            CREATE VIRTUAL TABLE IF NOT EXISTS fts USING fts5(
                title, text, content=docs, content_rowid=number,
                tokenize='{"porter " * (language == "english")}unicode61'
            );
        """)

    @staticmethod
    def _row(document: Document) -> tuple[Any, ...]:
        return id_of(document), *map(document.get, ("title", "text", "source", "year"))

    def load(self, corpus: Path) -> None:
        with self.db:
            self.db.executemany("INSERT INTO docs VALUES (NULL, ?, ?, ?, ?, ?)", map(self._row, read(corpus)))
            self.db.execute("INSERT INTO fts (fts) VALUES ('rebuild')")

    def search(self, query: str, kind: str = "any") -> list[Document]:
        joint = {"all": " AND ", "phrase": " + "}.get(kind, " OR ")
        match = joint.join(f'"{word}"' for word in words(query)) + "*" * (kind == "prefix")
        recent = "AND +rowid IN (SELECT number FROM docs WHERE number = fts.rowid AND year >= 2020)"
        best = f"SELECT rowid, bm25(fts, 2, 1) AS score FROM fts WHERE fts MATCH ? {recent * (kind == 'filtered')}"
        sql = (
            f"SELECT docs.* FROM ({best} ORDER BY score LIMIT 10) AS hit JOIN docs ON number = hit.rowid ORDER BY score"
        )
        rows = self.db.execute(sql, [match]) if words(query) else []
        return [dict(zip(("id", "title", "text", "source", "year"), row[1:], strict=True)) for row in rows]

    def replace(self, documents: list[Document]) -> None:
        with self.db:
            for row in map(self._row, documents):
                stored = "number, title, text FROM docs WHERE id = ?"
                self.db.execute(f"INSERT INTO fts (fts, rowid, title, text) SELECT 'delete', {stored}", row[:1])
                self.db.execute("REPLACE INTO docs VALUES (NULL, ?, ?, ?, ?, ?)", row)
                self.db.execute(f"INSERT INTO fts (rowid, title, text) SELECT {stored}", row[:1])

    def close(self) -> None:
        self.db.close()


class Tantivy:
    kinds = ("any", "all", "phrase", "filtered")

    def __init__(self, folder: Path, language: str | None = "english") -> None:
        import tantivy

        schema = tantivy.SchemaBuilder()
        for name in ("id", "source"):
            schema.add_text_field(name, stored=True, tokenizer_name="raw")
        for name in ("title", "text"):
            schema.add_text_field(name, stored=True, tokenizer_name="words")
        schema.add_integer_field("year", stored=True, indexed=True, fast=True)
        analyzer = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.simple()).filter(tantivy.Filter.lowercase())
        if language:
            analyzer = analyzer.filter(tantivy.Filter.stemmer(language))
        self.document = tantivy.Document
        self.index = tantivy.Index(schema.build(), path=str(folder))
        self.index.register_tokenizer("words", analyzer.build())
        self.searcher, self.writer = self.index.searcher(), None

    def load(self, corpus: Path) -> None:
        self._write(read(corpus), replacing=False)

    def search(self, query: str, kind: str = "any") -> list[Document]:
        text = " ".join("+" * (kind == "all") + word for word in words(query))
        text = {"phrase": f'"{text}"', "filtered": f"+({text}) +year:>=2020"}.get(kind, text)
        hits = self.searcher.search(self.index.parse_query(text, ["title", "text"]), 10, count=False).hits
        return [self.searcher.doc(address).to_dict() for _, address in hits]

    def replace(self, documents: list[Document]) -> None:
        self._write(documents, replacing=True)

    def _write(self, documents: Any, replacing: bool) -> None:
        self.writer = self.writer or self.index.writer(heap_size=256_000_000)
        for document in documents:
            if replacing:
                self.writer.delete_documents_by_term("id", id_of(document))
            values = {key: document[key] for key in ("title", "text", "source", "year") if key in document}
            self.writer.add_document(self.document(id=id_of(document), **values))
        self.writer.commit()
        self.index.reload()
        self.searcher = self.index.searcher()

    def close(self) -> None:
        if self.writer:
            self.writer.wait_merging_threads()


class Bm25s:
    """It has one field and no updates, and keeps the index and the documents in memory."""

    kinds = ("any",)

    def __init__(self, folder: Path, language: str | None = "english") -> None:
        import bm25s
        import Stemmer

        self.bm25s, self.folder = bm25s, folder
        self.analysis = {
            "stopwords": language,
            "stemmer": language and Stemmer.Stemmer(language),
            "show_progress": False,
        }
        if any(folder.iterdir()):
            self.model = bm25s.BM25.load(folder, load_corpus=True, show_progress=False)

    def load(self, corpus: Path) -> None:
        documents = list(read(corpus))
        texts = [f"{document.get('title', '')} {document.get('text', '')}" for document in documents]
        self.model = self.bm25s.BM25(backend="numba", corpus=documents)
        self.model.index(self.bm25s.tokenize(texts, **self.analysis), show_progress=False)
        self.model.save(self.folder, show_progress=False)

    def search(self, query: str, kind: str = "any") -> list[Document]:
        tokens = self.bm25s.tokenize(query, return_ids=False, **self.analysis)
        if not tokens[0]:
            return []
        documents, scores = self.model.retrieve(tokens, k=10, show_progress=False, n_threads=1)
        return [document for document, score in zip(documents[0], scores[0], strict=True) if score > 0]

    def close(self) -> None:
        pass


class Meilisearch:
    """A server of its own on this machine. It has no stemming, forgives typos, and always completes the last word."""

    kinds = Bm25db.kinds

    def __init__(self, folder: Path, language: str | None = "english") -> None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        self.server = subprocess.Popen(
            ["meilisearch", "--no-analytics", "--http-addr", f"127.0.0.1:{self.port}", "--log-level", "ERROR"],
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        weakref.finalize(self, self.server.terminate)
        self._await_start()
        settings = {"searchableAttributes": ["title", "text"], "filterableAttributes": ["source", "year"]}
        self._finish(self._call("PATCH", "/indexes/docs/settings", settings))

    def load(self, corpus: Path) -> None:
        documents, tasks = read(corpus), []
        while batch := list(islice(documents, 1000)):  # The server indexes the waiting batches together.
            tasks.append(self._send(batch))
        for task in tasks:
            self._finish(task)

    def search(self, query: str, kind: str = "any") -> list[Document]:
        text = query.replace('"', " ")
        options = {"all": {"matchingStrategy": "all"}, "filtered": {"filter": "year >= 2020"}}.get(kind, {})
        return self.request(f'"{text}"' if kind == "phrase" else text, **options)["hits"]

    def page(self, typed: str, fuzzy: bool) -> Any:
        cropped = {"attributesToCrop": ["text"], "attributesToHighlight": ["text"], "cropLength": 30}
        return self.request(typed, facets=["source"], **cropped)

    def request(self, query: str, **options: Any) -> dict[str, Any]:
        """The whole answer, for any search parameters, such as `facets` and `attributesToHighlight`."""
        return self._call("POST", "/indexes/docs/search", {"q": query, "limit": 10, **options})

    def replace(self, documents: list[Document]) -> None:
        self._finish(self._send(documents))

    def close(self) -> None:
        self.server.terminate()
        self.server.wait()

    def _send(self, documents: list[Document]) -> dict[str, Any]:
        """Its keys allow few characters, so each is a digest of the id."""
        keyed = [one | {"key": hashlib.sha256(id_of(one).encode()).hexdigest()[:24]} for one in documents]
        return self._call("POST", "/indexes/docs/documents?primaryKey=key", keyed)

    def _finish(self, task: dict[str, Any]) -> None:
        while (state := self._call("GET", f"/tasks/{task['taskUid']}"))["status"] in ("enqueued", "processing"):
            time.sleep(0.002)
        if state["status"] != "succeeded":
            raise RuntimeError(f"Meilisearch failed: {state['error']}")

    def _await_start(self) -> None:
        while self.server.poll() is None:
            with suppress(ConnectionError):
                self._call("GET", "/health")
                return
            time.sleep(0.05)
        raise RuntimeError(f"{' '.join(self.server.args)} ended with status {self.server.returncode}")

    def _call(self, method: str, path: str, body: Any = None) -> dict[str, Any]:
        with closing(HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request(method, path, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
            response = connection.getresponse()
            answer = json.load(response)
        if response.status >= 400:
            raise RuntimeError(f"Meilisearch refused {path}: {answer['message']}")
        return answer


ENGINES: dict[str, Any] = {"bm25db": Bm25db, "FTS5": Fts5, "tantivy": Tantivy, "bm25s": Bm25s}
if shutil.which("meilisearch"):
    ENGINES["Meilisearch"] = Meilisearch
