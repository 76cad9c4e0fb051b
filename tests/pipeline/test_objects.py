"""`within`, `objects` and `wait`, on mapped classes."""

import enum
import sqlite3
import subprocess
import sys
import uuid
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal

import pytest
from sqlalchemy import JSON, ForeignKey, Numeric, bindparam, column, create_engine, select, text, tuple_, union
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, aliased, joinedload, mapped_column, relationship

from bm25db import BusyError, DocumentError, Index, OptionError
from bm25db.cli import main
from tests.helpers import found, ids, sql


class Base(DeclarativeBase):
    pass


class Kind(enum.Enum):
    OPEN = 1
    SHUT = 2


class Memo(Base):
    __tablename__ = "memos"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]
    tag: Mapped[str | None]
    kind: Mapped[Kind | None]
    owner: Mapped[uuid.UUID | None]
    sent: Mapped[datetime | None]
    price: Mapped[Decimal | None] = mapped_column(Numeric(5, 2))
    extra: Mapped[dict | None] = mapped_column(JSON)
    grants: Mapped[list["Grant"]] = relationship()


class Chore(Base):
    __tablename__ = "chores"
    key: Mapped[uuid.UUID] = mapped_column("chore_key", primary_key=True)
    text: Mapped[str]


class Grant(Base):
    __tablename__ = "grants"
    id: Mapped[int] = mapped_column(primary_key=True)
    memo_id: Mapped[int | None] = mapped_column(ForeignKey("memos.id"))


ANN, CHORE = uuid.UUID(int=10**30), uuid.UUID(int=0x1E5)
ANNS = select(Memo.id).where(Memo.owner == ANN)


@pytest.fixture
def engine(path):
    sql(path, "PRAGMA journal_mode=WAL")
    engine = create_engine(f"sqlite:///{path}")
    Base.metadata.create_all(engine)
    with Session(engine) as session, session.begin():
        values = {"kind": Kind.OPEN, "owner": ANN, "sent": datetime(2024, 5, 1), "price": Decimal("1.5")}
        session.add(Memo(id=1, text="kayak kayak salary", tag="secret", kind=Kind.SHUT))
        session.add(Memo(id=2, text="red kayak with sails", tag="sea", extra={"a": 1}, **values))
        session.add(Memo(id=3, text="old kayak in the big shed", tag="sea", owner=ANN, grants=[Grant(), Grant()]))
        session.add_all([Chore(key=CHORE, text="wash kayak"), Grant()])
    yield engine
    engine.dispose()


@pytest.fixture
def index(engine):
    with Index(engine) as index:
        index.follow(Memo, ["text", "tag"])
        index.follow(Chore, ["text"], prefix="chore:")
        yield index


@pytest.fixture
def session(engine):
    with Session(engine) as session:
        yield session


@contextmanager
def locked(path, how="IMMEDIATE"):
    with closing(sqlite3.connect(path)) as db:
        db.execute(f"BEGIN {how}")
        yield


def shows_only_2_and_3(index, **options):
    results = index.search("kayak", limit=1, total=True, facets="tag", pin=1, **options)
    assert (ids(results), results.total, results.facets) == (["2"], 2, {"tag": {"sea": 2}})
    assert index.ids("kayak", **options) == index.ids(sort="id", **options) == ["2", "3"]
    assert index.count(**options) == 2
    assert ids(index.similar(2, **options)) == ["3"]
    assert ids(index.request({"query": {"match": {"text": "kayak"}}}, **options)) == ["2", "3"]
    with pytest.raises(DocumentError, match="no document '1'"):
        index.explain("salary", 1, **options)
    assert index.suggest("sa", **options) == ["sails"]
    assert index.suggest("tag:se", **options) == ["tag:sea"]
    assert (index.correct("salery", **options), index.correct("kayek", **options)) == (None, "kayak")


@pytest.mark.parametrize("within", [ANNS, [2, "3", 99], [ANNS.where(Memo.id == 2), 3]])
def test_within_holds_everywhere(index, within):
    index.log.enable()
    shows_only_2_and_3(index, within=within)
    assert found(index, within=within) == {"2", "3"}
    index.embed(lambda texts: [[1, len(text)] for text in texts])
    for mode in "semantic", "hybrid":
        assert found(index, "salary", mode=mode, within=within, min_similarity=-1) == {"2", "3"}
        assert ids(index.similar(2, mode=mode, within=within)) == ["3"]


@pytest.mark.parametrize("nothing", [[], set(), ANNS.where(Memo.id.in_([]))])
def test_an_empty_within_matches_nothing(index, nothing):
    assert index.search("kayak", pin=1, within=nothing) == index.suggest("ka", within=nothing) == []
    assert index.count(within=nothing) == 0


