from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest

from bm25db import Index, OptionError
from tests.helpers import found, ids, scores

MAILS = [
    {
        "id": "a",
        "title": "Roof leak",
        "text": "The report is unread since year 2024",
        "sender": {"name": "Ann Lee"},
        "tags": ["Work", "two words"],
        "size": 50,
        "year": 2024,
        "read": False,
        "sent": datetime(2024, 6, 30, 23, 30, tzinfo=UTC),
        "folder": "in/home",
    },
    {
        "id": "b",
        "title": "Lunch 1984",
        "text": "a leak in the kettle",
        "sender": {"name": "Bob Annex"},
        "tags": ["work trip"],
        "size": 7.5,
        "year": 2023,
        "read": True,
        "sent": "2024-01-05",
        "folder": "inbox",
        "at": time(10, 30),
    },
    {
        "id": "c",
        "title": 1984,
        "text": "dentist",
        "sender": {"name": "Ann Poe"},
        "size": -3,
        "sent": date(2023, 12, 31),
    },
]
OPERATORS = {
    "is:unread": {"read": False},
    "is:huge": {"size": {"gt": 1000}},
    "After": {"sent": {"gt": "$"}},
    "in": {"folder": {"under": "$"}},
    "tag": {"tags": "$"},
    "bytes": {"size": "$"},
    "from": "sender.name",
    "subject": "title",
}


@pytest.fixture(scope="module")
def mail():
    with Index(":memory:") as index:
        index.add_many(MAILS[:2])
        index.add_many([MAILS[2], {"id": "gone", "tags": ["worn"], "colour": 1}])
        index.delete("gone")
        index.configure(operators=OPERATORS)
        yield index


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("from:ann leak", "a"),
        ("from:ann zebra", ""),
        ("from:ann kettle dentist", "c"),
        ("title:roof kettle", ""),
        ("subject:roofs leak", "a"),
        ("title:roof OR kettle", "ab"),
        ("title:1984", "bc"),
        ("SENDER.Name:ann", "ac"),
        ('sender.name:"ann lee"', "a"),
        ("sender.name:ann*", "abc"),
        ("tags:work", "ab"),
        ("tags:=work", "a"),
        ('tags:="Two words"', "a"),
        ("tags:=two", ""),
        ("tags:=wor*", "ab"),
        ("tags:*", "ab"),
        ("-tags:*", "c"),
        ("tags:(trip OR two)", "ab"),
        ("tags:=(work OR trip)", "a"),
        ("size:>=50", "a"),
        ("size:>50", ""),
        ("size:7.5", "b"),
        ("size:<-1", "c"),
        ("size:-3..8", "bc"),
        ("size:(>0 AND <9)", "b"),
        ("year:2024", "a"),
        ("year:(2023 2024) kettle", "b"),
        ("year:(NOT 2023)", "ac"),
        ("-year:(2023 OR 2024)", "c"),
        ("read:false", "a"),
        ("at:>10:00", "b"),
        ("id:b", "b"),
        ("sent:2024", "ab"),
        ("sent:2024-01..2024-06", "ab"),
        ("sent:2024-02..", "a"),
        ("sent:..2024-01", "bc"),
        ("sent:>2023", "ab"),
        ("sent:today", "a"),
        ("sent:<yesterday", "bc"),
        ("leak -read:true", "a"),
        ("leak NOT read:true", "a"),
        ("NOT year:2024", "bc"),
        ("leak year:2023 OR size:<0", "b"),
        ("(year:2023 OR size:<0) dentist", "c"),
        ("(year:2023 leak) OR dentist", "bc"),
        ("year:2023 OR dentist", "bc"),
        ("size:>0 -kettle", "a"),
        ("year:2023 year:2024", ""),
        ("IS:Unread", "a"),
        ("is:(unread OR huge) leak", "a"),
        ("-is:unread", "bc"),
        ("after:2024-01", "a"),
        ("after:2024-01-04 kettle", "b"),
        ("in:in", "a"),
        ("tag:work", "a"),
        ("bytes:>10", "a"),
        # These are words.
        ("colour:kettle", "b"),
        ("size:kettle", "b"),
        ("size:(kettle)", "b"),
        ("sent:kettle", "b"),
        ("after:kettle", "b"),
        ("is:kettle", "b"),
        ("sent:2024-13", "ab"),
        ("read: dentist", "c"),
        ("folder://kettle", "b"),
    ],
)
def test_matching(mail, query, expected):
    assert found(mail, query, timezone="UTC", now="2024-06-30T12:00Z") == set(expected)


