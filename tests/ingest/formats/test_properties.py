"""Authors, keywords and tags."""

import pytest

from bm25db.ingest.formats import Reading, read


@pytest.mark.parametrize(
    ("note", "tags"),
    [
        ("Sow #beans, **#peas** and\n#herbs/dill.\n\n- #2024-plan #खेती #beans", "beans peas herbs/dill 2024-plan खेती"),
        ("---\ntags: beans\n---\n#peas #beans", "beans peas"),
        ("---\ntags:\n---\n#peas", "peas"),
        ("# Sow #beans\n`#a` \\#b &#35;c C# #4 https://example.org/#d [#e](#f) [[Plan #g]]\n```\n#h\n```\n    #i", ""),
    ],
)
def test_tags_in_a_note(note, tags):
    assert read("a.md", note.encode(), Reading()).get("tags", []) == tags.split()


def test_a_web_page_is_found_by_its_author_and_keywords(index, root, write):
    write("a.html", '<meta name="Author" content="Ines Roth"><meta name=keywords content="tide; sea wall,"><p>moon')
    write("b.html", '<meta name="author" content="Unknown"><meta name=keywords><p>moon')
    index.sync(root, name="n")
    assert index.ids("roth") == index.ids("tide") == ["n/a.html"]
    assert index.get("n/a.html")["keywords"] == ["tide", "sea wall"]
    assert not {"author", "keywords"} & index.get("n/b.html").keys()