@pytest.mark.parametrize(
    "condition",
    [
        Memo.kind == Kind.OPEN,
        Memo.kind.in_([Kind.OPEN]) & Memo.owner.in_([ANN, CHORE]),
        Memo.sent == datetime(2024, 5, 1),
        Memo.price == Decimal("1.50"),
        Memo.extra["a"].as_integer() == 1,
        tuple_(Memo.kind, Memo.owner).in_([(Kind.OPEN, ANN)]),
        Memo.kind == bindparam("odd name.[1]", Kind.OPEN),
        Memo.kind == bindparam("kind", Kind.OPEN, literal_execute=True),
        Memo.text.like("%sails") & (Memo.id % 2 == 0),
        Memo.text.regexp_match("^red"),
    ],
)
def test_a_select_may_have_parameters_of_any_type(index, condition):
    assert index.ids(within=select(Memo.id).where(condition)) == ["2"]


def test_a_select_names_its_table(index, session):
    assert index.ids(within=select(Chore.key)) == [f"chore:{CHORE.hex}"]
    assert index.ids(within=select(Grant.memo_id)) == ["3"]
    assert index.count(within=select(aliased(Memo).id.label("x"))) == index.count(within=session.query(Memo.id)) == 3
    assert index.count(within=union(select(Grant.memo_id), ANNS)) == 2
    assert index.count(within=select(ANNS.cte().c.id)) == 2
    plain = text("SELECT id FROM memos WHERE tag = :tag -- why").bindparams(tag="sea").columns(column("id"))
    for wrong, cause in [
        (select(Grant.id), "not of grants.id"),
        (select(Memo), "one column"),
        (union(ANNS, select(Chore.key)), "whose keys"),
        (plain, "whose keys"),
        (Memo.id == 1, "takes ids, or a select"),
        (select(Memo.id).where(Memo.id == bindparam("unset")), "unset"),
        (select(Memo.id).where(text("nonsense")), "no such column"),
    ]:
        with pytest.raises(OptionError, match=cause):
            index.search("kayak", within=wrong)
    index.unfollow(Chore)
    assert index.count(within=plain) == 2


def test_a_select_sees_the_sessions_rows_and_no_stranger_with_their_id(index, session):
    index.add({"id": 5, "text": "kayak"})
    session.add_all([Memo(id=4, text="kayak", owner=ANN), Memo(id=5, text="kayak", owner=ANN)])
    assert found(index.using(session), "kayak", within=ANNS) == {"2", "3", "4"}


def test_ids_cover_passages_and_may_be_uuids():
    with Index(":memory:") as index:
        index.add_many([{"id": id, "text": "kayak one. " * 20} for id in (str(ANN), "b")], passages=20)
        assert {id.partition("#")[0] for id in index.ids("kayak", within=iter([ANN]))} == {str(ANN)}
        assert index.count(within=ANN) == len(index) / 2 > 1
        with pytest.raises(OptionError, match="follows a table"):
            index.search(within=ANNS)
        with pytest.raises(OptionError, match="follows a table"):
            index.search("kayak").objects(Session())


def test_objects_come_in_order_also_after_reopening(index, engine, session, path):
    index.add({"id": 77, "text": "kayak"})
    with Index(engine, readonly=True) as reopened:
        results = reopened.search("kayak", select=[])
    sql(path, "INSERT INTO memos (id, text) VALUES (77, 'no hit')")
    sql(path, "DELETE FROM memos WHERE id = 2")
    assert [one.text[:4] for one in results.objects(session)] == [
        {"1": "kaya", "3": "old ", f"chore:{CHORE.hex}": "wash"}[id] for id in ids(results) if id not in ("2", "77")
    ]
    assert [chore.key for chore in results.objects(session, Chore)] == [CHORE]
    memos = results.objects(session, select(Memo).options(joinedload(Memo.grants)))
    assert [len(vars(memo)["grants"]) for memo in memos] == [0, 2]
    for wrong, cause in (Grant, "maps none"), (str, "mapped classes"), (select(Memo.id), "mapped classes"):
        with pytest.raises(OptionError, match=cause):
            results.objects(session, wrong)


def test_objects_have_keys_of_any_kind_and_a_class_that_is_not_in_doubt(engine, session, path):
    sql(path, "CREATE TABLE oddities (id PRIMARY KEY, text)")
    for key in 7, 2.5, b"\xab", "", "a\0b", "9" * 30:
        sql(path, "INSERT INTO oddities VALUES (?, 'kayak')", key)

    def mapped():
        class Base(DeclarativeBase):
            pass

        class Oddity(Base):
            __tablename__ = "oddities"
            id: Mapped[str] = mapped_column(primary_key=True)

        return Oddity

    with Index(engine) as index:
        index.follow("oddities", ["text"])
        with pytest.raises(OptionError, match="no class"):
            index.search("kayak").objects(session)
        _first, second = mapped(), mapped()
        with pytest.raises(OptionError, match="several classes"):
            index.search("kayak").objects(session)
        index.follow(second, ["text"])
        assert [type(one) for one in index.search("kayak").objects(session)] == [second] * 6


