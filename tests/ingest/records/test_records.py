import csv
import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from bm25db.document.documents import to_tagged
from bm25db.errors import SourceError
from bm25db.ingest.records.record_file import RecordFile
from bm25db.ingest.records.table import TableOptions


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
        "```csv\nid,n\na,1\nb,2\n```\n",
        "sep=|\nid|n\na|1\nb|2",
    ],
)
def test_formats(text):
    assert read(text) == read(gzip.compress(text.encode())) == [{"id": "a", "n": 1}, {"id": "b", "n": 2}]


def test_exported_documents_come_back(monkeypatch):
    monkeypatch.setattr("bm25db.ingest.records.json_records.CHUNK", 7)
    documents = [
        {"id": n, "on": date(2024, 1, 31), "x": [{"$date": "é]" * n}, {"$oid": "a"}, 2**70, -1.5, None]}
        for n in range(30)
    ]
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
        (["1.10", "1.9", "2.0", "3", "n/a"], ["1.10", "1.9", "2.0", "3", "n/a"]),
        (["1.10", "1.90", "2"], [1.1, 1.9, 2]),
        (["1.10", "1.9", "1.05"], [1.1, 1.9, 1.05]),
        (["12.50", "3.5", "3.25"], [12.5, 3.5, 3.25]),
        (["12", "12a"], ["12", "12a"]),
        (["12"] * 20 + ["007"], ["12"] * 20 + ["007"]),
        (["12", "7", "14a", "9"], ["12", "7", "14a", "9"]),
        (["2025550188", "202-555-0147", "2025550123"], ["2025550188", "202-555-0147", "2025550123"]),
        (["5", "100", "tbd", "10"], [5, 100, "tbd", 10]),
        (["2024-01-31", "pending", "2024-02-01"], [date(2024, 1, 31), "pending", date(2024, 2, 1)]),
        (["Leeds ", '"York" ', '="007"'], ["Leeds", "York", "007"]),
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
    for content in (b"id,t\nc,caf\xe9\n", b'{"id": 1}\n{"id": "caf\xe9"}'):
        with pytest.raises(SourceError, match=r"line 2: .*--encoding"):
            read(content, encoding="utf-8")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("id,on\na,01/01/2024\nb,01/02/2024", "line 3: '01/02/2024'.*--dates"),
        ("id,on\na,13/01/2024\nb,01/13/2024", "line 3: .*not in the order"),
        ("id;n\na;1.234", "line 2: '1.234'.*--decimal"),
        ("id\tprice\tn\na\t49,90\t1.500", "line 2: '1.500'.*--decimal"),
        ("id;n\na;1.5\nb;2.5\nc;3,5", "line 4: '3,5'.*another decimal mark"),
        (bytes(range(256)), "--encoding"),
        ('id,t\na,"open\nb,"c"', "line 2: .*quote"),
        ('id,t\na,"open\nb,c', "line 2: .*quote"),
        ("id,t,n\na,b,1\nTotal,,1", "line 3: .*totals"),
        ("name,t\na,b,c", "line 2: the header has 2 cells"),
        ("Who,,Where\nname,job,town\nNora,cook,Leeds", "line 1: .*--header 1 or 2"),
        ("id,t\na,b,c", "line 2: the header has 2 cells"),
        ("id,t\na,b\n,c", "line 3: the row has no 'id'"),
        ("13/01/2024,-4.50,Coffee\n14/01/2024,-9.00,Lunch", "line 1: .*row of column names"),
        ("Dear all\nSee you soon", "neither JSON nor a table"),
        ('{"id": 1}\n{"n": 1}', "line 2: the record has no id"),
        ('{"users": [{"id": 1}], "teams": [{"id": 2}]}', r"\['users', 'teams'\].*--part"),
        ('{"items": [{"id": 1}, {"id": 1}]}', "record 2 of 'items': the id '1' is also on record 1"),
        ('{"id": 1}\n\n{"id": "1"}', "line 3: the id '1' is also on line 1"),
        ('{"id": 1}\n[]', "line 2: a record is an object"),
        ('[{"id": 1},\n{"id": 2}', "line 2: .*complete"),
        ('[{"id": 1},\n{"id": 2, "n": nan}]', "line 2: not valid JSON"),
        (gzip.compress(b'{"id": 1}', mtime=0)[:-4], "cannot be read"),
    ],
)
def test_bad_input_is_named(content, message):
    with pytest.raises(SourceError, match=message):
        read(content)


def without_ids(documents):
    return [{key: value for key, value in document.items() if key != "id"} for document in documents]


