import pytest


def marked(hit):
    return [hit.snippet.text[start:end] for start, end in hit.snippet.spans]


@pytest.mark.parametrize(
    ("text", "query", "expected"),
    [
        ("She runs, he was Running", "run", ["runs", "Running"]),
        ("ﬁne ﬂour: Straße, Cre\u0300me", "strasse creme", ["Straße", "Cre\u0300me"]),
        ("👨‍👩‍👧 İİİ soft\xadware 🔥", "software 🔥", ["soft\xadware", "🔥"]),
        ("red car, red kayak, kayak", '"red kayak"', ["red", "kayak"]),
        ("An installation", "installati*", ["installation"]),
        ("We receive it", "recieve~", ["receive"]),
        ("明天下午的会议改到三点，会很长", "会议", ["会议"]),
        ("the kayak on the river", "the kayak -canoe", ["kayak"]),
        ("a note: ls -a shows a dot", "ls -a", ["ls", "a"]),
        ("error 404 NOT FOUND", "404 NOT FOUND", ["404", "NOT", "FOUND"]),
        ("call parseInvoice now", "invoice", ["parseInvoice"]),
    ],
)
def test_spans_point_at_the_original_characters(texts, text, query, expected):
    (hit,) = texts(a=text).search(query, snippets=True)
    assert (hit.snippet.text, marked(hit)) == (text, expected)


def test_the_passage_with_most_of_the_query_is_chosen(texts):
    filler = "Nothing happens in this sentence. " * 300
    text = f"A kayak. {filler}Paddle the kayak upriver. {filler}A paddle."
    (hit,) = texts(a=text).search("kayak paddle", snippets=True)
    assert marked(hit) == ["Paddle", "kayak"]
    assert hit.snippet.text in text and len(hit.snippet.text) <= 220
    assert hit.snippet.before and hit.snippet.after


def test_html_is_escaped(texts):
    (hit,) = texts(a='<script>alert("x")</script> & kayak').search("script", snippets=True)
    expected = "&lt;<mark>script</mark>&gt;alert(&quot;x&quot;)&lt;/<mark>script</mark>&gt; &amp; kayak"
    assert hit.snippet.html == expected


def test_a_hit_without_matching_words_shows_its_beginning(index):
    index.add_many([{"id": 1, "title": "Note", "text": "Buy more lentils"}, {"id": 2}])
    assert [(hit.snippet.text, hit.snippet.spans) for hit in index.search(where={}, snippets=True)] == [
        ("Buy more lentils", []),
        ("", []),
    ]


def test_snippets_of_several_fields(index):
    text = "Nothing happens here. " * 500 + "Then the kayak sank. " + "Nothing happens here. " * 500
    index.add({"id": 1, "title": "Kayaks and more kayaks", "text": text})
    (hit,) = index.search("kayak", snippets={"title": None, "text": 60, "absent": 10}, select=[])
    title, body, absent = hit.snippets.values()
    assert (title.html, absent.text, hit.document) == ("<mark>Kayaks</mark> and more <mark>kayaks</mark>", "", {})
    assert "<mark>kayak</mark>" in body.html and 30 <= len(body.text) <= 70
    assert text[body.start :].startswith(body.text) and hit.snippet == body


@pytest.mark.parametrize(
    "filler", ["Tide tables vary. ", "Çà et là, ﬁ 😀 tide-tables vary. ", "潮汐表各地不同，tables tide。"]
)
def test_the_heading_that_is_the_query_is_chosen_in_a_long_text(texts, filler):
    (hit,) = texts(a=f"{filler * 900}\nTide tables\nSee below. {filler * 900}").search("tide tables", snippets=True)
    assert "<mark>Tide</mark> <mark>tables</mark>\nSee below" in hit.snippet.html


@pytest.mark.parametrize(
    ("query", "options", "expected"),
    [
        ("kayaking", {}, ["Kayaks", "kayak"]),
        ('"red kayak" wifi', {}, ["red", "kayak", "Wi-Fi"]),
        ("5551234567 -red", {}, ["555", "123", "4567"]),
        ("the kyak wi", {"fuzzy": True, "prefix": True}, ["Kayaks", "kayak", "with", "Wi-Fi"]),
        ("text:red", {}, ["red"]),
        ("text:red call", {}, ["Call"]),
        ("", {}, []),
    ],
)
def test_highlight_marks_every_match_in_a_text_that_is_not_indexed(texts, query, options, expected):
    text = "Kayaks! The red kayak with Wi-Fi. Call 555 123 4567.\n" + "Filler. " * 2000
    snippet = texts(a="other").highlight(query, text * 3, **options)
    assert snippet.text == text * 3
    assert [part for part, is_match in snippet.parts() if is_match] == expected * 3


def test_a_field_that_no_hit_has_gives_an_empty_snippet(texts):
    (hit,) = texts(a="tide").search("tide", snippets={"title": 50})
    assert hit.snippets["title"].text == ""


@pytest.mark.parametrize("query", ['"spring tides"', '"spring tides"^3'])
def test_a_heading_in_another_inflection_does_not_draw_the_snippet_from_the_match(texts, query):
    index = texts(a="Spring tide\n" + "filler " * 2000 + "at spring tides we sail")
    assert marked(index.search(query, snippets=True)[0]) == ["spring", "tides"]


def test_the_words_of_a_filter_neither_draw_the_snippet_nor_get_a_mark(index):
    index.add({"id": "a", "year": 2024, "text": "the year 2024 " + "filler " * 2000 + "a tide in year 2024"})
    assert marked(index.search("year:2024 tide", snippets=True)[0]) == ["tide"]
