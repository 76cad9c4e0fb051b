"""`Index.request` against a real server: a body gets the server's hits and scores, or is listed as refused."""

from itertools import product

import pytest

from bm25db import Index, QueryError
from tests.helpers import scores

# Words that neither side stems, splits or takes for a stop word.
COLUMNS = {
    "id": ["a", "b", "c", "d", "e", "f", "7", "h"],
    "title": ["cat", "dog cat", "Cat", "elk", None, "bat ant elk", "dog", None],
    "text": ["dog dog elk", "cat", "elk ant bat dog", "cat cat cat dog", "ant 42", ["cat", "true bat"], None, None],
    "tag": ["red", "Red", ["blue", "Zinc"], "dark red", "\u00e9cru", "e\u0301cru", "", None],
    "code": ["9", "10", "100", "v2", "v10", "true", "9.0", None],
    "mixed": ["x", 7, "7", True, "2024-03-01", "2024-03-01T10:00:00Z", 1.5, None],
    "votes": [99, 9, 0, [30, 2], None, -5, 2**53 + 1, None],
    "rank": [1, 2, 3, 4, 5, 6, 7, 8],
    "price": [0.1, 9.0, 9.5, 100, None, -0.5, 1e-3, None],
    "open": [True, False, True, [True, False], None, False, None, None],
    "day": ["2024-03-01", "2024-03-15", "2024-01-01", "2024-12-31", "2023-12-31", "1970-01-01", "1969-12-31", None],
    "at": [
        "2024-03-01T10:30:00Z",
        "2024-03-01T10:30:00.500Z",
        "2024-03-01T10:30:45.123456",
        "2024-03-01T10:59:00+02:00",
        "2024-03-01T23:30:00-05:00",
        ["2024-03-01T00:30:00+01:00", "2024-03-02T00:00:00"],
        "2024-03-01T23:59:59.9999Z",
        None,
    ],
    "owner": [{"name": "Ann", "age": 30}, [{"name": "ann"}, {"age": 5}], None, None, None, None, None, None],
}
DOCUMENTS = [
    {key: value for key, value in zip(COLUMNS, row, strict=True) if value is not None}
    for row in zip(*COLUMNS.values(), strict=True)
]
FIELDS = ["title", "text"]
WHOLE = {"fields": {"keyword": {"type": "keyword"}}}
MAPPING = {
    **{key: {"type": "text", **WHOLE} for key in FIELDS},
    **{key: {"type": "keyword", **WHOLE} for key in ("id", "tag", "code", "mixed")},
    **{key: {"type": "long"} for key in ("votes", "rank")},
    **{key: {"type": "date"} for key in ("day", "at")},
    "price": {"type": "double"},
    "open": {"type": "boolean"},
    "owner": {"properties": {"name": {"type": "keyword"}, "age": {"type": "long"}}},
}
# LegacyBM25 has the factor k1 + 1, as Elasticsearch's BM25 does.
SETTINGS = {"number_of_replicas": 0, "similarity": {"default": {"type": "LegacyBM25"}}, "query.default_field": FIELDS}

MATCH = {"match": {"text": "cat dog"}}
POPULAR = {"range": {"votes": {"gt": 0}}}
RED = {"terms": {"tag": ["red", "Red", "dark red"]}}
MODES = "multiply", "sum", "replace", "avg", "max", "min"
MODIFIERS = "none", "log", "log1p", "log2p", "ln", "ln1p", "ln2p", "square", "sqrt", "reciprocal"


def scored(field="rank", factor=None, **settings):
    return {"function_score": {"field_value_factor": {"field": field, **(factor or {})}, **settings}}


def both(**clauses):
    return {"bool": clauses}


def comparisons(key, values):
    for value in values:
        yield {"term": {key: value}}
        yield {"terms": {key: [value]}}
        yield from ({"range": {key: {relation: value}}} for relation in ("gt", "gte", "lt", "lte"))


