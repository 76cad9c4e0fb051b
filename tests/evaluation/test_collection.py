import gzip

import pytest

from bm25db.errors import OptionError, SourceError
from bm25db.evaluation.collection import Collection, load_collection

EXPECTED = Collection({"1": "café tides", "2": '"red moon" rising'}, {"1": {"a": 2, "b": 0}, "2": {"c": 1}})
QRELS = "query-id\tcorpus-id\tscore\n1\ta\t2\n1\tb\t0\n2\tc\t1\n"
QUERIES = (
    '{"_id": "1", "text": "café tides"}\n{"id": 2, "text": "\\"red moon\\" rising"}\n{"_id": "3", "text": "unjudged"}\n'
)


@pytest.fixture
def load(tmp_path):
    def load(qrels=QRELS, queries=QUERIES):
        for name, content in ("qrels.txt", qrels), ("queries.txt", queries):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_collection(tmp_path / "qrels.txt", queries=tmp_path / "queries.txt")

    return load


@pytest.fixture
def beir(tmp_path):
    (tmp_path / "qrels").mkdir()
    (tmp_path / "qrels/test.tsv").write_text(QRELS)
    (tmp_path / "qrels/train.tsv.gz").write_bytes(gzip.compress(b"3\tbig file.txt\t1\n"))
    (tmp_path / "queries.jsonl.gz").write_bytes(gzip.compress(QUERIES.encode()))
    return tmp_path


def test_a_split_holds_only_its_own_queries(beir):
    assert load_collection(beir) == EXPECTED
    assert load_collection(beir, split="train") == Collection({"3": "unjudged"}, {"3": {"big file.txt": 1}})


@pytest.mark.parametrize(
    "qrels",
    [
        "1 0 a 2\n1\t0 b   0\n2\tQ0\tc\t1",
        "1\ta\t2\t\n1\tb\t0\t\n2\tc\t1\t\n2\tc\t1\t\n",
        "\ufeffQuery-ID\tCorpus-ID\tScore\r\n\r\n1\ta\t2\r\n\t\t\r\n1\tb\t0\r\n2\tc\t1\r\n",
        'doc_id\tnote\trelevance\tqid\n"a"\tgood one\t2.0\t1\nb\t\t0\t1\nc\t\t1\t2\n',
    ],
)
def test_forms_of_qrels(load, qrels):
    assert load(qrels=qrels) == EXPECTED


@pytest.mark.parametrize(
    "queries",
    [
        "\ufeff" + QUERIES.replace("\n", "\r\n\r\n"),
        '1\tcafé tides\n2\t"red moon" rising\n',
        'Text\tID\tNote\ncafé tides\t1\t\n"""red moon"" rising"\t2\tquoted\n',
        "<top>\n<num> Number: 001\n<title> Topic: café\n tides\n<desc> More\n</top>\n"
        '<TOP><NUM>2</NUM><TITLE>"red moon" rising</TITLE></TOP>',
        '<topics><topic number="1"><query>café tides</query></topic>\n'
        '<topic number="2"><query>&quot;red moon&quot; rising</query></topic></topics>',
    ],
)
def test_forms_of_queries(load, queries):
    assert load(queries=queries) == EXPECTED


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"qrels": "1 0 a 1\n\n1 0 b\n"}, "qrels.txt, line 3: expected query id <tab> document id <tab> grade"),
        ({"qrels": "1 Q0 a 1 9.5 run\n"}, "qrels.txt, line 1: expected"),
        ({"qrels": "1\ta\t0.5\n"}, "line 1: the grade '0.5' is not a whole number"),
        ({"qrels": "1\t\t1\n"}, "line 1: an id is empty"),
        ({"qrels": "1\ta\t1\n1\ta\t2\n"}, "line 2: document 'a' already has another grade"),
        ({"qrels": "\n"}, "no judgments"),
        ({"queries": "1\ttides\n2\t \n"}, "1 of 2 judged queries have no text, such as '2'"),
        ({"queries": "1\ttides\n1\tmoon\n"}, "queries.txt, line 2: query '1' already has another text"),
        ({"queries": "1 tides\n"}, "queries.txt, line 1: expected query id <tab> text"),
        ({"queries": QUERIES + "{oops\n"}, "line 4: expected one JSON object a line"),
        ({"queries": '{"_id": "1"}'}, "line 1: a query needs"),
        ({"queries": "<top><num>1<title>a</top>\n\n<top><num>2</top>"}, "line 3: a topic needs"),
        ({"queries": "1\ttides\n2\tcafé\n".encode("latin-1")}, "line 2: save the file as UTF-8"),
    ],
)
def test_bad_files_name_the_place_and_cause(load, files, message):
    with pytest.raises(SourceError, match=message):
        load(**files)


def test_wrong_paths(beir):
    with pytest.raises(SourceError, match="no split 'dev'; it has test, train"):
        load_collection(beir, split="dev")
    with pytest.raises(SourceError, match="not a BEIR folder"):
        load_collection(beir / "qrels")
    with pytest.raises(SourceError, match=r"cannot read .*absent"):
        load_collection(beir / "absent")
    with pytest.raises(OptionError, match="'queries'"):
        load_collection(beir / "qrels/test.tsv")


def test_a_truncated_archive(beir):
    (beir / "queries.jsonl.gz").write_bytes(gzip.compress(QUERIES.encode())[:-12])
    with pytest.raises(SourceError, match=r"cannot read .*queries\.jsonl\.gz"):
        load_collection(beir)


def test_ids_are_text():
    collection = Collection({1: "tides"}, {1: {7: 1}})
    assert (collection.queries, collection.judgments) == ({"1": "tides"}, {"1": {"7": 1}})