@pytest.mark.parametrize(
    ("text", "records"),
    [
        ("name,city,note\nNora,Leeds\nTom", [{"name": "Nora", "city": "Leeds"}, {"name": "Tom"}]),
        ("sku,t\nx,a\nid,b", [{"sku": "x", "t": "a"}, {"sku": "id", "t": "b"}]),
        (",name\n0,Nora\n1,Tom", [{"column_1": 0, "name": "Nora"}, {"column_1": 1, "name": "Tom"}]),
        ("name,tags,Tags\nNora,a|b|c|d,e", [{"name": "Nora", "tags": "a|b|c|d", "tags_2": "e"}]),
        ('id\ttitle\n1\t"Blue" is best', [{"title": '"Blue" is best'}]),
        ("App Version,PIN,Zip\n1.10,110 001,60614", [{"app_version": "1.10", "pin": "110 001", "zip": 60614}]),
        (
            '"Konto:";"Giro, privat";\r\n"Stand:";"1.204,50 EUR";\r\n\r\n"Tag";"Zweck";"Betrag";\r\n'
            '"13.03.2024";"Miete, Strom, Gas";"-1.050,00";\r\n"14.03.2024";"Brot";"-3,20";\r\n',
            [
                {"tag": date(2024, 3, 13), "zweck": "Miete, Strom, Gas", "betrag": -1050.0},
                {"tag": date(2024, 3, 14), "zweck": "Brot", "betrag": -3.2},
            ],
        ),
        (
            "Auszug;März\nIBAN;DE00\nBank;Giro\nKunde;K\nSaldo;1.200,00;EUR\nSortierung;Datum\nAlle, gebucht.\n"
            "Zweck;Art;Betrag;Währung\nBrot;Karte;-3,20;EUR\n",
            [{"zweck": "Brot", "art": "Karte", "betrag": -3.2, "währung": "EUR"}],
        ),
        ('{"u": {"$binary": {"base64": "AAAAAAAAAAAAAAAAAAAAAQ==", "subType": "04"}}}', [{"u": UUID(int=1)}]),
        ('{"meta": {"errors": []}, "data": {"items": [{"n": 1}, {"n": 2}]}}', [{"n": 1}, {"n": 2}]),
        ('{\n "items": [{"n": 1}]\n}', [{"n": 1}]),
        ('{"id": 1, "lines": [{"n": 1}]}', [{"lines": [{"n": 1}]}]),
        ('{"lines": [{"n": 1}]}\n{"lines": []}', [{"lines": [{"n": 1}]}, {"lines": []}]),
        ('[{"n": NaN, "m": [-Infinity], "t": "\\" NaN"}]', [{"n": None, "m": [None], "t": '" NaN'}]),
    ],
)
def test_untidy_files(text, records):
    assert without_ids(read(text)) == records


def test_ids_in_other_spellings_and_mongodb_values():
    assert read('[{"Id": 1}]') == [{"Id": 1, "id": 1}]
    assert read('[\n{"id": 7.0}\n]', format="jsonl") == [{"id": 7}]
    assert read(
        '{"_id": {"$oid": "65f0"}, "made": {"$date": "2024-03-05T10:00:00.000Z"}, "n": {"$numberLong": "5"},'
        '"born": {"$date": {"$numberLong": "-86400000"}}, "p": {"$numberDecimal": "9.90"},'
        '"x": {"$numberDouble": "NaN"}}'
    ) == [
        {
            "_id": "65f0",
            "made": datetime(2024, 3, 5, 10, tzinfo=UTC),
            "n": 5,
            "born": datetime(1969, 12, 31, tzinfo=UTC),
            "p": Decimal("9.90"),
            "x": None,
        }
    ]
    assert read('{"users": [{"id": 1}], "teams": [{"id": 2}]}', part="teams") == [{"id": 2}]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1251"])
@pytest.mark.parametrize(
    "layout", ["id,text\n1,{}\n2,{}\n", '[{{"id": "1", "text": "{}"}}, {{"id": "2", "text": "{}"}}]']
)
def test_the_encoding_is_found_however_late_it_shows(encoding, layout):
    texts = ["plain " * 300_000 + "text", "Съешь ещё этих мягких французских булок да выпей же чаю"]
    assert [record["text"] for record in read(layout.format(*texts).encode(encoding))] == texts


@pytest.mark.parametrize("encoding", ["ascii", "utf-16"])
def test_a_large_file_streams(encoding):
    file = io.BytesIO("".join(f'{{"id": {n}, "text": "{"x" * 999}"}}\n' for n in range(5000)).encode(encoding))
    assert next(iter(RecordFile(file)))["id"] == 0
    assert file.tell() < len(file.getvalue()) / 2


def test_made_ids_outlast_edits_to_other_rows_and_keep_files_apart(index, write):
    first, second = (write(f"{folder}/a.csv", "item,size\nTea,3\nTea,3\nBun,2\n") for folder in "xy")
    assert index.sync(first).added == index.add_many(RecordFile(second)).added == 3
    before = {record["id"] for record in RecordFile(first)}
    write("x/a.csv", "size,item\n4a,Jam\n2,Bun\n3,Tea\n3,Tea\n")
    assert before < {record["id"] for record in RecordFile(first)}
    assert (index.sync(first).removed, len(index)) == (0, 7)


def test_a_source_that_had_ids_is_not_given_made_ones(index, write):
    index.sync(write("a.csv", "id,text\n1,tea\n"))
    with pytest.raises(SourceError, match=r"had ids.*--id"):
        index.sync(write("a.csv", "number,text\n1,tea\n"))
    assert index.get(1)


