"""Running a plan on the server: its hits in order, their number, and facets."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypeVar

from bm25db.cluster import values
from bm25db.cluster.holdings import record_in, with_ids
from bm25db.cluster.lexicon import ClusterLexicon
from bm25db.cluster.queries import Translator
from bm25db.cluster.schema import DOCUMENTS, all_of, any_of
from bm25db.cluster.server import UNREAD, Json, TooManyClausesError
from bm25db.cluster.snapshot import Statistics
from bm25db.document.documents import values_at
from bm25db.document.values import DATE, DAY, MAPPING, order_key
from bm25db.document.zones import changes
from bm25db.errors import UnsupportedError
from bm25db.query.facets import Facet
from bm25db.query.filters import Between
from bm25db.query.options import Options
from bm25db.query.plan import Plan
from bm25db.search.primitives import Node, Tiers
from bm25db.search.scoring import scorer_of
from bm25db.search.values.counts import commonest, typed
from bm25db.search.words.rewriting import Rewriter, scope_of

T = TypeVar("T")

_SCORED_WORDS = 512, 256, 128, 64, 32, 16
_PERIOD_LENGTHS = {"year": 4, "month": 7, "day": 10}
# Leaves in `found` the keywords of a key's values in `doc`, with each date as the user's clock showed it.
_KEYWORDS = f"""
List found = [];
for (String keyword : doc[params.field]) {{
    if (!keyword.startsWith(params.start)) continue;
    String own = keyword.substring(params.start.length());
    if (params.by_clock && own.startsWith('{DATE}z')) {{
        long moment = Long.parseLong(own.substring(2));
        int at = Collections.binarySearch(params.changes, moment);
        own = '{DATE}c' + (moment + (long) params.offsets[at < 0 ? -at - 1 : at + 1]);
    }}
    found.add(own);
}}
"""
_SORT_KEY = (
    _KEYWORDS
    + """if (found.isEmpty()) return params.descends ? '' : '9';
return params.descends ? Collections.max(found) : Collections.min(found);"""
)
_NO_GROUP = "9"  # After every kind of value. Mappings, the last kind, form no group either.
_GROUP = (  # As in `_diversified`, where a date's zone does not set it apart.
    _KEYWORDS
    + f"""found.replaceAll(own -> own.startsWith('{DATE}z') ? '{DATE}c' + own.substring(2) : own);
return found.isEmpty() ? '{_NO_GROUP}' : Collections.min(found);"""
)
_PERIODS = (
    _KEYWORDS
    + f"""Set periods = new HashSet();