OPERANDS = {
    "tag": ["red", "Red", "RED", "a", "Z", "\u00e9cru", "e\u0301cru", "", 5, "now", "a||b"],
    "tag.keyword": ["red"],
    "title.keyword": ["cat", "dog cat"],
    "code": ["9", 9, 9.0, "10", "v2", True, "2024"],
    "id": ["b", 7],
    "votes": [9, "9", 9.0, "9.0", 9.5, -5.5, "+9", "09", "9e0", 2**53, 2**53 + 1],
    "price": [9, "9.5", 0.1, ".1", "1e-3", -0.5],
    "open": [True, False, "true", "false"],
    "day": [
        "2024",
        2024,
        "2024-03",
        "2024-03-01",
        "2024-03-01T00:00:00+01:00",
        1709251200000,
        "1709251200000",
        0,
        999,
        20240301,
    ],
    "at": [
        *("2024-03", "2024-03-01", "2024-03-02", 1709289000000, 1709289000500, 1709289045123),
        *(f"2024-03-01T{clock}" for clock in ("10", "10:30", "10:30:00", "10:30:00.5", "10:30:00,5", "10:30:00.0")),
        *(f"2024-03-01T{clock}" for clock in ("10:30:45.123", "10:30:45.123999999", "23:59:59.999")),
        *(f"2024-03-01T{clock}" for clock in ("10:30Z", "12:30:00+02:00", "12:30+0200", "12:30+02", "10Z", "23-05:00")),
    ],
    "owner.name": ["Ann"],
    "owner.age": [5],
    "owner": ["Ann"],
    "absent": ["x", 1],
}
QUERIES = {
    **{key: list(comparisons(key, values)) for key, values in OPERANDS.items()},
    "values": [
        *({"term": {"mixed": value}} for value in ("x", 7, "7", True, "2024-03-01", "2024", 1.5)),
        *({"term": {"_id": value}} for value in ("a", "A", 7, "7")),
        *({"terms": {key: values[:4], "boost": 2}} for key, values in OPERANDS.items()),
        *({"terms": {key: []}} for key in ("tag", "votes", "day", "_id")),
        {"terms": {"_id": ["a", 7, "z"]}},
        *({"range": {"day": {relation: -86400000}}} for relation in ("gte", "lt")),
        *({"range": {"open": {"gte": low, "lte": high}}} for low, high in product((False, True), repeat=2)),
        {"terms": {"open": [True, "true"], "boost": 2}},
        {"term": {"tag": {"value": "red", "boost": 3}}},
        *({"range": {key: bounds}} for key, bounds in product(OPERANDS, [{}, {"gte": None, "boost": 2}])),
        *(
            {"range": {key: {low: values[0], high: values[1]}}}
            for (key, values), low, high in product(
                {"votes": (3, 29), "rank": (5, 2), "tag": ("Red", "red"), "at": ("2024-03", "2024-03-01T10")}.items(),
                ("gt", "gte"),
                ("lt", "lte"),
            )
        ),
        *(
            {"range": {"rank": {first: 5, second: value}}}
            for (first, second), value in product([("gt", "gte"), ("gte", "gt"), ("lt", "lte")], (3, None))
        ),
    ],
    "text": [
        *({"multi_match": {"query": "cat dog", **fields}} for fields in ({}, {"fields": []}, {"fields": "*"})),
        *(
            {"match": {field: {"query": text, "operator": operator, "boost": boost}}}
            for field, text, (operator, boost) in product(
                ("title", "text"),
                ("cat", "CAT Dog", "cat cat dog", "cat yak", "", "?!", "+cat -dog", '"dog cat"', 42, True),
                [("or", 1), ("AND", 2.5), ("or", 0)],
            )
        ),
        *(
            {"multi_match": {"query": "cat dog", "fields": fields, **settings}}
            for fields, settings in product(
                (
                    "title",
                    ["title^3", "text"],
                    ["title^0", "text"],
                    ["ti*e^2", "te*t"],
                    ["title^2", "ti*e^3"],
                    ["title^2", "title^3"],
                    ["t?tle*"],
                    ["[t]itl*"],
                    ["zz*"],
                ),
                [
                    {},
                    {"type": "most_fields"},
                    {"tie_breaker": 0.3, "boost": 2},
                    {"type": "most_fields", "tie_breaker": 0.3},
                    {"operator": "and"},
                ],
            )
        ),
    ],
    "bool": [
        *({"match_all": settings} for settings in ({}, {"boost": 2}, {"boost": 0})),
        *(
            both(**must, **should, **filter, **must_not, **settings)
            for must, should, filter, must_not, settings in product(
                [{}, {"must": MATCH}],
                [{}, {"should": []}, {"should": [RED, {"match": {"title": "elk"}}]}],
                [{}, {"filter": [POPULAR]}],
                [{}, {"must_not": {"term": {"_id": "a"}}}],
                [{}, {"boost": 2}, {"minimum_should_match": 0}, {"minimum_should_match": "1"}],
            )
        ),
        *(
            both(**{clause: [inner, RED]})
            for clause, inner in product(
                ("must", "should", "filter", "must_not"),
                (both(), RED, both(must_not=POPULAR), both(should=[MATCH, POPULAR], boost=3), {"match": {"text": ""}}),
            )
        ),
    ],
    "function_score": [
        *(
            scored(boost_mode=mode, boost=boost, **query)
            for mode, boost, query in product(
                MODES, (1, 3, 0.5, 0), [{}, {"query": MATCH}, {"query": both(filter=RED)}]
            )
        ),
        *(both(should=[scored(boost_mode=mode, query=MATCH, boost=2), RED], boost=3) for mode in MODES),
        *(scored(query=scored(boost_mode=inner), boost_mode=outer, boost=3) for inner, outer in product(MODES, MODES)),
        *(both(must=scored(boost_mode=mode), should=scored(boost_mode=mode), boost=2) for mode in MODES),
        both(should=[both(must=scored(boost_mode="sum"), filter=one) for one in (RED, POPULAR)]),
        *(scored(factor={"modifier": modifier, "factor": 1.5}) for modifier in MODIFIERS),
        *(scored(key, {"missing": 4, "modifier": "square"}) for key in ("votes", "price", "owner.age", "absent")),
        # Some documents have no votes, or fewer than none. None of those is scored here.
        *(
            query
            for failing in (scored("votes"), scored("votes", {"modifier": "log", "missing": 0}, query=MATCH, boost=2))
            for query in (
                both(must=failing, filter=POPULAR),
                both(must=[failing, POPULAR]),
                both(should=failing, filter=POPULAR),
                both(should=[failing, RED], minimum_should_match=1, filter=POPULAR),
                both(must=failing, must_not=both(must_not=POPULAR)),
                both(must=both(should=[failing, RED]), filter=POPULAR),
                both(should=[both(must=failing, filter=POPULAR), {"match_all": {}}]),
                both(must=scored(query=failing), filter=POPULAR),
                both(filter=failing),
                both(must_not=failing),
                both(must=failing, boost=0),
                scored(query=failing, boost_mode="replace"),
            )
        ),
    ],
}
AGREED = [
    *({"query": query} for queries in QUERIES.values() for query in queries),
    *({"query": scored(), "size": size, "from": start} for size, start in product((0, 1, 3, 100), (0, 2, 50))),
    {"query": scored("votes"), "size": 0},
    {},
]

