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
