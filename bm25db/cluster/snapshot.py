"""What one search learns about the index before it asks for hits. It is also the `Catalog` for planning."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from itertools import compress, islice
from typing import Any, TypeVar

import msgspec

from bm25db.analysis.analyzer import Analyzer
from bm25db.cluster import values
from bm25db.cluster.holdings import Holdings, record_in
from bm25db.cluster.schema import DOCUMENTS, all_of, any_of
from bm25db.cluster.server import Json
from bm25db.cluster.tokens import LENGTH_BITS, field_number
from bm25db.document.documents import values_at
from bm25db.document.passages.joining import SPLIT_KEY
from bm25db.document.passages.splitting import MAX_COPIED_LIST_ITEM, keeps_to_itself
from bm25db.document.records import decode
from bm25db.document.values import KINDS, MAPPING, TEXT, collation, is_text
from bm25db.document.zones import Zone
from bm25db.errors import StorageError, UnsupportedError
from bm25db.query.box.text import SynonymTable, synonym_table
from bm25db.query.filters import Filter, Like, condition
from bm25db.query.likeness import form_for, passes, wanted_by
from bm25db.search.engine import SearchEngine
from bm25db.search.phrases import quotes
from bm25db.search.primitives import InOrder
from bm25db.store import MAX_FIELDS, scratch_reader

T = TypeVar("T")

SAMPLE_RANGE = 1 << 48  # Each document has a number below this, made from its id.
_SAMPLED = 1 << 15  # Mean lengths are taken from up to about so many documents.
_MOST_FIELDS = 4 * MAX_FIELDS
_GROUPS = 10_000  # In one answer.
_READ_AT_ONCE = 500  # Documents.
_FIRST_PASSAGES = values.having(SPLIT_KEY, MAPPING)
_TOTALS = {
    "init_script": "state.totals = [:]",
    "map_script": f"""for (long packed : doc['lengths']) {{
        def total = state.totals.computeIfAbsent(packed >> {LENGTH_BITS}, id -> [id, 0L, 0L]);
        total[1]++; total[2] += packed & {(1 << LENGTH_BITS) - 1};
    }}""",
    "combine_script": "return new ArrayList(state.totals.values())",
    "reduce_script": "return states",
}


class Statistics:
    """Every figure counts live documents only, so scores depend neither on history nor on which replica answers."""

    def __init__(self, holdings: Holdings, copying: bool = False, searching: bool = False) -> None:
        """For `searching`, it fetches the lengths at once, from the sample that the last search needed."""
        self.server, self.settings, self.analyzer = holdings.server, holdings.settings, holdings.analyzer
        self.names_fields = self.settings.weights is not None
        self.named_only = self.settings.named_only
        self._holdings = holdings
        self._answers: dict[str, Json] = {}
        self._waiting: list[Json] = []
        self.guesses = 0  # How often `ask` has had no answer.
        early = [_sampling(holdings.last_count)] if searching and holdings.last_count else []
        # With no hits to go through, this lists the fields in no time, but also those of deleted documents.
        names = {"terms": {"field": "fields", "min_doc_count": 0, "size": _MOST_FIELDS + 1}}
        documents, split, resources, fields, *totals = holdings.search_if_whole(
            [
                {"size": 0, "query": DOCUMENTS, "track_total_hits": True},
                {"size": 0, "query": _FIRST_PASSAGES},
                {"query": {"term": {"kind": "resource"}}},
                {"size": 0, "query": {"term": {"kind": "resource"}}, "aggs": {"names": names}},
                *early,
            ],
            copying,
        )
        self.documents: int = documents["hits"]["total"]["value"]
        holdings.last_count = self.documents
        self._answers.update(zip(map(repr, early), totals, strict=True))
        self._has_passages = split["hits"]["total"]["value"] > 0
        self._resources = {hit["_id"]: hit["_source"]["data"] for hit in resources["hits"]["hits"]}
        self._fields = sorted(one["key"] for one in fields["aggregations"]["names"]["buckets"])
        self.defaults: Mapping[str, Any] = self.resource("defaults")

    def resource(self, name: str) -> Json:
        found: Json = msgspec.json.decode(self._resources.get(name, "{}"))
        return found

    @cached_property
    def weights(self) -> dict[str, float]:
        if self.settings.weights:
            return self.settings.weights
        if len(names := self._fields) > _MOST_FIELDS:
            raise StorageError(
                f"{self.server.address} has more than {_MOST_FIELDS:,} searched fields; "
                "copy it, and name the ones to search with `fields`"
            )
        doubted = [name for name in names if field_number(name) not in self._totals]
        counts = dict(zip(doubted, self.counts(map(with_field, doubted)), strict=True))
        return {name: self.settings.weight(name) for name in names if counts.get(name, 1)}

    @cached_property
    def _totals(self) -> dict[int, tuple[int, int]]:
        """The documents and words of each field, in a sample that depends only on the ids."""
        (answer,) = self.answers([_sampling(self.documents)])
        totals: dict[int, tuple[int, int]] = {}
        for shard in answer["aggregations"]["of"]["value"]:
            for number, documents, words in shard or ():
                before = totals.get(number, (0, 0))
                totals[number] = before[0] + documents, before[1] + words
        return totals

    def mean_length(self, field: str) -> float:
        """0 for a field that is too rare to be in the sample."""
        documents, words = self._totals.get(field_number(field), (1, 0))
        return words / documents

    def answers(self, bodies: Iterable[Json]) -> list[Json]:
        """Each search is run once. Those that are not known yet take one request together."""
        keyed = [(repr(body), body) for body in bodies]
        new = {key: body for key, body in keyed if key not in self._answers}
        self._answers |= zip(new, self.server.search(list(new.values())), strict=True)
        return [self._answers[key] for key, _ in keyed]

    def ask(self, body: Json) -> Json | None:
        """The answer if it is known. Otherwise the caller goes on with a guess, and `settled` calls it again."""
        if (answer := self._answers.get(repr(body))) is None:
            self._waiting.append(body)
            self.guesses += 1
        return answer

    def settled(self, work: Callable[[], T]) -> T:
        """Repeat the work until it needs no guess. All that one round asks takes one request."""
        while True:
            self._waiting = []
            result = work()
            if not self._waiting:
                return result
            self.answers(self._waiting)

    def counts(self, queries: Iterable[Json]) -> list[int]:
        """How many documents match each query."""
        answers = self.answers(map(counting, queries))
        return [answer["hits"]["total"]["value"] for answer in answers]

    def count(self, query: Json) -> int:
        return self.counts([query])[0]

    def _once(self, key: object, make: Callable[[], Json]) -> Json:
        if (written := repr(key)) not in self._answers:
            self._answers[written] = make()
        return self._answers[written]

    def by_ids(self, query: Json) -> Json:
        """One clause for the documents that match."""
        return self._once(("ids", query), lambda: {"terms": {"id": list(self._holdings.ids(query))}})

    def quoting(self, query: Json, literal: str) -> Json:
        """The matches that have these characters. Only the stored text tells, so they are read."""

        def read() -> Json:
            hits = self.server.hits({"query": all_of(query, *values.may_quote(literal)), "sort": "id"}, 100)
            return {"terms": {"_id": [hit["_id"] for hit in hits if quotes(record_in(hit), self.settings, literal)]}}

        return self._once((query, literal), read)

    def with_phrase(self, query: Json, phrase: InOrder) -> Json:
        """The matches that have a phrase which the server cannot run. They are read, and searched as on a file."""

        def read() -> Json:
            held, ids = self._holdings.scan(query), list[str]()
            while batch := {one.entry.id: one.entry.record for one in islice(held, _READ_AT_ONCE)}:
                with scratch_reader(self.analyzer, self.settings.weights, list(batch.items())) as reader:
                    found = set(SearchEngine(reader).bind(phrase).matches().slots.tolist())
                    ids += [id for id, slot in reader.slots_of(list(batch)).items() if slot in found]
            return {"terms": {"id": ids}}

        return self._once(phrase, read)

    def passing(self, condition: Filter, zone: Zone) -> Json:
        def single(one: Any) -> Json:
            query = self._like(one) if isinstance(one, Like) else values.query_of(one, zone)
            return self._with_later_passages(one.key, query) if self._has_passages else query

        return self._once((condition, zone), lambda: values.query_of(condition, zone, single))

    def _with_later_passages(self, path: str, passed: Json) -> Json:
        """A passage also passes by a long value of its document, which only the first passage stores."""
        keepers = all_of(_FIRST_PASSAGES, values.with_text_over(path, MAX_COPIED_LIST_ITEM))
        if not self.count(keepers) or not self.count(all_of({"exists": {"field": "parent"}}, but=[passed])):
            return passed
        parents = [
            first.parent
            for first in (decode(held.entry.record) for held in self._holdings.scan(keepers, passed))
            if keeps_to_itself(first, path if path in first.document else path.partition(".")[0])
        ]
        return any_of(passed, {"terms": {"parent": parents}})

    def extreme_score(self, query: Json, order: str) -> float | None:
        """None if nothing matches, and as a guess."""
        answer = self.ask({"size": 1, "_source": False, "query": query, "sort": {"_score": order}})
        return float(hits[0]["_score"]) if answer and (hits := answer["hits"]["hits"]) else None

    def groups(self, query: Json, source: Json, start: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        """Each of the matches' keywords that follows `start + after`, without that start, and how many have it."""
        composite: Json = {"size": _GROUPS, "sources": [{"by": {"terms": source}}], "after": {"by": start + after}}
        search: Callable[[list[Json]], list[Json]] = self.answers  # It remembers the first page.
        while True:
            (answer,) = search([{"size": 0, "query": query, "aggs": {"all": {"composite": composite}}}])
            buckets = answer["aggregations"]["all"]["buckets"]
            own = [(one["key"]["by"], one["doc_count"]) for one in buckets if one["key"]["by"].startswith(start)]
            yield from ((keyword.removeprefix(start), count) for keyword, count in own)
            if len(own) < _GROUPS:
                return
            composite["after"], search = buckets[-1]["key"], self.server.search

    def labels(self, query: Json, path: str) -> Iterator[tuple[Any, int]]:
        """Each value that the matches have under a key, and how many of them have it."""
        field, start = values.place_of(path)
        for keyword, count in self.groups(query, {"field": field}, start, values.ORDER + values.END):
            yield values.value_of(keyword), count

    def stored_keys(self) -> set[str]:
        return {key for key, _ in self.groups(DOCUMENTS, {"field": "keys"}, values.TOP_KEY)}

    def paths(self, key: str) -> set[str]:
        start = values.PATH + values.place_of(key)[1]
        return {path for path, _ in self.groups({"prefix": {"keys": start}}, {"field": "keys"}, start)}

    def kinds(self, key: str) -> set[int]:
        counts = self.counts(values.having(key, kind) for kind in KINDS)
        return {kind for kind in KINDS if counts[kind]}

    def _like(self, like: Like) -> Json:
        """The server cannot fold texts as the filter does, so it only finds the likely ones."""
        key, start = like.key, collation(like.text)[: values.LONG_TEXT]
        if like.how == "whole":
            likely = values.starting(key, f"{values.ORDER}{TEXT}{start}\0")
        elif like.how == "start":
            likely = _with_letters(key, start)
        else:
            likely = any_of(
                _with_letters(key, wanted_by(like) if "words" in like.how else start), values.with_long_text(key)
            )
        texts = self._texts(likely, key)
        return values.equal_to(key, compress(texts, passes(like, map(form_for(like), map(str, texts)))))

    def _texts(self, query: Json, key: str) -> list[Any]:
        """A UUID counts as a text, and a text that spells a date does not. Long ones are read from the documents."""
        found = [one for one, _ in self.labels(query, key)]
        if any(map(values.is_cut, found)):
            found = [one for one in found if not values.is_cut(one)]
            for held in self._holdings.scan(query, values.with_long_text(key)):
                found += values_at(decode(held.entry.record).document, key)
        return list(dict.fromkeys(filter(is_text, found)))

    def synonyms(self) -> SynonymTable | None:
        return _synonym_table(self.analyzer, self._resources["synonyms"]) if "synonyms" in self._resources else None

    def rules(self) -> Mapping[str, Mapping[str, list[str]]]:
        return self.resource("rules")

    def ranker_options(self) -> Mapping[str, Any]:
        raise UnsupportedError("a cluster cannot search with the option 'rerank'")

    def has_fit_ranker(self) -> bool:
        return False

    def may_be_field(self, name: str) -> bool:
        blank = all_of(values.query_of(condition(name, ""), None))
        return not self.names_fields and (not self.documents or self.count(blank) > 0)


def _with_letters(key: str, text: str) -> Json:
    """The documents with a text under the key whose start has the first plain letters of this one, in their order."""
    field, start = values.place_of(key)
    letters = [letter for letter in text if "a" <= letter <= "z"][:12]
    return {"regexp": {field: ".*".join([f"{start}{values.ORDER}{TEXT}", *letters, ""])}}


def _sampling(documents: int) -> Json:
    sample = {"range": {"sample": {"lt": SAMPLE_RANGE >> (documents // _SAMPLED).bit_length()}}}
    return {"size": 0, "query": sample, "aggs": {"of": {"scripted_metric": _TOTALS}}}


def counting(query: Json) -> Json:
    return {"size": 0, "query": query, "track_total_hits": True}


def with_field(name: str) -> Json:
    return {"term": {"fields": name}}


@lru_cache(8)
def _synonym_table(analyzer: Analyzer, rules: str) -> SynonymTable:
    return synonym_table(analyzer, msgspec.json.decode(rules))