# By what the error names.
REFUSED = {
    "text field 'title'": [*comparisons("title", ["cat", "dog cat"]), {"range": {"title": {}}}],
    "mixed types": [{"range": {key: {"gte": 7}}} for key in ("mixed", "mixed.keyword")],
    "holds no text": [*comparisons("votes.keyword", [9]), *comparisons("day.keyword", ["2024-03-01"])],
    "holds numbers": list(comparisons("votes", ["many", "", True, "2024-03-01", " 9", "NaN"])),
    "holds booleans": list(comparisons("open", [1, "True", "yes", ""])),
    "holds dates": list(
        comparisons("at", ["soon", "", True, "2024-3-1", "2024-02-30", "2024-03-01 10:30", "2024-03-01T24:00", 1.5e12])
    ),
    "date math": list(comparisons("day", ["now", "now-1d/d", "2024-03-01||+1M"])),
    "whose words": [{"match": {"day": "2024-03-01"}}, {"multi_match": {"query": "2024", "fields": ["title", "at"]}}],
    "before 1970": [{"term": {"day": -1}}, *({"range": {"day": {relation: -1}}} for relation in ("gt", "lte"))],
    "function_score twice": [
        both(**{clause: [scored(boost_mode="sum"), other]})
        for clause, other in product(
            ("must", "should"), (scored(boost_mode="sum", boost=2), both(should=scored(boost_mode="sum")))
        )
    ],
    "'_id'": [{"range": {"_id": {"gte": "a"}}}],
    "'_index'": [{"term": {"_index": "x"}}],
    "not None": [{"term": {"tag": None}}, {"terms": {"tag": [None]}}, {"match": {"text": None}}],
    "only on numbers": [scored(key, {"missing": 1}) for key in ("day", "open", "tag", "mixed", "_id")],
    "give `missing`": [scored("votes"), scored("absent"), both(should=[scored("price"), RED])],
    "negative, undefined or too large": [
        scored("votes", {"missing": 1}),
        *(scored(factor={"factor": 0, "modifier": modifier}) for modifier in ("log", "ln", "reciprocal")),
        scored(factor={"factor": 1e30, "modifier": "square"}),
    ],
    "'saturation'": [scored(factor={"modifier": "saturation"})],
    "boost is": [{"match_all": {"boost": boost}} for boost in (-1, "2", None)],
    "minimum_should_match": [both(should=[RED, MATCH], minimum_should_match=needed) for needed in (2, -1, "50%")],
    "not a searched field": [{"match": {key: "9"}} for key in ("votes", "open", "title.keyword", "absent", "_id")],
    "'time_zone'": [{"range": {"at": {"gte": "2024-03-01", "time_zone": "+01:00"}}}],
    "'format'": [{"range": {"at": {"gte": 1, "format": "epoch_second"}}}],
    "'case_insensitive'": [{"term": {"tag": {"value": "RED", "case_insensitive": True}}}],
    "'phrase'": [{"multi_match": {"query": "dog cat", "type": "phrase"}}],
    "'max_boost'": [scored(max_boost=2)],
}