@pytest.mark.parametrize("journal", ["wal", "delete"])
def test_a_search_that_does_not_wait_hides_deleted_rows(index, engine, path, journal):
    engine.dispose()
    sql(path, f"PRAGMA journal_mode={journal}")
    sql(path, "DELETE FROM memos WHERE id = 1")
    sql(path, "DELETE FROM chores")
    for words in "canoe", "raft":
        sql(path, "REPLACE INTO memos (id, text) VALUES (4, ?)", words)
    with locked(path), Index(engine, readonly=True) as readonly:
        for one in index, readonly:
            shows_only_2_and_3(one, wait=False)
            assert one.search("raft", wait=False).pending == 3
    results = index.search("raft", wait=False)
    assert (ids(results), results.pending) == (["4"], 0)


def test_a_deleted_row_stays_hidden_when_another_takes_its_key(index, path):
    for _ in range(2):
        sql(path, "DELETE FROM memos WHERE id = 1")
        sql(path, "INSERT INTO memos (id, text, owner) VALUES (1, 'raft', ?)", ANN.hex)
    with locked(path):
        shows_only_2_and_3(index, within=ANNS, wait=False)
    assert index.ids("raft", within=ANNS, wait=False) == ["1"]
    sql(path, "UPDATE memos SET tag = 'sea'")
    with locked(path):
        assert index.ids("raft", wait=False) == ["1"]


def test_the_command_line_says_how_many_rows_it_did_not_wait_for(index, path, capsys):
    sql(path, "DELETE FROM memos WHERE id = 1")
    with locked(path), pytest.raises(SystemExit):
        main(["search", str(path), "kayak", "--no-wait", "--json"])
    assert capsys.readouterr().err == "Rows that are not indexed yet: 1\n"


def test_without_a_log_neither_readers_nor_a_commit_are_waited_for(index, engine, path):
    engine.dispose()
    sql(path, "PRAGMA journal_mode=DELETE")
    sql(path, "DELETE FROM memos WHERE id = 1")
    with closing(sqlite3.connect(path)) as reading:
        reading.execute("BEGIN").execute("SELECT * FROM memos").fetchall()
        assert index.search("salary", wait=False).pending == 1
    with locked(path, "EXCLUSIVE"), pytest.raises(BusyError, match="journal_mode=WAL"):
        index.search("kayak", wait=False)
    assert index.search("salary", wait=False).pending == 0


@pytest.mark.parametrize(("rows", "words"), [(250, 1), (3, 30_000)])
def test_a_long_backlog_is_taken_in_steps(index, session, rows, words):
    session.add_all(Memo(text="raft " * words) for _ in range(rows))
    session.commit()
    steps = [index.search("raft", total=True, wait=False) for _ in range(3)]
    assert [step.total + step.pending for step in steps] == [rows] * 3
    assert steps[0].pending > steps[1].pending > steps[2].pending == 0
    assert index.check() == []


def test_a_backlog_that_is_left_at_exit_is_indexed(index, path):
    sql(path, "INSERT INTO memos (text) VALUES (?)", "raft " * 10)
    program = """
import sys, bm25db
from bm25db.store.postings import inversion
inversion._SLICE = 4  # So that these words are many.
index = bm25db.Index(sys.argv[1])
index.add({"id": "written"})
"""
    assert subprocess.run([sys.executable, "-c", program, path], capture_output=True).stderr == b""
    assert sql(path, "SELECT count(*) FROM bm25db_queue") == [(0,)]


def test_a_search_that_does_not_wait_leaves_large_merges_to_others(index, path):
    index.add_many({"id": f"x{n}", "text": "raft"} for n in range(1500))
    sql(path, "INSERT INTO memos (text) SELECT 'raft' FROM bm25db_documents, (VALUES (1), (2))")
    index.search("raft")
    sql(path, "DELETE FROM memos WHERE id % 2")
    while index.search("raft", wait=False).pending:
        pass
    assert sql(path, "SELECT max(dead) FROM bm25db_segments")[0][0] > 1500


@pytest.mark.parametrize(
    "unseen",
    [
        ["DROP TRIGGER bm25db_after_delete_memos", "DELETE FROM memos WHERE id = 1"],
        ["REPLACE INTO memos (id, text) VALUES (9, 'KAYAK KAYAK SALARY')"],
    ],
)
def test_rows_that_went_without_a_trigger_are_hidden_too(index, path, unseen):
    sql(path, "CREATE UNIQUE INDEX by_text ON memos (lower(text))")
    assert index.ids("salary") == ["1"]
    for statement in unseen:
        sql(path, statement)
    with locked(path):
        results = index.search("salary", wait=False)
    assert results == [] and results.pending
