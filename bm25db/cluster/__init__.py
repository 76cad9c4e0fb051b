"""The calls of `Index`, on OpenSearch. The server shards and replicates; this package only translates."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, TextIO, Unpack

from bm25db.analysis.analyzer import Language
from bm25db.cluster import rebuilding, schema
from bm25db.cluster.collecting import Search, collect, visible
from bm25db.cluster.holdings import Holdings
from bm25db.cluster.options import refuse_unsupported
from bm25db.cluster.results import results_of
from bm25db.cluster.server import Server
from bm25db.cluster.snapshot import Statistics, with_field
from bm25db.cluster.target import ClusterTarget
from bm25db.document import checks
from bm25db.document.documents import Document, as_id, write_exported
from bm25db.document.passages.joining import document_of
from bm25db.document.records import decode
from bm25db.errors import StorageError, UnsupportedError
from bm25db.index import Index, settings
from bm25db.index.searchable import Searchable
from bm25db.index.settings import UNSET, Fields
from bm25db.pipeline import highlighting
from bm25db.pipeline.results import Results
from bm25db.query.built import Q
from bm25db.query.options import Options, SearchOptions, StoredOptions, Within
from bm25db.query.plan import Plan, plan_search
from bm25db.search.snippets.snippet import Snippet
from bm25db.write.live import UNFINISHED_COPY


class Cluster(Searchable):
    """A search index on OpenSearch, with the methods of `Searchable`. Threads may share it.

    Any other method of `Index`, and any option that it cannot honour, raises `UnsupportedError`. Any method may raise
    `StorageError` if the server refuses, or `BusyError` if it has not answered in full within `timeout`.

    Args:
        url: Such as "https://user@host:9200/notes", where notes is the index. Commas part several hosts. The password
            is the URL's, or else that in the environment variable BM25DB_PASSWORD.
        fields: As for `Index`.
        language: As for `Index`.
        stop_words: Refused, as is a `Field` with `html` or `named_only`.
        protected: Refused.
        create: Whether to create the index if there is none.
        readonly: Never write to the index.
        timeout: For how many seconds a request is tried again, and each host awaited.
        shards: Into how many parts a new index is split. By default the server decides.
        replicas: How many copies of each a new index has. By default one wherever there is a second node, or one in
            each further zone if the cluster enforces zones.
        client_options: Passed to the OpenSearch client, as in `{"ca_certs": "root.pem"}`.

    Raises:
        OptionError: The URL is malformed, or `fields` or `language` differ from the stored ones.
        StorageError: The server cannot be reached, or has an index of that name that bm25db did not create.
    """

    def __init__(
        self,
        url: str,
        fields: Fields = None,
        language: Language = UNSET,
        *,
        stop_words: Iterable[str] | None = UNSET,
        protected: Iterable[str] | None = UNSET,
        create: bool = True,
        readonly: bool = False,
        timeout: float = 30,
        shards: int | None = None,
        replicas: int | None = None,
        client_options: Mapping[str, Any] | None = None,
    ) -> None:
        given = settings.chosen(UNSET if fields is None else fields, language, stop_words, protected)
        for name, unused in settings.ONLY_IN_A_FILE.items():
            if given.get(name, unused) != unused:
                raise UnsupportedError(f"`{name}` works on an index in a file, and not on a cluster")
        initial = settings.initial_settings(given, None) if create and not readonly else None
        shards = None if shards is None else checks.count("shards", shards)
        replicas = None if replicas is None else checks.whole("replicas", replicas)
        self._server, self._readonly = Server(url, checks.weight("timeout", timeout), client_options or {}), readonly
        try:
            stored = schema.attach(self._server, initial, shards, replicas)
            settings.refuse_contradiction(stored, given)
        except BaseException:
            self.close()
            raise
        self._holdings = Holdings(self._server, stored)

    def __repr__(self) -> str:
        return f"Cluster({str(self._server.address)!r})"

    def close(self) -> None:
        self._server.close()

    def get(self, id: str | int, *, where: Mapping[str, Any] | None = None, within: Within = None) -> Document | None:
        id, options = as_id(id), Options({"where": where, "within": within})
        self._holdings.search_if_whole()
        held = [*(self._holdings.get([id]).values() or self._holdings.scan({"term": {"parent": id}}))]
        if where is not None or within is not None:
            # What is given is the version that passed, though a write may have come in between.
            ids, allowed = [one.entry.id for one in held], visible(Statistics(self._holdings), options)
            passed = list(self._holdings.scan({"terms": {"id": ids}}, allowed))
            held = passed if len(passed) == len(held) else []
        return document_of(id, [decode(one.entry.record) for one in held])

    def __contains__(self, id: object) -> bool:
        self._holdings.search_if_whole()
        return bool(self._holdings.get([as_id(id)])) or any(self._holdings.ids({"term": {"parent": as_id(id)}}))

    def __len__(self) -> int:
        return Statistics(self._holdings).documents

    def export(self, file: TextIO) -> None:
        write_exported(self, file)

    def search(self, query: str | Q = "", **options: Unpack[SearchOptions]) -> Results:
        return collect(*self._plan(query, options), results_of)

    def count(self, query: str | Q | None = None, **options: Unpack[SearchOptions]) -> int:
        if query is None and options.get("where") is None:
            options["where"] = {}
        return collect(*self._plan("" if query is None else query, options), Search.count, scored=False)

    def ids(self, query: str | Q = "", **options: Unpack[SearchOptions]) -> list[str]:
        options.setdefault("limit", None)
        return collect(*self._plan(query, options), Search.ids)

    def highlight(
        self, query: str | Q, text: str, *, field: str | None = None, **options: Unpack[SearchOptions]
    ) -> Snippet:
        return highlighting.highlight(self._plan(query, options)[0], self._holdings.analyzer, text, field)

    def configure(self, **options: Unpack[StoredOptions]) -> None:
        refuse_unsupported(options)
        parsed = settings.storable(options, Statistics(self._holdings))
        self._target().change_resource("defaults", lambda stored: settings.with_options(stored, options, parsed))

    def stats(self) -> dict[str, Any]:
        snapshot, language = Statistics(self._holdings), self._holdings.settings.language
        counts = snapshot.counts(map(with_field, snapshot.weights))
        return {
            "documents": snapshot.documents,
            "language": list(language) if isinstance(language, tuple) else language,
            "fields": {
                name: {"weight": weight, "documents": count, "mean_length": snapshot.mean_length(name)}
                for (name, weight), count in zip(snapshot.weights.items(), counts, strict=True)
            },
            "defaults": snapshot.defaults,
            "sources": self._target(writes=False).counts("document"),
        }

    def rebuild(
        self,
        fields: Any = UNSET,
        language: Any = UNSET,
        *,
        stop_words: Any = UNSET,
        protected: Any = UNSET,
        salvage: bool = False,
        workers: Any = 1,
        progress: Any = None,
    ) -> list[str]:
        """Analyse every document again, after a stemmer's upgrade or `_update_by_query`. For other `fields`, copy it.

        With `salvage`, an unfinished copy is from then on used as it is.
        """
        if stop_words is not UNSET or protected is not UNSET:
            raise UnsupportedError("`stop_words` and `protected` work on an index in a file, and not on a cluster")
        if fields is not UNSET or language is not UNSET:
            raise UnsupportedError("a cluster cannot `rebuild` with `fields` or `language`; copy it instead")
        if workers not in (1, "auto") or progress is not None:
            raise UnsupportedError("a cluster cannot `rebuild` with `workers` or `progress`")
        self._refuse_readonly()
        rebuilding.rebuild(ClusterTarget(self._holdings))
        if salvage:
            self._target(copying=True).change_resource(UNFINISHED_COPY, lambda _: {})
        return []

    if not TYPE_CHECKING:  # A type checker should still find a call that a cluster lacks.

        def __getattr__(self, name: str) -> Callable[..., NoReturn]:
            if name == "log":
                raise UnsupportedError("a cluster has no `log`")
            if name.startswith("_") or not hasattr(Index, name):
                raise AttributeError(f"'Cluster' object has no attribute {name!r}")

            def refuse(*_: Any, **__: Any) -> NoReturn:
                raise UnsupportedError(f"`{name}` works on an index in a file, and not on a cluster")

            return refuse

    def _plan(self, query: str | Q, options: Mapping[str, Any]) -> tuple[Plan, Statistics]:
        refuse_unsupported(options)
        self._refuse_other_analysis()
        snapshot = Statistics(self._holdings, searching=True)
        return plan_search(snapshot, query, options), snapshot

    def _target(self, writes: bool = True, copying: bool = False) -> ClusterTarget:
        if writes:
            self._refuse_readonly()
            self._refuse_other_analysis()
            self._server.refresh()  # A writer may have been killed before it did, and what it wrote must be found.
        return ClusterTarget(self._holdings, copying)

    def _refuse_readonly(self) -> None:
        if self._readonly:
            raise StorageError(f"{self._server.address} was opened read-only")

    def _refuse_other_analysis(self) -> None:
        """Unicode's tables are not compared, so that clients on several versions of Python can share an index."""
        stored, own = self._holdings.settings.analysis, self._holdings.analyzer.fingerprint
        if (stored.rules, stored.stemmer) != (own.rules, own.stemmer):
            raise StorageError(
                f"{self._server.address} was analysed by another version of bm25db or PyStemmer; "
                "upgrade every client, and run `bm25db rebuild` on it"
            )