for (String own : found) if (own.startsWith('{DATE}')) {{
    long day = Long.parseLong(own.substring(2)) / {DAY}L - {values.EPOCH // DAY};
    periods.add(LocalDate.ofEpochDay(day).toString().substring(0, params.length));
}}
return periods;"""
)


def collect(plan: Plan, snapshot: Statistics, collector: Callable[["Search"], T], scored: bool = True) -> T:
    """The server limits a query's clauses. So in a long text the commonest words only match, as many as that takes."""
    lexicon = ClusterLexicon(snapshot)
    for most in _SCORED_WORDS:
        if most == _SCORED_WORDS[0] or most < sum(map(bool, lexicon.counted.values())):
            with suppress(TooManyClausesError):
                return collector(Search(plan, lexicon, scored, most))
    lexicon.lists_ids = True
    return collector(Search(plan, lexicon, scored, min(_SCORED_WORDS)))


def visible(snapshot: Statistics, options: Options) -> Json:
    """The documents that `where` and `within` let a caller see."""
    allowed = [DOCUMENTS]
    if options.where is not None:
        allowed.append(snapshot.passing(options.where, options.timezone))
    if options.within is not None:
        if not all(isinstance(id, str) for id in options.within):
            raise UnsupportedError("a cluster cannot search `within` a select; give the ids")
        allowed.append(with_ids(options.within))
    return all_of(*allowed)


class Search:
    """A plan bound to a snapshot. Only the `most` rarest words add to a score."""

    def __init__(self, plan: Plan, lexicon: ClusterLexicon, scored: bool, most: int) -> None:
        self.plan, self.snapshot, self._options, self._lexicon = plan, lexicon.snapshot, plan.options, lexicon
        self._allowed = all_of(visible(self.snapshot, plan.options), but=[with_ids(plan.hide)] if plan.hide else [])
        self._tree = plan.scored if scored else plan.asked
        self._scope = scope_of(lexicon, scorer_of(plan.options), plan.weights)
        _, self._first = self.snapshot.settled(self._rewritten)
        self.shown = self._first  # The node that the page's hits match.
        by_rarity = sorted(filter(lexicon.counted.get, lexicon.counted), key=lexicon.counted.__getitem__)
        self._unscored = set(by_rarity[most:]) if scored else None
        self.pinned = self._pinned() if plan.pin else []
        self._pins = {"terms": {"_id": [hit["_id"] for hit in self.pinned]}}

    def _rewritten(self) -> tuple[Rewriter, Node]:
        """A rewriter remembers its answers, guesses too, so each round needs a new one."""
        self._lexicon.counted.clear()
        rewriter = Rewriter(self._lexicon, self._options.timezone, self._scope if self.plan.finds_numbers else None)
        return rewriter, rewriter.rewrite(self._tree, self._scope)

    @cached_property
    def _thorough(self) -> Node | None:
        return self.snapshot.settled(lambda: self._rewritten()[0].thorough(self._tree, self._scope))

    @property
    def _whole(self) -> Node:
        return Tiers((self._first, self._thorough)) if self._thorough else self._first

    def _query(self, node: Node, scored: bool = True) -> Json:
        return self.snapshot.settled(lambda: Translator(self._lexicon, self._unscored if scored else None).query(node))

    @cached_property
    def _matching(self) -> Json:
        query = self._query(self._thorough or self._first, scored=False)
        return all_of(self._allowed, any_of(query, self._pins) if self.pinned else query)

    def _pinned(self) -> list[Json]:
        """A parent's id stands for its first passage."""
        query = {"bool": {"filter": [self._allowed, with_ids(self.plan.pin)], "should": self._query(self._whole)}}
        hits = self.snapshot.server.hits({"query": query, "sort": "id", "track_scores": True})
        first: dict[str, Json] = {}
        for hit in sorted(hits, key=lambda hit: len(hit["sort"][0])):  # So "a#2" comes before "a#10".
            first.setdefault((record := record_in(hit)).whole_id, hit)
            first[record.id] = hit
        return list({first[id]["_id"]: first[id] for id in self.plan.pin if id in first}.values())

    def page(self, with_records: bool = True) -> list[Json]:
        """The last item of each hit's `sort` is its id. Equal hits come in the order in which they were added."""
        options = self._options
        if not options.limit:
            return []
        if not (options.sort or self.pinned):  # What was put off ranks last, so a full page can do without it.
            hits = self._page(self._first, with_records)
            if (len(hits) == options.limit and hits[-1]["sort"][0] > 0) or not self._thorough:
                return hits
        self.shown = self._whole
        return self._page(self.shown, with_records)

    def _page(self, node: Node, with_records: bool) -> list[Json]:
        options = self._options
        skipped = 0 if options.diversify else max(0, options.offset - len(self.pinned))
        start, end = options.offset - skipped, options.offset - skipped + options.limit
        hits = self._unpinned(node, with_records, end, skipped)
        return list(islice(chain(self.pinned, hits), start, min(end, 1 << 62)))

    def _unpinned(self, node: Node, with_records: bool, wanted: int, skipped: int = 0) -> Iterator[Json]:
        options = self._options
        body = {
            "query": {"bool": {"must": self._query(node), "filter": self._allowed, "must_not": [self._pins]}},
            "sort": [*(self._sort(*key) for key in options.sort), "_score", "added", "id"],
            **({} if with_records or options.diversify else UNREAD),
        }
        hits = self.snapshot.server.hits(body, wanted, skipped)
        for key, most in options.diversify.items():
            hits = _diversified(hits, key, most)
        return hits

    def ids(self) -> list[str]:
        return [hit["sort"][-1] for hit in self.page(with_records=False)]

    def _sort(self, path: str, descends: bool) -> Json:
        """Dates compare by the user's clock only if some have a zone and others none."""
        forms = (values.starting(path, f"{values.ORDER}{DATE}{form}") for form in "cz")
        by_clock = DATE in self.snapshot.kinds(path) and all(self.snapshot.counts(forms))
        script = self._script(_SORT_KEY, path, by_clock, descends=descends)
        return {"_script": {"type": "string", "order": "desc" if descends else "asc", "script": script}}

    def _script(self, source: str, path: str, by_clock: bool, **params: Any) -> Json:
        field, start = values.place_of(path)
        moments, offsets = changes(self._options.timezone) if by_clock else ((), ())
        clock = {"by_clock": by_clock, "changes": [values.EPOCH + one for one in moments], "offsets": offsets}
        return {"source": source, "params": {"field": field, "start": start + values.ORDER, **clock, **params}}

    def count(self) -> int:
        return self.snapshot.count(self._matching)

    def total(self) -> int:
        """How many hits all pages have together. Under one quota, their order does not change how many stay."""
        if not (quotas := self._options.diversify):
            return self.count()
        if len(quotas) > 1:
            return len(self.pinned) + sum(1 for _ in self._unpinned(self._whole, True, wanted=100))
        ((key, most),) = quotas.items()
        script = self._script(_GROUP, key, by_clock=False)
        groups = self.snapshot.groups(all_of(self._matching, but=[self._pins]), {"script": script})
        return len(self.pinned) + sum(count if group >= str(MAPPING) else min(count, most) for group, count in groups)

    def facet(self, facet: Facet) -> Mapping[Any, int]:
        if facet.period:
            script = self._script(_PERIODS, facet.key, True, length=_PERIOD_LENGTHS[facet.period])
            return dict(self.snapshot.groups(self._matching, {"script": script}))
        if facet.edges:
            return dict(zip(facet.edges, self.snapshot.counts(self._ranges(facet.key, facet.edges)), strict=True))
        counts: Counter[Any] = Counter()
        for value, count in self.snapshot.labels(self._matching, facet.key):
            if values.is_cut(value):
                limit = f"texts of more than {values.LONG_TEXT} characters"
                raise UnsupportedError(f"a cluster cannot count the facet {facet.key!r}, which has {limit}")
            counts[typed(value)] += count
        return commonest(counts, facet.most)

    def _ranges(self, path: str, edges: Sequence[Any]) -> Iterator[Json]:
        for at, edge in enumerate(edges):
            bounds = ("gte", edge), *(("lt", following) for following in edges[at + 1 : at + 2])
            yield all_of(self._matching, values.query_of(Between(path, bounds), self._options.timezone))


def _diversified(hits: Iterator[Json], key: str, most: int) -> Iterator[Json]:
    """A document without the key is always kept, and one with a list counts under its lowest value."""
    seen: Counter[Any] = Counter()
    for hit in hits:
        group = min(map(order_key, values_at(record_in(hit).document, key)), default=(MAPPING,))
        seen[group] += 1
        if group == (MAPPING,) or seen[group] <= most:
            yield hit