@pytest.fixture(params=[None, FIELDS], ids=["every text", "named fields"])
def ours(request, path):
    """In several segments, with a deleted document whose values are of other types."""
    with Index(path, fields=request.param) as index:
        index.add_many([*DOCUMENTS[:5], {"id": "gone", "text": "cat", "votes": "many", "day": 5, "open": True}])
        index.add_many(DOCUMENTS[5:])
        index.delete("gone")
        yield index


@pytest.fixture
def theirs(client, new_url):
    """For each body in AGREED, the server's scores or its error."""
    name = new_url().rpartition("/")[2]
    client.indices.create(index=name, body={"settings": SETTINGS, "mappings": {"properties": MAPPING}})
    lines = [line for document in DOCUMENTS for line in ({"index": {"_id": document["id"]}}, document)]
    assert not client.bulk(index=name, body=lines, refresh=True)["errors"]
    answers = client.msearch(index=name, body=[line for body in AGREED for line in ({}, body)])["responses"]
    return [
        str(one["error"]) if "error" in one else {hit["_id"]: hit["_score"] for hit in one["hits"]["hits"]}
        for one in answers
    ]


def outcome(index, body):
    try:
        return scores(index.request(body))
    except QueryError as error:
        return str(error)


def test_hits_and_scores_are_the_servers(ours, theirs):
    answers = [(body, outcome(ours, body), expected) for body, expected in zip(AGREED, theirs, strict=True)]
    differing = [
        f"{body}\n  ours   {found}\n  theirs {expected}"
        for body, found, expected in answers
        if isinstance(expected, str) or found != pytest.approx(expected, rel=1e-5)
    ]
    assert not differing, "\n".join(differing)


def test_the_rest_is_refused_by_name(ours):
    outcomes = [(named, query, outcome(ours, {"query": query})) for named in REFUSED for query in REFUSED[named]]
    assert [(query, found) for named, query, found in outcomes if named not in found] == []
