"""One search on one snapshot. `Retrieval` parses, expands, filters, scores and fuses; then come top k, reranking,
policy and loading the page."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from bm25db.arrays import Floats, Integers, union
from bm25db.documents import decode, id_of
from bm25db.errors import ModelError, QueryError
from bm25db.learning import features
from bm25db.learning import ranker as learning
from bm25db.query import request, tree
from bm25db.query.options import SCORING, STORABLE, Options, iso_time, parse_options
from bm25db.query.syntax import check_query
from bm25db.results import Hit, Results
from bm25db.search import columns, policy, suggestions
from bm25db.search.explanation import Explanation
from bm25db.search.matches import NO_MATCHES, Matches
from bm25db.search.retrieval import Retrieval, interpreter, searched_fields
from bm25db.search.snippets import Snippets
from bm25db.store.reader import Reader
from bm25db.vectors.cosine import stored_vectors
from bm25db.vectors.embedder import Embeddings, text_of


def with_defaults(reader: Reader, given: Mapping[str, Any]) -> dict[str, Any]:
    """The caller's options over the index's. A learned ranker brings the scoring that it was trained on."""
    given = {name: value for name, value in given.items() if value is not None or name == "limit"}
    if not reader.state.defaults and "rerank" not in given:
        return given
    merged = dict(reader.state.defaults)
    if "fields" in merged:  # Stored weights must not hide a field that came later.
        merged["fields"] = {name: merged["fields"].get(name) for name in reader.snapshot.weights} or None
    if isinstance(rerank := given.get("rerank", merged.get("rerank")), str) and rerank == "learned":
        trained = learning.installed(reader).model["options"]
        merged = {name: value for name, value in merged.items() if name not in SCORING} | trained
        ours, theirs = parse_options(merged), parse_options(merged | given)
        if differing := [name for name in SCORING if getattr(ours, name) != getattr(theirs, name)]:
            raise ModelError(
                f"the ranker was trained with another {differing[0]!r}; leave that out, or `train` with it"
            )
    return merged | given


class Search:
    def __init__(
        self,
        reader: Reader,
        embeddings: Embeddings,
        text: str,
        given: Mapping[str, Any],
        node: tree.Node | None = None,
        question: str = "",
    ) -> None:
        """`node` stands in for the text's tree, and `question` is then what a reranker is asked."""
        self.reader, self._question = reader, question or text
        self.given = with_defaults(reader, given)
        if "vector" in self.given and given.get("mode") is None and self.given.get("mode", "keyword") == "keyword":
            self.given["mode"] = "hybrid" if node is not None or check_query(text).strip() else "semantic"
        self.options = parse_options(self.given)
        self.found = Retrieval(reader, check_query(text), self.options, embeddings, node)
        self._slots: Integers = NO_MATCHES.slots

    def results(self) -> Results:
        options, reader = self.options, self.reader
        slots, scores = self.ranking(options.offset + options.limit)
        self._slots = slots[options.offset :]
        page = self._slots.tolist()
        records = reader.records(page)
        results = Results()
        for record, score in zip(records, scores[options.offset :].tolist(), strict=True):
            document = decode(record)
            results.append(Hit(id_of(document), score, document))
        for hit in results[: max(0, len(self.found.pinned) - options.offset)]:
            hit.pinned = True
        if options.snippets:
            snippets = Snippets(reader, list(self.found.keyword.highlights()))
            for hit, record in zip(results, records, strict=True):
                hit.snippet = snippets.of(record)
        if options.facets:
            matching = self.all_slots()
            results.facets = {key: columns.facet(reader, key, matching) for key in options.facets}
        return results

    def all_slots(self) -> Integers:
        slots = self._matches.slots
        return union(slots, np.array(self.found.pinned)) if self.found.pinned else slots

    def ranking(self, k: int) -> Matches:
        """The first k hits in their final order."""
        if not k:
            return NO_MATCHES
        pinned, quotas = self.found.pinned, self.options.diversify
        if not (pinned or quotas):
            return self._by_score(k)
        depth = k + len(pinned)
        while True:
            ranked = self._by_score(depth)
            kept = policy.diversified(self.reader, ranked.where(~np.isin(ranked.slots, pinned)), quotas)
            if len(kept.slots) >= k or len(ranked.slots) < depth:
                break
            depth *= 8
        scores = [self._explain_score(slot).value for slot in pinned]
        return Matches(np.append(np.array(pinned, np.int64), kept.slots)[:k], np.append(scores, kept.scores)[:k])

    def _by_score(self, k: int) -> Matches:
        if self.options.sort:
            return columns.first_by(self.reader, self._matches, self.options.sort, k)
        if not self.options.rerank:
            return self._first_stage(k)
        (slots, scores), shift = self._reranked
        if k > len(slots) == self.options.candidates:
            more = self._first_stage(k)
            slots, scores = (
                np.append(slots, more.slots[len(slots) :]),
                np.append(scores, more.scores[len(slots) :] + shift),
            )
        return Matches(slots[:k], scores[:k])

    def _first_stage(self, k: int) -> Matches:
        return (self._matches if self.options.facets else self.found.matcher.contenders(k, self.found.allowed)).top(k)

    @cached_property
    def _matches(self) -> Matches:
        return self.found.matcher.allowed_matches(self.found.allowed)

    @cached_property
    def _reranked(self) -> tuple[Matches, float]:
        """The candidates in their new order, and what puts the first-stage score of any other match below them."""
        slots, before = self._first_stage(self.options.candidates)
        if not len(slots):
            return NO_MATCHES, 0.0
        scores = self._second_stage(slots)
        return Matches(slots, scores).top(len(slots)), float(scores.min() - before.min() - 1)

    def _second_stage(self, slots: Integers) -> Floats:
        if not callable(self.options.rerank):
            return learning.installed(self.reader).scores(self.feature_rows(slots))
        texts = [text_of(record, self.reader.state) for record in self.reader.records(slots.tolist())]
        given = self.options.rerank(self._question, texts)
        try:
            scores = np.fromiter(given, np.float64)
        except (TypeError, ValueError) as error:
            raise ModelError(f"the reranker must give a number for each text: {error}") from None
        if len(scores) != len(texts) or not np.isfinite(scores).all():
            raise ModelError(
                f"the reranker must give a finite number for each of {len(texts)} texts, not {given!r:.60}"
            )
        return scores

    def feature_rows(self, slots: Integers) -> list[dict[str, float]]:
        return features.as_rows(features.features(self.found, slots), len(slots))

    def log_entry(self, results: Results) -> tuple[dict[str, Any], list[tuple[str, int, float, dict[str, float]]]]:
        """The request, complete enough to run again, and each hit's id, position, score and features."""
        options = {name: getattr(self.options, name) for name in STORABLE if name not in ("fields", "functions")}
        options |= {"now": iso_time(self.options.now)} | self.given
        options |= {name: getattr(self.options, name) for name in ("pin", "hide") if name in options}
        data = {"query": self.found.text, "context": options.pop("context", None), "options": options}
        data |= {"versions": features.versions(self.reader), "corpus": features.corpus_state(self.reader)}
        rows = zip(results, self.feature_rows(self._slots), strict=True)
        return data, [(hit.id, at, hit.score, row) for at, (hit, row) in enumerate(rows, self.options.offset + 1)]

    def explain(self, slot: int) -> Explanation:
        found = self.found
        if found.allowed is not None and not found.allowed[slot]:
            return Explanation(0.0, "no hit: the filter or a rule hides it")
        score = self._explain_score(slot)
        if slot in found.pinned:
            return Explanation(score.value, f"pinned at position {found.pinned.index(slot) + 1}", (score,))
        if (
            self.options.diversify
            and slot in self._matches.slots
            and slot not in self.ranking(len(self._matches.slots)).slots
        ):
            return Explanation(score.value, f"not shown: better hits use up {self.options.diversify}", (score,))
        return score

    def _explain_score(self, slot: int) -> Explanation:
        first = self.found.matcher.explain(slot)
        if first is None:
            return Explanation(0.0, "does not match")
        if not self.options.rerank or self.options.sort:
            return first
        (slots, scores), shift = self._reranked
        if slot not in slots:
            return Explanation(first.value + shift, "sum of", (first, Explanation(shift, "below the reranked hits")))
        value = scores[slots == slot].item()
        if callable(self.options.rerank):
            return Explanation(value, "the reranker's score, in place of", (first,))
        row = self.feature_rows(np.array([slot]))[0]
        return Explanation(value, "learned ranker, the sum of", learning.installed(self.reader).explain(row, first))


