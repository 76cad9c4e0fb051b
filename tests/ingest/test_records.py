import csv
import gzip
import io
import json
from datetime import date, datetime

import pytest

from bm25db.documents import to_tagged
from bm25db.errors import SourceError
from bm25db.ingest.records import RecordFile
from bm25db.ingest.table import TableOptions


def read(content, **options):
    return list(RecordFile(io.BytesIO(content.encode() if isinstance(content, str) else content), **options))


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{"id": "a", "n": 1}\r\n\r\n{"id": "b", "n": 2}',
        ' [{"id": "a", "n": 1},\n {"id": "b",\n "n": 2}]\n',
        "\ufeff ID ; N\r\na;1\r\n;\r\n\r\nb;2\r\n",
        "id\tn\ra\t1\rb\t2\r",
        "Report, 2024\n\nid,n,\na,1,\nid,n,\nb, 2,\n",
        "sep=|\nid|n\na|1\nb|2",
    ],
)
def test_formats(text):
    assert read(text) == read(gzip.compress(text.encode())) == [{"id": "a", "n": 1}, {"id": "b", "n": 2}]


def test_exported_documents_come_back(monkeypatch):
    monkeypatch.setattr("bm25db.ingest.json_records.CHUNK", 7)
    documents = [{"id": n, "on": date(2024, 1, 31), "x": [{"$date": "é]" * n}, 2**70, -1.5, None]} for n in range(30)]
    assert read("\n".join(json.dumps(to_tagged(document)) for document in documents)) == documents
    assert read(json.dumps(to_tagged(documents), indent=1)) == documents


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["007", "123"], ["007", "123"]),
        (["7", "-2.5", "N/A", ""], [7, -2.5, None, None]),
        (["1.234", "1.234,5"], [1234, 1234.5]),
        (["$1,234.50", "($3)"], [1234.5, -3]),
        (["１２．５", "3.5-", "#DIV/0!"], [12.5, -3.5, None]),
        (["12", "12a"], ["12", "12a"]),
        (["12"] * 20 + ["007"], ["12"] * 20 + ["007"]),
        (["$1", "€1"], ["$1", "€1"]),
        (["+5", "-3"], [5, -3]),
        (["15.03.24"], [date(2024, 3, 15)]),
        (["NA", "-"], ["NA", "-"]),
        (["+4412", "192.168.100.200"], ["+4412", "192.168.100.200"]),
        (["01/02/2024", "13/02/2024"], [date(2024, 2, 1), date(2024, 2, 13)]),
        (["1/2/24", "1/13/24 1:05 PM"], [date(2024, 1, 2), datetime(2024, 1, 13, 13, 5)]),
        (["2024-01-31", "1 Feb 2024", "March 3, 2024"], [date(2024, 1, 31), date(2024, 2, 1), date(2024, 3, 3)]),
        (['"a;\n""b"""', "x" * 200_000], ['a;\n"b"', "x" * 200_000]),
    ],
)
def test_a_column_has_one_type(cells, values):
    text = "id;v\n" + "".join(f"{number};{cell}\n" for number, cell in enumerate(cells))
    assert [document.get("v") for document in read(text)] == values


def test_options_settle_what_is_ambiguous():
    table = TableOptions(decimal=",", dates="mdy", types={"Zip Code": "text"})
    assert read("SKU;id;n;on;Zip Code\na;7;1.234;01/02/2024;12", id="SKU", table=table) == [
        {"sku": "a", "id": "a", "original_id": 7, "n": 1234, "on": date(2024, 1, 2), "zip_code": "12"}
    ]
    assert read(b"id\ncaf\xe9", encoding="cp1252") == [{"id": "café"}]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,on\na,01/01/2024\nb,01/02/2024", "line 3: '01/02/2024'.*--dates"),
        ("id,on\na,13/01/2024\nb,01/13/2024", "line 3: .*not in the order"),
        ("id;n\na;1.234", "line 2: '1.234'.*--decimal"),
        (b"id,t\na,b\nc,caf\xe9", "line 3: .*--encoding"),
        (b'{"id": 1}\n{"id": "caf\xe9"}', "line 2: .*--encoding"),
        ("id,t\na,b".encode("utf-16"), "line 1: .*--encoding"),
        ('id,t\na,"open\nb,c', "line 2: .*quote"),
        ("id,n\n" + "".join(f"{n},{n}\n" for n in range(20)) + "x,about 5", "line 22: 'about 5' is no number"),
        ("id,t,n\na,b,1\nTotal,,1", "line 3: .*totals"),
        ("id,t\na,b,c", "line 2: the header has 2 cells"),
        ("sku,t\na,b", "line 1: .*--id"),
        ("sku,t\n1,a\nid,b\n4,c", "line 1: .*--id"),
        ("id,n\na,5\nb,100\nc,tbd\nd,10", "line 4: 'tbd' is no number"),
        ("id,T,t\na,b,c", "two columns are named 't'"),
        ('{"id": 1}\n\n{"id": "1"}', "line 3: the id '1' is also on line 1"),
        ('{"id": 1}\n[]', "line 2: a record is an object"),
        ('[{"id": 1},\n{"id": 2}', "line 2: .*complete"),
        ('[{"id": 1},\n{"id": 2, "n": NaN}]', "line 2: not valid JSON"),
        (gzip.compress(b'{"id": 1}')[:-4], "cannot be read"),
    ],
)
def test_bad_input_is_named(content, message):
    with pytest.raises(SourceError, match=message):
        read(content)


def test_duplicates_are_found_past_the_ids_in_memory(monkeypatch):
    monkeypatch.setattr("bm25db.ingest.scratch.IDS_IN_MEMORY", 1)
    with pytest.raises(SourceError, match="line 5: the id 'b' is also on line 3"):
        read("id\na\nb\nc\nb")


def test_sync_mirrors_a_file(index, write):
    source = RecordFile(write("a.csv", "id,text\n1,a\n2,b\n3,c\n"))
    index.sync(source)
    assert source.position == source.size
    write("a.csv", "id,text\n2,b\n3,new\n4,d\n")
    summary = index.sync(source)
    assert (summary.added, summary.changed, summary.removed, summary.unchanged) == (1, 1, 1, 1)
    assert index.get("3")["text"] == "new"


def test_a_skipped_record_is_not_taken_for_a_deleted_one(index, write):
    source = RecordFile(write("a.jsonl", '{"id": 1}\n{"id": 2}\n'), skip_bad=True)
    index.sync(source)
    write("a.jsonl", '{"id": 1\n{"id": 2}\n{"id": 3}\n')
    assert "a.jsonl, line 1" in index.sync(source).failures[0].message
    assert len(index) == 3


def test_a_file_that_is_rewritten_during_its_sync_deletes_nothing(index, write):
    lines = [json.dumps({"id": number, "text": "x" * 4000}).ljust(4095) + "\n" for number in range(200)]
    file = write("a.jsonl", "".join(lines))
    index.sync(file)
    summary = index.sync(file, progress=lambda step: step.done > 1 or write("a.jsonl", lines[0]))
    assert (summary.removed, len(index)) == (0, 200)
    assert "changed while it was read" in summary.failures[0].message
    assert index.sync(file).removed == 199


def test_the_hosts_limit_on_csv_cells_is_left_alone():
    before = csv.field_size_limit(10)
    try:
        records = iter(RecordFile(io.BytesIO(b"id,text\n1," + b"x" * 200_000 + b"\n2,y")))
        assert len(next(records)["text"]) == 200_000
        assert csv.field_size_limit() == 10
    finally:
        csv.field_size_limit(before)
