import pytest

from bm25db import Cluster, Field, Index, OptionError, Q, UnsupportedError

PROTECTED = ["iPhone", "C++", "wi-fi", "run", "Windows", "node.js", "covid19", "JavaScript"]
TEXTS = ["my iPhone's case", "C++", "a Wi-Fi router", "run", "running", "Windows", "window", "node.js", "covid19"]


def found(index, query, **options):
    return sorted(hit.id for hit in index.search(query, **options))


@pytest.fixture(params=["recent", "in a segment", "rebuilt"])
def index(request, tmp_path):
    with Index(tmp_path / "a.db", protected=None if request.param == "rebuilt" else PROTECTED) as index:
        for text in [*TEXTS, "JavaScript"]:
            index.add({"id": text, "text": text})
        if request.param == "rebuilt":
            assert index.search("fi", snippets=True)
            index.rebuild(protected=PROTECTED)
        elif request.param == "in a segment":
            index.optimize()
        yield index
        assert index.check() == []


def test_a_protected_word_is_neither_stemmed_nor_split(index):
    for part in "phone", "c", "wi", "fi", "node", "js", "covid", "19", "java script":
        assert found(index, part) == [], part
    for word in "run", "running", "Windows", "window", "C++", "node.js", "covid19":
        assert found(index, word) == [word]
    assert found(index, "iphone") == ["my iPhone's case"]


def test_a_linked_protected_word_is_one_word_in_every_kind_of_query(index):
    for query in "WI-FI", '"wi-fi router"', "text:wi-fi", "wi-fi*", Q("wi-fi"), Q.phrase("a wi-fi router"):
        assert found(index, query) == ["a Wi-Fi router"], query
    for typed in "wi", "wi-", "wi-f", "wi-fi":
        assert "a Wi-Fi router" in found(index, typed, prefix=True), typed
    assert found(index, "router -wi-fi") == []
    for snippet in index.search("wi-fi", snippets=True)[0].snippet, index.highlight("wi-fi", "a Wi-Fi router"):
        assert [snippet.text[start:end] for start, end in snippet.spans] == ["Wi-Fi"]
    assert index.correct("wi-fi") is None
    assert [one["word"] for one in index.analyze("Wi-Fi router")] == ["wi-fi", "router"]


def test_own_stop_words_replace_those_of_the_language():
    with Index(":memory:", stop_words=["Buy"]) as index:
        index.add_many({"id": text, "text": text} for text in ("buy", "the", "boat"))
        assert found(index, "buy the boat") == ["boat", "the"]
        index.rebuild(stop_words=[])
        assert found(index, "buy the boat") == ["boat", "buy", "the"]
        index.rebuild(stop_words=None)
        assert found(index, "buy the boat") == ["boat", "buy"]


def test_the_lists_are_stored_and_must_not_be_contradicted(tmp_path):
    with Index(tmp_path / "a.db", stop_words=["b", "A"], protected=["iPhone"]) as index:
        index.rebuild(language="german")
        index.backup(tmp_path / "b.db")
    with Index(tmp_path / "b.db", stop_words={"a", "b"}) as index:
        assert (index.stats()["stop_words"], index.stats()["protected"]) == (["a", "b"], ["iphone"])
    for name in "stop_words", "protected":
        with pytest.raises(OptionError, match=f"{name}=.*rebuild"):
            Index(tmp_path / "b.db", **{name: []})


@pytest.mark.parametrize("name", ["stop_words", "protected"])
@pytest.mark.parametrize("words", ["the", 3, [3], [""], ["two words"], ["AT&T"], ["東京"], ["a-b-c-d-e"]])
def test_a_bad_list_creates_nothing(tmp_path, name, words):
    with pytest.raises(OptionError, match=name):
        Index(tmp_path / "a.db", **{name: words})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("stop_words", {"stop_words": []}),
        ("protected", {"protected": ["news"]}),
        ("html", {"fields": {"a": Field(html=True)}}),
        ("named_only", {"fields": {"a": 1, "b": Field(named_only=True)}}),
    ],
)
def test_a_cluster_refuses_by_name_before_it_connects(name, options, monkeypatch):
    monkeypatch.setattr("bm25db.cluster.Server", None)
    with pytest.raises(UnsupportedError, match=name):
        Cluster("http://127.0.0.1/notes", **options)
