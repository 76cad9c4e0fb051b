import pytest
from typer.testing import CliRunner

from bm25db import Field, Index, OptionError, Q, QueryError, copy
from bm25db.cli import application

FIELDS = {"body": Field(html=True), "note": Field(named_only=True)}
PAGE = (
    '<h1 class="headline">Caf&eacute;</h1><p><b>B</b>old\nmove &lt;img onerror=x&gt;</p>'
    "<!-- remark --><script>tracker()</script><style>p {color: red}</style><ul><li>one<li>two</ul>"
)


def found(index, query, **options):
    return sorted(hit.id for hit in index.search(query, **options))


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "a.db", FIELDS) as index:
        index.add({"id": "page", "body": PAGE, "note": "confidential move"})
        index.add({"id": "other", "body": "harbour", "note": "confidential"})
        yield index
        assert index.check() == []


def test_markup_is_not_words(index):
    assert found(index, "h1 headline eacute remark tracker color li old") == []
    assert found(index, 'café "bold move" two', match="all") == ["page"]
    assert index.get("page")["body"] == PAGE


def test_a_snippet_of_html_is_text(index):
    snippet = index.search("bold", snippets={"body": None})[0].snippet
    assert snippet.text.split() == ["Café", "Bold", "move", "<img", "onerror=x>", "one", "two"]
    assert "<mark>Bold</mark> move &lt;img" in snippet.html


def test_a_snippet_is_found_far_into_a_long_page(index):
    index.add({"id": "long", "body": "<p class='a b c'>filler &amp; more</p>" * 900 + "<i>needle</i>"})
    assert "<mark>needle</mark>" in index.search("needle", snippets=True)[0].snippet.html


def test_a_named_only_field_is_searched_where_it_is_named(index):
    both = ["other", "page"]
    assert found(index, "confidential") == found(index, Q("confidential")) == []
    assert found(index, "note:confidential") == found(index, Q("confidential", field="note")) == both
    assert found(index, "confidential", fields=["note"]) == both
    assert len(index.request({"query": {"match": {"note": "confidential"}}})) == 2
    assert not index.request({"query": {"multi_match": {"query": "confidential"}}})
    assert found(index, "note:confidential", fields=["body"]) == []
    with pytest.raises(QueryError, match="note"):
        index.search(Q("confidential", field="note"), fields=["body"])
    index.configure(fields={"body": 2})
    assert (found(index, "confidential"), found(index, "note:confidential")) == ([], both)


def test_it_is_marked_where_it_is_named(index):
    assert index.search("move", snippets=True)[0].snippet.field == "body"
    assert not index.search("move", snippets={"note": 50})[0].snippet.spans
    assert index.search("note:move", snippets=True)[0].snippet.html == "confidential <mark>move</mark>"


def test_it_is_in_no_suggestion_correction_or_likeness(index):
    assert (index.suggest("confid"), index.correct("confidentail"), list(index.similar("page"))) == ([], None, [])
    assert index.suggest("confid", fields=["note"]) == ["confidential"]
    index.add({"id": "third", "body": "", "note": "harbours harbor"})
    assert (index.correct("harbor"), index.correct("note:harbor")) == ("harbour", None)


def test_a_model_reads_neither_it_nor_markup(index):
    read = []
    index.embed(lambda texts: read.extend(texts) or [[1.0, len(text)] for text in texts])
    assert "Café\nBold move <img onerror=x>\none\ntwo" in read
    assert not any("confidential" in text for text in read)
    with pytest.raises(OptionError, match="vectors"):
        index.rebuild({"body": Field(html=True, named_only=True), "note": 1})
    assert found(index, "harbour") == ["other"]


def test_the_kinds_are_stored_and_changed_by_a_rebuild(index, tmp_path):
    Index(tmp_path / "a.db", FIELDS).close()
    with pytest.raises(OptionError, match="html"):
        Index(tmp_path / "a.db", ["body", "note"])
    with Index(":memory:") as target:
        assert "the setting 'named_only'" in copy(index, target).left_behind
    index.rebuild(["body", "note"])
    assert found(index, "headline confidential", match="all") == ["page"]


@pytest.mark.parametrize("settings", [{"weight": 0}, {"weight": "2"}, {"html": "yes"}, {"named_only": True}])
def test_a_bad_field_creates_nothing(tmp_path, settings):
    with pytest.raises(OptionError):
        Index(tmp_path / "a.db", {"body": Field(**settings)})
    assert not list(tmp_path.iterdir())


def test_workers_analyse_by_the_same_settings(tmp_path):
    with Index(tmp_path / "a.db", FIELDS, protected=["wi-fi"], memory=1) as index:
        index.add_many(({"id": id, "body": f"<div>Wi-Fi {'word ' * 200}</div>"} for id in range(1500)), workers=2)
        assert index.stats()["segments"] > 1
        assert (len(index.ids("wi-fi")), found(index, "div fi")) == (1500, [])


def test_the_command_line_sets_and_copies_them(tmp_path):
    first, second, records = (str(tmp_path / name) for name in ("a.db", "b.db", "a.jsonl"))
    (tmp_path / "a.jsonl").write_text('{"id": 1, "body": "<p>Wi-Fi</p>", "note": "x"}')
    for command in (
        ["add", first, records, "--fields", "body=html,note=3+named_only", "--protected", "wi-fi,C++"],
        ["rebuild", first, "--stop-words", ""],
        ["copy", first, second],
        ["stats", second],
    ):
        result = CliRunner().invoke(application(), command)
        assert result.exit_code == 0, result.output
    fields = FIELDS | {"note": Field(3, named_only=True)}
    with Index(second, fields, stop_words=[], protected=["c++", "wi-fi"]) as index:
        assert (found(index, "wi-fi"), found(index, "p fi x")) == (["1"], [])
        assert index.stats()["fields"]["body"]["html"]


@pytest.mark.parametrize("combine", ["bm25f", "best_fields", "most_fields"])
def test_a_field_that_must_be_named_scores_when_it_is(combine):
    with Index(":memory:", {"text": 1, "note": Field(named_only=True)}) as index:
        index.add_many([{"id": "once", "note": "late but paid"}, {"id": "twice", "note": "late late"}])
        first, second = index.search("note:late", combine=combine)
        assert first.id == "twice" and first.score > second.score > 0
