"""The methods of `Index` that search. Each makes a plan, runs it on one reader, and collects."""

from collections.abc import Mapping
from typing import Any, Unpack

from bm25db.document.checks import check_of, whole
from bm25db.document.documents import as_id
from bm25db.errors import ModelError
from bm25db.pipeline import collectors, highlighting
from bm25db.pipeline.catalog import ReaderCatalog
from bm25db.pipeline.log import FeatureLog
from bm25db.pipeline.ranking import Ranking
from bm25db.pipeline.results import Results
from bm25db.pipeline.visibility import visible, visible_slots
from bm25db.query.box.syntax import check_query
from bm25db.query.built import Q, is_logged
from bm25db.query.options import Keys, Options, SearchOptions, Within
from bm25db.query.plan import Plan, keys_of, plan_request, plan_search, plan_similar
from bm25db.search.explanation import Explanation
from bm25db.search.snippets.snippet import Snippet
from bm25db.search.words import suggestions
from bm25db.store import Reader
from bm25db.vectors.cosine import stored_vectors
from bm25db.vectors.embedder import text_of
from bm25db.write.live import LiveStore


class Searching:
    _live: LiveStore
    log: FeatureLog

    def search(self, query: str | Q = "", **options: Unpack[SearchOptions]) -> Results:
        """The best hits for whatever a person typed, best first.

        Args:
            query: Words, perhaps with operators, or a `Q`. If the text is empty, `where`, `within` or `sort` lists all.
            options: Any of `SearchOptions`.

        Raises:
            OptionError: An option is unknown or has a wrong value.
            QueryError: A filter is malformed, or the query is past a limit. Typed text raises for no other reason.
            ModelError: The options need vectors or a ranker that the index lacks.
        """
        with self._live.read(_waits(options)) as reader:
            ranking = self._run(plan_search(ReaderCatalog(reader), query, options), reader)
            page = collectors.page(ranking)
            results = collectors.results(ranking, page, self._live.classes)
            logs = reader.settings.logging and ranking.options.log and not self._live.store.readonly
            entry = collectors.log_entry(ranking, page, results) if logs else None
        if entry:
            results.request_id = self.log._record(entry, query)
        return results

    def count(self, query: str | Q | None = None, **options: Unpack[SearchOptions]) -> int:
        """How many documents match. Without a query, how many pass `where`, or are in the index.

        It takes the options of `search`, and raises as that does.
        """
        if query is None and options.get("where") is None:
            options["where"] = {}
        with self._live.read(_waits(options)) as reader:
            plan = plan_search(ReaderCatalog(reader), "" if query is None else query, options)
            return collectors.count(self._run(plan, reader))

    def ids(self, query: str | Q = "", **options: Unpack[SearchOptions]) -> list[str]:
        """The ids of all hits in their order, or of a page if `limit` is given. No document is loaded.

        It takes the options of `search`, and raises as that does.
        """
        options.setdefault("limit", None)
        with self._live.read(_waits(options)) as reader:
            return collectors.ids(self._run(plan_search(ReaderCatalog(reader), query, options), reader))

    def highlight(
        self, query: str | Q, text: str, *, field: str | None = None, **options: Unpack[SearchOptions]
    ) -> Snippet:
        """A snippet of the whole text with every match marked, by the rules of `search`. The text need not be indexed.

        Args:
            query: As for `search`.
            text: Any text, such as that of an opened document.
            field: The text's field. Without it, `title:word` is marked only if the query has no other words.
            options: Those of the search, such as `prefix` and `fuzzy`.
        """
        with self._live.store.read(_waits(options)) as reader:
            plan, analyzer = plan_search(ReaderCatalog(reader), query, options), reader.analyzer
        return highlighting.highlight(plan, analyzer, text, field)

    def explain(
        self, query: str | Q | Mapping[str, Any], id: str | int, **options: Unpack[SearchOptions]
    ) -> Explanation:
        """How the document with this id gets its score, as a tree whose value is that score.

        Args:
            query: A text or `Q` as for `search`, or the body of a `request`.
            id: The document, which need not match. Of one that was split, the best passage is explained.
            options: Those of the search that is to be explained.

        Raises:
            DocumentError: There is no such document, or `where` or `within` hides it.
        """
        with self._live.read(_waits(options)) as reader:
            catalog = ReaderCatalog(reader)
            if isinstance(query, Mapping) and not is_logged(query):
                plan = plan_request(catalog, query, options)
            else:
                plan = plan_search(catalog, query, options)
            ranking = self._run(plan, reader)
            slot = ranking.best_of(visible_slots(reader, as_id(id), plan.options))
            explanation, explained = ranking.explain(slot), reader.records([slot], ())[0].id
        if explained == as_id(id):
            return explanation
        return Explanation(explanation.value, f"its best passage, {explained}", (explanation,))

    def similar(self, id: str | int, **options: Unpack[SearchOptions]) -> Results:
        """The documents that are most like the one with this id: by its telling words or, with `mode`, its vector.

        A parent's id stands for all its passages, and none of them is a hit.

        Raises:
            DocumentError: There is no such document, or `where` or `within` hides it.
            ModelError: `mode` needs vectors, and the index has none.
        """
        given: dict[str, Any] = dict(options)
        with self._live.read(_waits(options)) as reader:
            slots, settings = sorted(visible_slots(reader, as_id(id), Options(given))), reader.settings
            if settings.embedding:
                given["vector"] = stored_vectors(reader, slots)
            elif given.get("mode") not in (None, "keyword"):
                raise ModelError("the index has no vectors; `embed` it first")
            records = reader.records(slots)
            words = suggestions.similar(reader, records, keys_of(ReaderCatalog(reader), given.get("fields")).weights)
            text = "\n".join(text_of(one, settings) for one in records)
            ranking = self._run(plan_similar(ReaderCatalog(reader), as_id(id), words, text, given), reader)
            return collectors.results(ranking, collectors.page(ranking), self._live.classes)

    def request(self, body: Mapping[str, Any], **options: Unpack[SearchOptions]) -> Results:
        """The hits for `body`, a request in a subset of Elasticsearch's query language, with Elasticsearch's scores.

        Raises:
            QueryError: The request is malformed, or uses something outside the subset, which the message names.
        """
        with self._live.read(_waits(options)) as reader:
            ranking = self._run(plan_request(ReaderCatalog(reader), body, options), reader)
            return collectors.results(ranking, collectors.page(ranking), self._live.classes)

    def suggest(
        self,
        text: str,
        limit: int = 10,
        *,
        where: Mapping[str, Any] | None = None,
        within: Within = None,
        wait: bool = True,
        fields: Keys | None = None,
    ) -> list[str]:
        """Up to `limit` versions of the text with its last word, filter or operator completed, likeliest first.

        Only the documents that pass `where` and `within` offer words. Those, `wait` and `fields` are as for `search`.
        """
        options = Options({"where": where, "within": within, "wait": wait})
        with self._live.read(options.wait) as reader:
            keys = keys_of(ReaderCatalog(reader), fields)
            return suggestions.suggest(reader, keys, check_query(text), whole("limit", limit), visible(reader, options))

    def correct(
        self,
        text: str,
        *,
        where: Mapping[str, Any] | None = None,
        within: Within = None,
        wait: bool = True,
        fields: Keys | None = None,
    ) -> str | None:
        """Did you mean: the text with its unknown words respelt, or None if there is nothing to offer.

        Only the documents that pass `where` and `within` offer words. Those, `wait` and `fields` are as for `search`.
        """
        options = Options({"where": where, "within": within, "wait": wait})
        with self._live.read(options.wait) as reader:
            keys = keys_of(ReaderCatalog(reader), fields)
            return suggestions.correct(reader, keys, check_query(text), visible(reader, options))

    def _run(self, plan: Plan, reader: Reader) -> Ranking:
        return Ranking(plan, reader, self._live.embeddings)


def _waits(options: SearchOptions) -> bool:
    """The one option that is needed before there is a reader to plan with."""
    return options.get("wait") is None or check_of(bool)("wait", options["wait"])