def test_today_is_the_users(mail):
    assert found(mail, "sent:today", timezone="+02:00", now="2024-06-30T22:10Z") == {"a"}
    assert found(mail, "sent:today", timezone="+02:00", now="2024-06-30T23:10") == set()
    assert found(mail, "sent:yesterday", timezone="+02:00", now=date(2024, 7, 2)) == {"a"}


@pytest.mark.parametrize(
    "query",
    [
        *['tags:="two words"', 'from:"ann lee"', "tags:(=work)", "tags:(work)", "size:>=50", "read:false"],
        *["sent:2024-06..2024-12", "is:unread", "-read:true", "after:2023-12-31", "title:roof", "sent:<today"],
    ],
)
def test_the_hit_stays_while_a_filter_is_typed(mail, query):
    start = query.index(":") + 1
    for end in range(start, len(query) + 1):
        typed = "leak " + query[:end]
        assert "a" in found(mail, typed, prefix=True, match="all"), typed
    assert found(mail, "leak " + query, prefix=True) == found(mail, "leak " + query)


@pytest.mark.parametrize("options", [{}, {"proximity": 1}, {"combine": "best_fields"}, {"match": "all"}])
def test_filters_neither_score_nor_mark(mail, options):
    query = "roof year:2024 leak is:unread"
    assert scores(mail.search(query, **options)) == scores(mail.search("roof leak", where={"id": "a"}, **options))
    assert scores(mail.search("is:unread", **options)) == {"a": 0}
    assert mail.search(query, snippets={"text": None}, **options)[0].snippets["text"].spans == []
    assert mail.highlight(query, "leak is unread in year 2024", **options).spans == [(0, 4)]


@pytest.mark.parametrize(
    "line", ["year:1999", "saw size:>=900 here", "-read:true", "is:unread x", "at 10:30", "tags:*"]
)
def test_a_filter_never_hides_what_is_quoted(index, line):
    index.add_many([*MAILS, {"id": "log", "text": f"Seen: {line} again", "read": True, "10": 5}])
    index.configure(operators=OPERATORS)
    assert ids(index.search(line))[0] == "log"


@pytest.mark.parametrize("where", ["index", "search"])
def test_named_fields_keep_other_keys_out_of_reach(where):
    named = {"fields": ["title", "year"]} if where == "index" else {"fields": ["title"]}
    answers = []
    for secrets in {}, {"salary": 200_000, "boss": {"name": "Zelda"}, "note": "zebra"}:
        with Index(":memory:", **(named if where == "index" else {})) as index:
            index.add_many(
                [{"id": "a", "title": "Zed salary", "year": 1, "age": 9} | secrets, {"id": "b", "title": "x"}]
            )
            index.configure(operators={"older": {"age": {"gt": "$"}}})
            given = named if where == "search" else {}
            assert found(index, "older:5", **given) == {"a"}
            probes = [
                "salary:>1",
                "-salary:*",
                "x salary:",
                "boss.name:z",
                "note:=zebra",
                "note:",
                "ze",
                "zebr",
                "200000",
            ]
            answers.append(
                [
                    (
                        ids(index.search(text, prefix=True, **given)),
                        index.suggest(text, **given),
                        index.correct(text, **given),
                    )
                    for text in probes
                ]
            )
    assert answers[0] == answers[1]


def test_stored_weights_hide_only_what_weighs_nothing(index):
    index.add_many(MAILS)
    index.configure(fields={"title": 3, "folder": 0})
    assert (found(index, "size:>9"), found(index, "folder:=inbox")) == ({"a"}, set())


