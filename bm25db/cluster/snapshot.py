"""What one search learns about the index before it asks for hits. It is also the `Catalog` for planning."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from bm25db.analysis.analyzer import Analyzer
from bm25db.cluster import values
from bm25db.cluster.schema import DOCUMENTS, all_of
from bm25db.cluster.server import Json, Server
from bm25db.cluster.tokens import LENGTH_BITS, field_number
from bm25db.errors import UnsupportedError
from bm25db.query.filters import condition
from bm25db.query.keys import caseless, wording_of
from bm25db.query.text import SynonymTable, synonym_table
from bm25db.store import MAX_FIELDS, Settings
from bm25db.values import KINDS, TEXT, collation

SAMPLE_RANGE = 1 << 48  # Each document has a number below this, made from its id.
_SAMPLED = 1 << 15  # Mean lengths are taken from up to about so many documents.
_GROUPS = 10_000  # In one answer.
_TOTALS = {
    "init_script": "state.totals = [:]",
    "map_script": f"""for (long packed : doc['lengths']) {{
        def total = state.totals.computeIfAbsent(packed >> {LENGTH_BITS}, id -> [id, 0L, 0L]);
        total[1]++; total[2] += packed & {(1 << LENGTH_BITS) - 1};
    }}""",
    "combine_script": "return new ArrayList(state.totals.values())",
    "reduce_script": "return states",
}


class Snapshot:
    """Every figure counts live documents only, so scores depend neither on history nor on which replica answers."""

    def __init__(self, server: Server, settings: Settings, analyzer: Analyzer) -> None:
        self.server, self.settings, self.analyzer = server, settings, analyzer
        self.names_fields = settings.weights is not None
        self._counts: dict[bytes, int] = {}
        # With no hits to go through, this lists the fields in no time, but also those of deleted documents.
        names = {"terms": {"field": "fields", "min_doc_count": 0, "size": 4 * MAX_FIELDS}}
        documents, resources, fields = server.search(
            [
                {"size": 0, "query": DOCUMENTS, "track_total_hits": True},
                {"query": {"term": {"kind": "resource"}}},
                {"size": 0, "query": {"term": {"kind": "resource"}}, "aggs": {"names": names}},
            ]
        )
        self.documents: int = documents["hits"]["total"]["value"]
        self._resources = {hit["_id"]: hit["_source"]["data"] for hit in resources["hits"]["hits"]}
        listed = sorted(one["key"] for one in fields["aggregations"]["names"]["buckets"])
        self.weights = settings.weights or self._live_weights(listed)
        self.defaults: Mapping[str, Any] = self.resource("defaults")

    def resource(self, name: str) -> Json:
        found: Json = msgspec.json.decode(self._resources.get(name, "{}"))
        return found

    def _live_weights(self, names: list[str]) -> dict[str, float]:
        doubted = [name for name in names if field_number(name) not in self._totals]
        counts = dict(zip(doubted, self.counts(map(with_field, doubted)), strict=True))
        return {name: self.settings.weight(name) for name in names if counts.get(name, 1)}

    @cached_property
    def _totals(self) -> dict[int, tuple[int, int]]:
        """The documents and words of each field, in a sample that depends only on the ids."""
        sample = {"range": {"sample": {"lt": SAMPLE_RANGE >> (self.documents // _SAMPLED).bit_length()}}}
        (answer,) = self.server.search([{"size": 0, "query": sample, "aggs": {"of": {"scripted_metric": _TOTALS}}}])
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

    def counts(self, queries: Iterable[Json]) -> list[int]:
        """How many documents match each query. Those that are not known yet take one request together."""
        keyed = [(msgspec.json.encode(query), query) for query in queries]
        new = {key: query for key, query in keyed if key not in self._counts}
        answers = self.server.search([{"size": 0, "query": query, "track_total_hits": True} for query in new.values()])
        self._counts |= {key: answer["hits"]["total"]["value"] for key, answer in zip(new, answers, strict=True)}
        return [self._counts[key] for key, _ in keyed]

    def count(self, query: Json) -> int:
        return self.counts([query])[0]

    def extreme_score(self, query: Json, order: str) -> float:
        (answer,) = self.server.search([{"size": 1, "_source": False, "query": query, "sort": {"_score": order}}])
        return next((float(hit["_score"]) for hit in answer["hits"]["hits"]), 0.0)

    def groups(self, query: Json, source: Json, start: str = "", after: str = "") -> Iterator[tuple[str, int]]:
        """Each of the matches' keywords that follows `start + after`, without that start, and how many have it."""
        composite: Json = {"size": _GROUPS, "sources": [{"by": {"terms": source}}], "after": {"by": start + after}}
        while True:
            (answer,) = self.server.search([{"size": 0, "query": query, "aggs": {"all": {"composite": composite}}}])
            buckets = answer["aggregations"]["all"]["buckets"]
            own = [(one["key"]["by"], one["doc_count"]) for one in buckets if one["key"]["by"].startswith(start)]
            yield from ((keyword.removeprefix(start), count) for keyword, count in own)
            if len(own) < _GROUPS:
                return
            composite["after"] = buckets[-1]["key"]

    def labels(self, query: Json, path: str) -> Iterator[tuple[Any, int]]:
        """Each value that the matches have under a key, and how many of them have it."""
        field, start = values.place_of(path)
        for keyword, count in self.groups(query, {"field": field}, start, values.ORDER + values.END):
            yield values.value_of(keyword), count

    def stored_keys(self) -> set[str]:
        return self._stored_keys

    @cached_property
    def _stored_keys(self) -> set[str]:
        return {key for key, _ in self.groups(DOCUMENTS, {"field": "keys"}, values.TOP_KEY)}

    def paths(self, key: str) -> set[str]:
        start = values.PATH + values.place_of(key)[1]
        return {path for path, _ in self.groups({"prefix": {"keys": start}}, {"field": "keys"}, start)}

    def kinds(self, key: str) -> set[int]:
        counts = self.counts(values.having(key, kind) for kind in KINDS)
        return {kind for kind in KINDS if counts[kind]}

    def texts_equal(self, key: str, text: str) -> list[str]:
        alike = values.starting(key, f"{values.ORDER}{TEXT}{collation(text)[: values.LONG_TEXT]}\0")
        return [one for one in self._texts(alike, key) if caseless(one) == caseless(text)]

    def texts_with(self, key: str, wording: str) -> list[str]:
        """The server narrows them down to those that have the wording's first plain letters in that order."""
        field, start = values.place_of(key)
        letters = [letter for letter in wording if "a" <= letter <= "z"][:12]
        likely = {"regexp": {field: ".*".join([f"{start}{values.ORDER}{TEXT}", *letters, ""])}}
        return [one for one in self._texts(likely, key) if wording in wording_of(one)]

    def _texts(self, query: Json, key: str) -> list[str]:
        return [one for one, _ in self.labels(query, key) if type(one) is str and not one.endswith(values.CUT)]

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


def with_field(name: str) -> Json:
    return {"term": {"fields": name}}


@lru_cache(8)
def _synonym_table(analyzer: Analyzer, rules: str) -> SynonymTable:
    return synonym_table(analyzer, msgspec.json.decode(rules))
