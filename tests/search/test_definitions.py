"""The place that defines a name comes first."""

import pytest

from bm25db import Index


def bonus(index, query, id, **options):
    return "definition bonus" in str(index.explain(query, id, **options))


@pytest.fixture
def index():
    with Index(":memory:") as index:
        yield index


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("read_tide", "class Port:\n    async def read_tide(self):\n        pass"),
        ("Harbour", "class Harbour:"),
        ("__moor__", "é 港\r\ndef __moor__(self):\r\n    pass"),
        ("readTide", "export default function readTide (port) {"),
        ("readTide", "class A {\n  async readTide (port, unit = 'm') {\n  }\n}"),
        ("readTide", "const readTide = async (port) => {"),
        ("ReadTide", "func (p *Port) ReadTide(at int) error {"),
        ("read_tide", "pub(crate) fn read_tide<T>(at: T) -> u8 {"),
        ("read_tide", "static int *read_tide(struct port *port,\n\t\tint at)\n{"),
        ("readTide", "    public List<Tide> readTide(int at) throws IOException {"),
        ("read_tide", "  def read_tide\n    3\n  end"),
        ("read_tide", "ports.read_tide(port, at=None)\nReturn the height."),
        ("HIGH_WATER", "ports.HIGH_WATER\nThe highest level."),
        ("read_tide", "### `read_tide(port)`\n\nReturn the height."),
    ],
)
def test_a_definition_ranks_above_uses_and_a_list_of_contents(index, name, text):
    index.add({"id": "defines", "text": f"Some words about the sea.\n{text}"})
    index.add({"id": "uses", "text": f"x = {name}(1)\nif ({name}(2)) {{\n  {name}(3);"})
    index.add({"id": "contents", "text": f"The list of what follows\n{name}()\nother()\nthird()"})
    assert index.ids(name)[0] == "defines"
    assert [bonus(index, name, id) for id in ("defines", "uses", "contents")] == [True, False, False]
    assert index.explain(name, "defines").value == pytest.approx(index.search(name)[0].score)


def test_only_the_whole_name_in_a_searched_field_gains(index):
    index.add({"id": 1, "text": "def read_high_tide(port):", "note": "read_high_tide"})
    queries = "read_high_tide", "read_high", "high_tide", "read", "tide", "port", "read high tide"
    assert [query for query in queries if bonus(index, query, 1)] == ["read_high_tide"]
    assert not bonus(index, "read_high_tide", 1, fields={"note": 1})


def test_a_title_ranks_above_a_definition(index):
    index.add({"id": "title", "title": "Tides", "text": "Tides rise and fall."})
    index.add({"id": "defines", "title": "Ports", "text": "def tides(port):"})
    assert index.ids("tides") == ["title", "defines"]


def test_a_definition_adds_no_word(index):
    index.add({"id": 1, "text": "def moor(boat):"})
    assert index.ids("(1)") == index.ids("1", prefix=True) == index.suggest("1") == []
    assert index.stats()["terms"] == 3


def test_the_bonus_follows_edits(index):
    index.add_many({"id": at, "text": "word " * at + "\ndef read_tide(port):"} for at in range(250, 260))
    index.add({"id": 255, "text": "x = read_tide(port)"})
    index.optimize()
    index.check()
    assert [at for at in range(250, 260) if not bonus(index, "read_tide", at)] == [255]


def test_code_is_cut_at_its_definitions(index, tmp_path):
    body = "    level = level + 1\n" * 4
    (tmp_path / "port.py").write_text(f"import sea\n\ndef moor(boat):\n{body}\n# Slow.\n@cache\ndef sail():\n{body}")
    index.sync(tmp_path, passages=40)
    moor, sail = (index.search(name)[0].document for name in ("moor", "sail"))
    assert (moor["heading"], moor["line"], moor["text"]) == ("moor", 3, f"def moor(boat):\n{body}".rstrip())
    assert (sail["heading"], sail["line"]) == ("sail", 9) and sail["text"].startswith("# Slow.\n@cache")
