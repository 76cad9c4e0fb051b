import asyncio
import json
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import date

import pytest
from sqlalchemy import create_engine

from bm25db import Index, ModelError

mcp = pytest.importorskip("mcp", reason="needs the extra mcp")

from bm25db.integrations.mcp import server  # noqa: E402


class Refused(Exception):
    pass


class Tools:
    """A server, called through the SDK's client."""

    def __init__(self, index, **options):
        self.server = server(index, **options)

    def ask(self, request):
        async def run():
            async with mcp.Client(self.server) as client:
                return await request(client)

        return asyncio.run(run())

    def __call__(self, tool, /, **arguments):
        result = self.ask(lambda client: client.call_tool(tool, arguments))
        (content,) = result.content
        assert len(content.text) < (1100 if result.is_error else 25_000)
        if result.is_error:
            raise Refused(content.text)
        return json.loads(content.text)

    def ids(self, query="", **arguments):
        return [hit["id"] for hit in self("search", query=query, **arguments)["hits"]]

    @property
    def description(self):
        return self.ask(lambda client: client.list_tools()).tools[0].description


def test_the_command_serves_what_is_written_meanwhile_and_writes_nothing(index, path, sea, this_checkout):
    index.log.enable()
    sea.unlink()  # Answers come from the index alone.

    async def talk():
        command = mcp.StdioServerParameters(command=sys.executable, args=["-m", "bm25db", "mcp", str(path)])
        async with mcp.Client(command) as client:
            tools = (await client.list_tools()).tools
            index.add({"id": "new", "text": "neap 潮"})
            before = [file.read_bytes() for file in (path, path.with_name(path.name + "-wal"))]
            found = await client.call_tool("search", {"query": "neap"})
            whole = await client.call_tool("get", {"id": "notes/sea.md"})
        assert [file.read_bytes() for file in (path, path.with_name(path.name + "-wal"))] == before
        return tools, json.loads(found.content[0].text), json.loads(whole.content[0].text)

    tools, found, whole = asyncio.run(talk())
    assert [(tool.name, tool.annotations.read_only_hint) for tool in tools] == [
        (name, True) for name in ("search", "get", "list_files")
    ]
    new, tides = found["hits"]
    assert new["snippet"] == "neap 潮"
    assert (tides["path"], tides["line"], tides["heading"], tides["parent"]) == (str(sea), 9, "Tides", "notes/sea.md")
    assert "Wind raises" in whole["text"] and "a week later" in whole["text"]
    assert list(index.log) == []


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGTERM")
def test_the_command_stops_on_a_signal_while_its_input_is_open(index, path):
    command = [sys.executable, "-m", "bm25db", "mcp", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdin.write(b'{"jsonrpc": "2.0", "id": 1, "method": "ping"}\n')
        process.stdin.flush()
        assert json.loads(process.stdout.readline())["id"] == 1
        process.send_signal(signal.SIGTERM)
        assert (process.wait(30), process.stderr.read()) == (130, b"")


def test_a_hit_leads_to_its_passage_and_its_place_in_the_parent(index, sea):
    tools = Tools(index)
    (hit,) = tools("search", query="neap")["hits"]
    assert tools.ids("neap", where={"path": hit["path"]}) == tools.ids("neap", where={"path": "sea.md"}) == [hit["id"]]
    passage = tools("get", id=hit["id"])
    assert "Neap tides" in passage["text"] and "Wind" not in passage["text"]
    assert "outline" not in passage["values"]
    at = passage["values"]["start"] + passage["text"].index("Neap")
    part = tools("get", id=hit["parent"], offset=at, length=4)
    assert (part["text"], part["line"], part["heading"]) == ("Neap", 9, "Tides")


def test_a_long_text_is_read_in_parts(index):
    text = "wävé 🌊 " * 3000 + "lighthouse"
    index.add({"id": 7, "body": text, "notes": ["calm"] * 500, "year": 2024})
    tools = Tools(index)
    parts = [tools("get", id=7, length=9000)]
    while "next_offset" in parts[-1]:
        parts.append(tools("get", id="7", length=9000, offset=parts[-1]["next_offset"]))
    assert ("".join(part["text"] for part in parts), len(parts)) == (text, 3)
    assert parts[0]["values"]["year"] == 2024 and parts[0]["values"]["notes"].endswith("…")
    assert json.loads(tools("get", id=7, key="notes")["text"]) == ["calm"] * 500
    (hit,) = tools("search", query="lighthouse")["hits"]
    assert tools("get", id=7, key=hit["key"], offset=hit["offset"])["text"] == hit["snippet"]


def test_operators_filters_order_and_pages(index):
    index.add_many({"id": n, "text": f"tide {'moon' * (n % 2)}", "day": date(2024, n, 1)} for n in range(1, 6))
    tools = Tools(index)
    assert tools("search", limit=0) == {"total": 5, "hits": []}
    assert tools.ids("tide -moon") == ["2", "4"]
    assert tools.ids(where={"day": {"gte": "2024-04"}}, sort="-day") == ["5", "4"]
    page = tools("search", query="tide", sort="day", limit=2, offset=2, select=["day"])
    assert (page["total"], page["next_offset"], page["hits"][0]["values"]) == (5, 4, {"day": "2024-03-01"})
    assert "next_offset" not in tools("search", query="tide", offset=4)


def test_answers_are_bounded_whatever_the_documents_hold(index):
    wide = {f"{n} {'k' * 400}": "v" * 400 for n in range(100)}
    long = {"title": "tide " * 9000, "text": "x" * 50_000 + " tide", "list": list(range(9000)), "parent": "p" * 50_000}
    index.add_many({"id": f"{n}" + "i" * 4000, **long, **(wide if n == 0 else {})} for n in range(8))
    index.add({"id": "numbers", "list": list(range(9000))})
    tools, seen, page = Tools(index), [], {"next_offset": 0}
    while "next_offset" in page:
        page = tools("search", query="tide xx*", limit=50, offset=page["next_offset"], select=[*long, *wide])
        seen += [hit["id"] for hit in page["hits"]]
    assert seen == index.ids("tide xx*") and len(seen) == 8
    assert tools("get", id="0" + "i" * 4000)["values_left_out"] > 90
    assert tools("get", id="numbers")["next_offset"] == 4000
    assert len(tools.description) < 6000
    with pytest.raises(Refused, match="no key 'nothing'; it has id, title"):
        tools("get", id="0" + "i" * 4000, key="nothing")


def test_bad_arguments_are_named(texts):
    tools = Tools(texts(a="tide"))
    for tool, arguments, message in [
        ("get", {}, "give an `id` or a `path`"),
        ("search", {"sort": "-yaer"}, "no document has a key 'yaer'"),
        ("search", {"query": "tide", "filter": {}}, "unknown argument 'filter'; search takes query, where"),
        ("search", {"query": "tide", "limit": 51}, "limit\n.* less than or equal to 50"),
        ("search", {"query": "tide", "where": {"year": {"$gt": 1}}}, r"unknown operator '\$gt' on 'year'"),
        ("search", {"query": "tide", "where": {"k" * 9000: {}}}, "the condition on 'kkk"),
        ("search", {"query": "tide " * 30_000}, "100,?000"),
        ("search", {"query": "tide", "offset": -1}, "offset"),
        ("get", {"id": __file__}, "there is no document"),
        ("get", {"id": ""}, "an id is"),
        ("get", {"id": "a", "offset": 5}, "past the end: the text has 4 characters"),
        ("get", {"id": "a", "length": 10**6}, "less than or equal to 20000"),
        ("delete" * 9000, {"id": "a"}, "there is no tool 'delete.*; use search, get"),
    ]:
        with pytest.raises(Refused, match=message):
            tools(tool, **arguments)


def test_the_description_has_the_keys_of_the_whole_index(index):
    index.add_many({"id": n, "title": "Tides", "year": 2024} for n in range(300))
    index.add_many({"id": f"m{n}", "sent": date(2024, 1, 1), "to\nall": ["me"]} for n in range(30))
    index.configure(operators={"is:old": {"year": {"lt": 2000}}})
    description = Tools(index).description
    assert "330 documents" in description
    assert 'Keys: title (text), year (number), sent (date), "to\\nall" (list)\n' in description
    assert "Searched fields: title" in description and '"is:old" = {"year":{"lt":2000}}' in description


def test_a_model_is_used_only_if_a_mode_is_named(texts, path):
    def topics(texts):
        return [["car" in text or "automobile" in text, "soup" in text] for text in texts]

    index = texts(a="automobile", b="soup")
    index.embed(topics)
    index.configure(mode="hybrid")
    assert Tools(index, mode="hybrid").ids("car", limit=1) == ["a"]
    with Index(path, readonly=True) as without_model:
        assert Tools(without_model).ids("car soup") == ["b"]
        with pytest.raises(ModelError, match="topics"):
            server(without_model, mode="hybrid")


def test_a_followed_table_that_is_ahead_is_reported(path):
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript("CREATE TABLE notes (id INTEGER PRIMARY KEY, text); INSERT INTO notes (text) VALUES ('tide')")
        engine = create_engine(f"sqlite:///{path}")
        with Index(engine) as index:
            index.follow("notes", ["text"])
        engine.dispose()
        db.execute("INSERT INTO notes (text) VALUES ('tide again')")
    with Index(path, readonly=True) as index:
        tools = Tools(index)
        page = tools("search", query="tide")
        assert (page["total"], page["rows_not_yet_indexed"]) == (1, 1)
        assert tools.ids("tide", source="table notes") == [page["hits"][0]["id"]]
        assert tools("get", id=page["hits"][0]["id"])["text"] == "tide"
        assert tools("get", id=page["hits"][0]["id"])["rows_not_yet_indexed"] == 1


@pytest.mark.parametrize("hiding", [{"where": {"owner": "ann"}}, {"within": ["mine"]}])
def test_both_tools_serve_only_the_documents_that_pass(index, hiding):
    index.add({"id": "mine", "owner": "ann", "text": "tide"})
    index.add_many([{"id": "theirs", "owner": "bob", "text": "The tide is in. " * 20, "bonus": 7}], passages=10)
    tools = Tools(index, **hiding)
    assert tools.ids("tide") == tools.ids() == tools.ids(where={"owner": ["ann", "bob"]}) == ["mine"]
    assert tools("get", id="mine")["text"] == "tide"
    for id in "theirs", "theirs#2":
        with pytest.raises(Refused, match="there is no document"):
            tools("get", id=id)
    with pytest.raises(Refused, match="no document has a key 'bonus'"):
        tools("search", sort="bonus")
    assert "Search 1 documents" in tools.description and "bonus" not in tools.description


def test_both_tools_serve_only_the_keys_in_fields_and_select(index):
    index.add({"id": "a", "title": "Ann", "text": "tide", "notes": "her secret", "year": 2024, "salary": 9})
    tools = Tools(index, fields=["text"], select=["year"])
    (hit,) = tools("search", where={"year": 2024}, select=["notes", "year"])["hits"]
    assert (hit["snippet"], hit["values"], "title" in hit) == ("tide", {"year": 2024}, False)
    assert tools("get", id="a")["values"] == {"year": 2024}
    assert tools.ids("salary:>1") == [] and "notes" not in tools.description
    for arguments in {"where": {"not": {"salary": {"gt": 5}}}}, {"sort": "-salary"}:
        with pytest.raises(Refused, match="'salary' is not served"):
            tools("search", **arguments)
    with pytest.raises(Refused, match="no key 'notes'"):
        tools("get", id="a", key="notes")


@pytest.fixture
def drive(index, tmp_path):
    """Two folders in passages and a list of records. Gives the folder that the two are in."""
    tides = "".join(f"## Tide {n}\n\nThe tide is high, and the next tide is low.\n\n" for n in range(6))
    for name, text in {
        "notes/sea/tides.md": "---\nyear: 2024\n---\n" + tides,
        "notes/seal.md": "A seal comes in with the tide and lies on the sand.",
        "notes/photo.jpg": "",
        "staff/seal.md": "---\nbonus: 7\n---\nThe tide of redundancies.",
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in "notes", "staff":
        index.sync(tmp_path / name, name=name, passages=15)
    index.sync([{"id": 1, "text": "A tide table"}], name="shop")
    return tmp_path.resolve()


def files_of(page):
    return {hit.get("parent", hit["id"]) for hit in page["hits"]}


def test_a_search_keeps_to_a_source_a_folder_or_a_file(index, drive):
    (drive / "inner").mkdir()
    (drive / "inner/a.md").write_text("tide")
    index.sync(drive / "inner", name="notes/inner")
    tools = Tools(index)
    assert 'Sources: notes, "notes/inner", shop, staff\n' in tools.description
    assert files_of(tools("search", query="tide", source="notes")) == {"notes/sea/tides.md", "notes/seal.md"}
    assert tools.ids("tide", source="shop") == ["1"]
    for path in "sea", "./sea/", "notes/sea", "sea/tides.md", str(drive / "notes/sea"):
        assert files_of(tools("search", query="tide", path=path)) == {"notes/sea/tides.md"}
    assert tools.ids("tide", source="staff", path="seal.md") == ["staff/seal.md"]
    assert tools("search", query="tide", path=str(drive))["total"] == 4
    with pytest.raises(Refused, match="no source 'note'; there are notes, notes/inner, shop, staff"):
        tools("search", query="tide", source="note")
    with pytest.raises(Refused, match="no folder or file 'se'"):
        tools("search", query="tide", path="se")


def test_a_file_gives_one_hit_unless_it_is_the_only_one(index, drive):
    tools = Tools(index)
    page = tools("search", query="tide", limit=4)
    first = page["hits"][0]
    assert (page["total"], len(files_of(page)), "next_offset" in page) == (4, 4, False)
    assert (first["matching_passages"], [one["heading"] for one in first["also"]]) == (6, ["Tide 1", "Tide 2"])
    assert len(tools.ids("tide", path=first["path"])) == 6


def test_documents_with_a_parent_of_their_own_are_not_one_file(index):
    index.add_many({"id": n, "text": "tide", "parent": f"task {n % 2}"} for n in range(4))
    index.add_many([{"id": "long", "text": "\n\nThe moon is full. " * 9}], passages=10)
    assert (len(Tools(index).ids("tide")), Tools(index)("list_files")["total"]) == (4, 5)


def test_files_are_listed_once_each(index, drive):
    tools = Tools(index)
    page = tools("list_files", source="notes", limit=2)
    assert (page["total"], page["folders"], page["next_offset"]) == (3, ["sea"], 2)
    assert page["files"][0] == {"id": "notes/photo.jpg", "title": "photo", "name_only": True}
    rest = tools("list_files", source="notes", offset=2)
    assert [one["id"] for one in page["files"][1:] + rest["files"]] == ["notes/sea/tides.md", "notes/seal.md"]
    assert (tools("list_files", path="sea")["total"], tools("list_files")["total"]) == (1, 5)


def test_get_takes_a_path_and_a_line(index, drive):
    tools = Tools(index)
    hit = tools("search", query='"tide 3"')["hits"][0]
    for file in {"path": hit["path"]}, {"path": "sea/tides.md"}, {"id": hit["path"]}, {"id": "notes/sea/tides.md#1"}:
        part = tools("get", **file, line=hit["line"], length=6)
        assert (part["id"], part["line"], part["heading"]) == (hit["parent"], 16, "Tide 3")
    assert tools("get", path=hit["path"], line=1) == tools("get", id=hit["parent"])
    for arguments, message in [
        ({"path": "seal.md"}, "notes/seal.md or staff/seal.md"),
        ({"path": __file__}, "there is no document"),
        ({"path": hit["path"], "line": 99}, "line 99 is past the end"),
        ({"path": hit["path"], "line": 5, "offset": 5}, "without `offset`"),
        ({"id": 1, "line": 1}, "no line numbers"),
    ]:
        with pytest.raises(Refused, match=message):
            tools("get", **arguments)


def test_a_search_that_finds_nothing_says_why(index, drive):
    tools = Tools(index)
    assert tools("search", query="redundancise")["did_you_mean"] == "redundancies"
    assert tools("search", query="tide", where={"year": 1999}) == {"total": 0, "hits": []}
    with pytest.raises(Refused, match=r"no document has a key 'bonsu'; did you mean 'bonus'\?"):
        tools("search", query="tide", where={"bonsu": 7})


@pytest.mark.parametrize("hiding", [{"where": {"id": {"under": "notes"}}}, {"within": ["notes/seal.md"]}])
def test_hidden_documents_give_no_source_file_key_or_respelling(index, drive, hiding):
    tools = Tools(index, **hiding)
    assert "Sources: notes\n" in tools.description and "staff" not in str(tools("list_files"))
    assert tools("search", query="redundancise") == {"total": 0, "hits": []}
    assert tools("get", path="seal.md")["id"] == "notes/seal.md"
    for tool, arguments, message in [
        ("search", {"source": "staff"}, "no source 'staff'; there are notes$"),
        ("list_files", {"source": "shop"}, "no source 'shop'; there are notes$"),
        ("list_files", {"path": str(drive / "staff")}, "no folder or file"),
        ("get", {"path": str(drive / "staff/seal.md")}, "there is no document"),
        ("search", {"where": {"bonus": 7}}, "no document has a key 'bonus'$"),
        ("search", {"where": {"bonsu": 7}}, "no document has a key 'bonsu'$"),
    ]:
        with pytest.raises(Refused, match=message):
            tools(tool, **arguments)


def test_hidden_keys_give_no_title_folder_key_or_respelling(index, drive):
    index.add({"id": "a", "text": "tide", "notes": "confidential", "yeas": 1, "path": "secret/a"})
    tools = Tools(index, fields=["text"], select=["years"])
    assert tools("search", query="confidentail") == {"total": 0, "hits": []}
    assert tools("list_files", path="sea") == {"total": 1, "files": [{"id": "notes/sea/tides.md"}]}
    with pytest.raises(Refused, match=r"no document has a key 'years'$"):
        tools("search", where={"years": 1})
    with pytest.raises(Refused, match="no folder or file"):
        tools("search", path="secret")