@pytest.mark.parametrize("mode", ["semantic", "hybrid"])
def test_filters_hold_by_meaning_and_are_not_embedded(index, mode):
    seen = []
    index.add_many(MAILS)
    index.embed(lambda texts: seen.extend(texts) or [[1, len(text)] for text in texts])
    seen.clear()
    assert found(index, "(year:2023 OR size:<0) drip -read:true", mode=mode, min_similarity=-1) == {"c"}
    assert found(index, "title:roof wet", mode=mode, min_similarity=-1) == found(index, "year:2024", mode=mode) == {"a"}
    assert seen == ["drip", "wet"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("leak Tags:wo", ["leak Tags:Work", 'leak Tags:"work trip"', 'leak Tags:"two words"']),
        ('-tags:="two w', ['-tags:="two words"']),
        ("tag:(work OR tr", ['tag:(work OR "work trip"']),
        ("from:po", ['from:"Ann Poe"']),
        ("read:", ["read:false", "read:true"]),
        ("year:>20", ["year:>2023", "year:>2024"]),
        ("after:2024-01", ["after:2024-01-05"]),
        ("is:", ["is:unread"]),
        ("leak aft", ["leak after:"]),
        ("year:2023 l", ["year:2023 leak", "year:2023 lunch", "year:2023 lee"]),
        ("size:x", []),
    ],
)
def test_suggestions(mail, text, expected):
    assert mail.suggest(text) == expected


def test_suggestions_come_from_documents_that_pass(mail):
    assert mail.suggest("tags:", where={"year": 2023}) == ['tags:"work trip"']
    assert mail.suggest("is:", where={"year": 2023}) == []


def test_corrections_leave_filters_alone(mail):
    assert mail.correct("tags:=kettel from:(lunsh OR anm) kettel") == "tags:=kettel from:(lunsh OR anm) kettle"
    assert mail.correct("subject:lunsh read:false") == "subject:lunch read:false"


def test_operators_are_stored_replaced_and_removed(index, path):
    index.add_many(MAILS)
    index.configure(operators={"is:old": {"sent": {"lt": date(2024, 1, 1)}}})
    with Index(path) as other:
        assert other.stats()["defaults"] == {"operators": {"is:old": {"sent": {"lt": "2024-01-01"}}}}
        assert found(other, "is:old") == {"c"}
    assert found(index, "is:old", operators={"is:old": {"year": 2023}}) == {"b"}
    index.configure(operators=None)
    assert (index.stats()["defaults"], found(index, "is:old")) == ({}, set())


@pytest.mark.parametrize(
    ("operators", "message"),
    [
        (["is:x"], "maps names"),
        ({"two words": {"a": "$"}}, "a name such as"),
        ({"unread": {"read": False}}, "needs '\\$'"),
        ({"is:x": {"a": "$"}}, "without '\\$'"),
        ({"is:x": {"a": {"above": 1}}}, "'is:x': unknown operator 'above'"),
        ({"to": "a", "To": "b"}, "twice"),
        ({"is:late": {"at": {"gt": time(22)}}}, "time of day"),
    ],
)
def test_operators_are_checked(index, operators, message):
    with pytest.raises(OptionError, match=message):
        index.configure(operators=operators)


def test_a_typed_fraction_keeps_all_its_digits(index):
    index.add_many([{"id": "long", "sum": Decimal("0.10000000000000000001")}, {"id": "short", "sum": 0.1}])
    assert (found(index, "sum:0.10000000000000000001"), found(index, "sum:0.1")) == ({"long"}, {"short"})


@pytest.mark.parametrize(
    ("query", "value", "other"),
    [
        ("key:=work", "work trip", "work"),
        ("key:t", True, "maybe"),
        ("key:2024-0", date(2024, 6, 1), "unknown"),
        ("key:2024-06-0", 2024, date(2020, 1, 1)),
        ("after:b", "c", 7),
    ],
)
def test_the_values_of_other_documents_change_no_match(query, value, other):
    options = {"prefix": True, "operators": {"key": "v", "after": {"v": {"gt": "$"}}}}
    with Index(":memory:", fields=["text"]) as index:
        index.add({"id": "a", "text": "leak", "v": value})
        assert found(index, query, **options) == {"a"}
        index.add({"id": "b", "text": "leak", "v": other})
        assert found(index, query, where={"id": "a"}, **options) == {"a"}