def request_search(reader: Reader, embeddings: Embeddings, body: Any, given: Mapping[str, Any]) -> Search:
    """A request says all about its own ranking, so of the index's defaults only k1 and b apply."""
    page = request.page(body)
    translator = request.Translator(
        interpreter(reader, parse_options(given)),
        list(reader.snapshot.weights),
        lambda name: searched_fields(reader, {name: None}),
    )
    node = translator.request(body)
    if callable(given.get("rerank")) and not translator.texts:
        raise QueryError("a reranker needs a query's text, and this request has no `match` or `multi_match`")
    neutral = {name: getattr(Options(), name) for name in STORABLE if name not in ("k1", "b")}
    neutral["mode"] = "keyword" if given.get("vector") is None else "hybrid"
    return Search(reader, embeddings, "", {**neutral, **page, **given}, node, " ".join(translator.texts))


def similar_search(reader: Reader, embeddings: Embeddings, id: str, given: Mapping[str, Any]) -> Search:
    slot = reader.slot_of(id)
    options = {"rerank": False, **given, "hide": (id, *parse_options(given).hide)}
    if reader.state.embedding:
        options["mode"] = given.get("mode") or reader.state.defaults.get("mode", "keyword")
        options["vector"] = stored_vectors(reader, slot)
    elif given.get("mode") not in (None, "keyword"):
        raise ModelError("the index has no vectors; `embed` it first")
    question = text_of(reader.records([slot])[0], reader.state)
    return Search(reader, embeddings, "", options, suggestions.similar(reader, slot), question)
