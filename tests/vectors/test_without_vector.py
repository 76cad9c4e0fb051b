"""Documents that have no vector: those that the embedder refuses, and those that it has not reached."""

import pytest
import sqlalchemy

from bm25db import Index
from tests.helpers import found, ids, scores

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DOCUMENTS = [{"id": "a", "text": "poison ivy"}, {"id": "b", "text": "kayak"}, {"id": "c", "text": "canoe"}]
REFUSED = r"refuses 'a'.*400: bad input"


class Service:
    """It refuses one word, and goes down after some calls."""

    def __init__(self):
        self.refused, self.calls_left = "poison", 1000

    def __call__(self, texts):
        self.calls_left -= 1
        if self.calls_left < 0:
            raise ConnectionError("down")
        if any(self.refused in text for text in texts):
            raise ValueError("400: bad input")
        return [[1, len(text)] for text in texts]


@pytest.fixture
def service():
    return Service()


def with_vector(index):
    return found(index, vector=[1, 0])


def test_embed_names_a_refused_text_and_tries_it_again(index, service):
    index.add_many(DOCUMENTS)
    for expected in 2, 0:
        with pytest.warns(UserWarning, match=REFUSED):
            assert index.embed(service) == expected
    assert with_vector(index) == {"b", "c"}
    service.refused = "nothing"
    assert index.embed() == 1


@pytest.fixture(params=["add", "sync"])
def write_all(request, index, tmp_path):
    source = tmp_path / "notes.csv"
    source.write_text("id,text\n" + "".join(f"{one['id']},{one['text']}\n" for one in DOCUMENTS))
    return {"add": lambda: index.add_many(DOCUMENTS), "sync": lambda: index.sync(source)}[request.param]


def test_a_write_keeps_a_refused_text_without_a_vector(index, service, write_all):
    index.embed(service)
    with pytest.warns(UserWarning, match=REFUSED):
        write_all()
    assert (with_vector(index), found(index, "ivy", mode="semantic")) == ({"b", "c"}, {"a", "b", "c"})


def test_a_refused_text_does_not_keep_the_vector_of_the_one_before(texts, service):
    index = texts(a="kayak")
    index.embed(service)
    with pytest.warns(UserWarning, match=REFUSED):
        index.add(DOCUMENTS[0])
    assert with_vector(index) == set()


@pytest.mark.parametrize("calls", [0, 1, 2, 5])
def test_a_service_that_goes_down_is_an_error_and_nothing_is_lost(index, service, write_all, calls):
    index.embed(service)
    service.calls_left = calls
    with pytest.raises(ConnectionError):
        write_all()
    service.refused, service.calls_left = "nothing", 1000
    write_all()
    assert with_vector(index) == {"a", "b", "c"}
    service.calls_left = 0
    with pytest.raises(ConnectionError):
        index.embed(replace=True)
    assert with_vector(index) == {"a", "b", "c"}


def test_a_refused_row_does_not_stop_embed(path, service):
    engine = sqlalchemy.create_engine(sqlalchemy.URL.create("sqlite", database=str(path)))
    with engine.begin() as db:
        db.exec_driver_sql("CREATE TABLE notes (id TEXT PRIMARY KEY, text TEXT)")
        db.exec_driver_sql("INSERT INTO notes VALUES (:id, :text)", DOCUMENTS)
    with Index(engine) as index:
        index.follow("notes", ["text"])
        with pytest.warns(UserWarning, match=REFUSED):
            assert index.embed(service) == 2
        assert ids(index.search("ivy", mode="semantic"))[0] == "a"
    engine.dispose()


@pytest.fixture
def interrupted(index, service):
    index.add_many({"id": at, "text": f"a memo about the refund of order {at}", "year": 1} for at in range(100))
    index.add_many([{"id": "y", "text": "refund days", "year": 2}, {"id": "z", "text": "soup", "year": 2}])
    index.embed(service, progress=lambda done, total: False)
    return index


@pytest.mark.parametrize("options", [{"mode": "semantic"}, {"mode": "hybrid"}, {"mode": "hybrid", "fusion": "rrf"}])
def test_a_document_without_a_vector_is_found_by_its_words(interrupted, options):
    hits = interrupted.search("refund days", limit=None, total=True, **options)
    assert (hits[0].id, hits[0].similarity, hits.total) == ("y", None, 101)
    assert [interrupted.explain("refund days", hit.id, **options).value for hit in hits] == [hit.score for hit in hits]
    assert "y" not in found(interrupted, "refund days", where={"year": 1}, **options)
    assert "y" not in found(interrupted, "refund -days", **options)
    assert found(interrupted, "refund", where={"year": 2}, min_similarity=1, **options) == {"y"}


def test_similar_finds_a_document_without_a_vector(texts):
    index = texts(a="kayak paddle", b="kayak paddle", c="soup", d="lentil")
    index.add_vectors({"a": [1, 0], "c": [0, 1]})
    assert scores(index.similar("a", mode="semantic")) == {"b": 1, "c": 0}