def test_duplicates_are_found_past_the_ids_in_memory(monkeypatch):
    monkeypatch.setattr("bm25db.ingest.scratch.IDS_IN_MEMORY", 1)
    with pytest.raises(SourceError, match="line 5: the id 'b' is also on line 3"):
        read("id\na\nb\nc\nb")
    assert len({record["id"] for record in read("a,b\nx,y\nz,z\nz,z\nz,z")}) == 4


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
    assert "still being written" in summary.failures[0].message
    assert index.sync(file).removed == 199


STOCK = {
    "a.csv": "id,made\n" + "".join(f"{n},2024-01-1{n}\n" for n in range(10)),
    "a.jsonl": "".join(f'{{"id": {n}, "made": "2024-01-1{n}"}}\n' for n in range(10)),
}


@pytest.mark.parametrize("name", STOCK)
@pytest.mark.parametrize("unwritten", [1, 4, 13, 29, 40])
def test_a_file_whose_writer_pauses_changes_nothing(index, write, name, unwritten):
    index.sync(path := write(name, STOCK[name]))
    before = list(index)
    with path.open("w") as file:
        file.write(STOCK[name][:-unwritten])
        file.flush()
        assert "still being written" in index.sync(path).failures[0].message
    assert list(index) == before


def test_a_growing_file_gives_its_whole_lines(index, root):
    with (path := root / "a.csv").open("w") as file:
        print("id,text\n1,kayak\n2,can", end="", file=file, flush=True)
        assert (index.sync(path).failed, list(index)) == (1, [{"id": "1", "text": "kayak"}])
        print("oe", file=file, flush=True)
        assert (index.sync(path).failed, index.get(2)["text"]) == (0, "canoe")


def test_a_file_that_was_cut_short_deletes_nothing(index, write):
    index.sync(write("a.csv", "id,text\n1,kayak\n2,canoe\n3,raft"))
    assert "middle of a line" in index.sync(write("a.csv", "id,text\n1,kayak\n2,can")).failures[0].message
    assert (len(index), index.get(2)["text"]) == (3, "canoe")
    assert index.sync(write("a.csv", "id,text\n1,kayak\n2,canoe")).removed == 1


def test_no_record_joins_two_versions_of_a_file(index, write):
    old, new = ("".join(f'{{"id": {n}, "text": "{letter * 9999}"}}\n' for n in range(99)) for letter in "xy")
    index.sync(write("a.jsonl", old), progress=lambda step: step.done > 1 or write("a.jsonl", new))
    assert {"".join(set(document["text"])) for document in index} == {"x"}


@pytest.mark.parametrize("top", ["name,q1\n", "name,town,\n", "name,town\n\n", "Staff\nname,town\n"])
def test_a_short_header_is_not_taken_for_a_title(top):
    with pytest.raises(SourceError, match=r"the header has 2 cells but this row has 3.*--header"):
        read(top + "Nora,Leeds,cook\nTom,York,pilot\nAnn,Hull,nurse\n")


@pytest.mark.parametrize(("title", "line"), [("Staff,by town\n", 2), ('"Open quote\n' + "a,b,c,d\n" * 60, 62)])
def test_the_header_can_be_named(title, line):
    records = read(title + "name,town,job\nNora,Leeds,cook\n", table=TableOptions(header=line))
    assert without_ids(records) == [{"name": "Nora", "town": "Leeds", "job": "cook"}]


def test_damaged_utf8_is_not_taken_for_a_code_page():
    with pytest.raises(SourceError, match="line 3: the text is damaged"):
        read("id,t\n1,déjà vu\n2,caf".encode() + b"\xe9\n")


def test_the_hosts_limit_on_csv_cells_is_left_alone():
    before = csv.field_size_limit(10)
    try:
        records = iter(RecordFile(io.BytesIO(b"id,text\n1," + b"x" * 200_000 + b"\n2,y")))
        assert len(next(records)["text"]) == 200_000
        assert csv.field_size_limit() == 10
    finally:
        csv.field_size_limit(before)


def test_versions_are_found_as_typed_and_amounts_stay_numbers(index, write):
    path = write("a.csv", "id,model,part,price,n\na,3.10,1.10,1.10,1.10\nb,4.0,1.1,1.1,1.1\n")
    index.sync(RecordFile(path, table=TableOptions(types={"n": "number"})))
    assert index.get("a") == {"id": "a", "model": "3.10", "part": "1.10", "price": 1.1, "n": 1.1}
    assert [hit.id for hit in index.search('"1.10"')] == ["a"]


def test_half_an_emoji_does_not_cost_the_record():
    assert read(r'{"id": 1, "t": "\\ud83d \ud83d\ude00 \ud83d"}') == [{"id": 1, "t": "\\ud83d 😀 \ufffd"}]


def test_a_document_is_not_taken_for_records(write):
    with pytest.raises(SourceError, match="sync the folder"):
        list(RecordFile(write("a.md", "Dear all, hello\nSee you, soon")))
