"""Following related rows, and the Python types of followed values."""

import enum
import random
import sqlite3
from contextlib import closing, suppress
from datetime import date
from decimal import Decimal
from uuid import UUID

import pytest
import sqlalchemy
from alembic.migration import MigrationContext
from alembic.operations import Operations
from sqlalchemy import CHAR, JSON, Column, ForeignKey, Numeric, Table
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from bm25db import Index, OptionError
from tests.helpers import found, scores, sql

ANN = UUID("0190c1d2-aaaa-7bbb-8ccc-00000000000a")


class Status(enum.Enum):
    OPEN = "open"
    DONE = "done"


class Base(DeclarativeBase):
    pass


links = Table(
    "links",
    Base.metadata,
    Column("mail_id", ForeignKey("mails.id"), primary_key=True),
    Column("label_id", ForeignKey("labels.id"), primary_key=True),
)


class Person(Base):
    __tablename__ = "people"
    id: Mapped[UUID] = mapped_column(primary_key=True)
    name: Mapped[str] = mapped_column("full_name")


class Label(Base):
    __tablename__ = "labels"
    id: Mapped[int] = mapped_column(primary_key=True)
    name: Mapped[str]
    uses: Mapped[int | None]


class Mail(Base):
    __tablename__ = "mails"
    id: Mapped[int] = mapped_column(primary_key=True)
    subject: Mapped[str]
    status: Mapped[Status | None]
    price: Mapped[Decimal | None] = mapped_column(Numeric(10, 2))
    digest: Mapped[str | None] = mapped_column(CHAR(32))
    extra = mapped_column(JSON)
    sender_id: Mapped[UUID | None] = mapped_column(ForeignKey("people.id"))
    parent_id: Mapped[int | None] = mapped_column(ForeignKey("mails.id"))
    sender: Mapped[Person | None] = relationship()
    parent: Mapped["Mail | None"] = relationship(remote_side=id, back_populates="replies")
    replies: Mapped[list["Mail"]] = relationship(back_populates="parent")
    labels: Mapped[list[Label]] = relationship(secondary=links)
    open_replies: Mapped[list["Mail"]] = relationship(
        primaryjoin="and_(Mail.id == remote(Mail.parent_id), remote(Mail.status) == 'OPEN')", viewonly=True
    )


@pytest.fixture
def engine(path):
    return sqlalchemy.create_engine(f"sqlite:///{path}", poolclass=sqlalchemy.NullPool)


@pytest.fixture
def index(engine):
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        work, home = Label(id=2, name="work"), Label(id=1, name="home")
        first = Mail(id=1, subject="leak", sender=Person(id=ANN, name="Ann"), labels=[work, home], status=Status.OPEN)
        first.price, first.digest, first.extra = Decimal("9.90"), ANN.hex, 5
        session.add(Mail(id=2, subject="fixed", parent=first, labels=[work], status=Status.DONE, price=9))
        session.commit()
    with Index(engine, fields={"subject": 1, "sender.name": 2, "labels.name": 1}) as index:
        yield index


def test_relationships_are_searched_filtered_and_counted_under_their_paths(index, path):
    index.follow(Mail, ["subject", "sender.name", "labels.name", "replies.subject", "parent.sender.name"])
    assert index.get(1) == {
        "id": 1,
        "subject": "leak",
        "sender": {"name": "Ann"},
        "labels": [{"name": "home"}, {"name": "work"}],
        "replies": [{"subject": "fixed"}],
        "parent": None,
    }
    sql(path, "UPDATE labels SET name = 'office' WHERE id = 2")
    sql(path, "UPDATE people SET full_name = 'Anna'")
    assert found(index, "anna", fields={"sender.name": 2}) == found(index, where={"labels.name": "home"}) == {"1"}
    assert found(index, where={"parent.sender.name": "Anna"}) == {"2"}
    sql(path, "DELETE FROM links WHERE mail_id = 2")
    assert index.search("leak fixed", facets=["labels.name"]).facets == {"labels.name": {"home": 1, "office": 1}}
    assert (found(index, "office"), index.check()) == ({"1"}, [])
    index.unfollow(Mail)
    assert (
        sql(path, "SELECT name FROM sqlite_master WHERE type = 'trigger'")
        == sql(path, "SELECT * FROM bm25db_joins")
        == []
    )


def test_only_the_rows_concerned_are_queued_and_only_once(index, path):
    index.follow(Mail, ["labels.name"])
    sql(path, "UPDATE labels SET uses = 1")
    for name in "abc":
        sql(path, "UPDATE labels SET name = ? WHERE id = 1", name)
    assert sql(path, "SELECT source, key FROM bm25db_queue") == [("mails", 1)]


@pytest.mark.parametrize("table", ["mails", "links", "labels"])
def test_a_migration_can_rebuild_any_of_the_tables(index, engine, path, table):
    index.follow(Mail, ["labels.name"])
    with (
        engine.begin() as connection,
        Operations(MigrationContext.configure(connection)).batch_alter_table(table, recreate="always") as batch,
    ):
        batch.add_column(Column("more", CHAR))
    for name in "office", "bureau":
        sql(path, "UPDATE labels SET name = ? WHERE id = 2", name)
        assert found(index, name) == {"1", "2"}
    sql(path, "DROP TABLE labels")
    with pytest.raises(OptionError, match="'labels' is gone; `follow` 'mails' anew"):
        index.search("office")


def test_following_other_columns_keeps_the_vectors(index):
    embedded = []
    index.follow(Mail, ["subject"])
    index.embed(lambda texts: embedded.extend(texts) or [[1, len(text)] for text in texts])
    embedded.clear()
    index.follow(Mail, ["subject", "status"])
    assert (found(index, where={"status": Status.DONE}), embedded) == ({"2"}, [])


@pytest.mark.parametrize(
    ("columns", "joins", "cause"),
    [
        (["labels"], None, "as in 'labels.name'"),
        (["labels.nam"], None, "'labels' has no column 'nam'"),
        (["tags.name"], None, "no relationship or foreign key leads from 'mails' to 'tags'"),
        (["mails.subject"], None, r"several foreign keys .*\['mails.parent_id = mails.id'\]"),
        (["open_replies.subject"], None, "Mail.open_replies cannot be followed"),
        (["sender_id", "sender_id.full_name"], None, "both a column and related rows"),
        (["parent." * 40 + "subject"], None, "limit of 32 joins"),
        (["a.name"], {"a": ["labels.id = mails.id"]}, "leads from 'mails' to the next table"),
        (["a.name"], {"a": []}, "leads from 'mails' to the next table"),
        (["a.name"], {"a": ["mails.id = tags.id"]}, "no table 'tags'"),
        (["a.name"], {"a": ["mails.id = labels.id; DROP TABLE mails"]}, "no column 'id; DROP"),
        (["subject"], {"a": ["mails.id = labels.id"]}, "no column's path"),
        (["subject"], ["a"], "joins is a mapping"),
    ],
)
def test_what_cannot_be_followed_is_named(index, columns, joins, cause):
    with pytest.raises(OptionError, match=cause):
        index.follow(Mail, columns, joins=joins)


@pytest.mark.parametrize("table", [Mail, Mail.__table__])
def test_mapped_values_have_their_types(index, table):
    for _ in range(2):
        index.follow(table, ["status", "price", "digest", "extra", "sender_id", "sender.id"])
    values = {"status": "open", "price": Decimal("9.90"), "digest": ANN.hex, "extra": 5, "sender_id": ANN}
    assert repr(index.get(1)) == repr({"id": 1, **values, "sender": {"id": ANN}})
    for where in {"status": Status.OPEN}, {"sender.id": ANN}, {"sender_id": ANN.hex}, {"price": {"gt": Decimal("9.5")}}:
        assert found(index, where=where) == {"1"}


def test_a_member_finds_its_name_in_a_table_that_is_followed_by_name(index):
    index.follow("mails", ["status"])
    assert (index.get(1)["status"], found(index, where={"status": Status.OPEN})) == ("OPEN", {"1"})


def test_djangos_tables_and_types(engine, path):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(f"""
            CREATE TABLE "app_tag" ("id" char(32) NOT NULL PRIMARY KEY, "day" date);
            CREATE TABLE "app_doc" ("id" integer NOT NULL PRIMARY KEY AUTOINCREMENT, "read" bool, "price" decimal,
                "owner" char(32), "data" text NULL CHECK ((JSON_VALID("data") OR "data" IS NULL)), "text" text);
            CREATE TABLE "app_doc_tags" ("id" integer PRIMARY KEY, "doc_id" bigint REFERENCES "app_doc" ("id"),
                "tag_id" char(32) REFERENCES "app_tag" ("id"));
            INSERT INTO app_doc VALUES (1, 1, '9.99', '{ANN.hex}', '{{"a": [1]}}', '[1]'),
                (2, 'no', 'free', 'x', NULL, '');
            INSERT INTO app_tag VALUES ('{ANN.hex}', '2024-01-31');
            INSERT INTO app_doc_tags VALUES (1, 1, '{ANN.hex}');
        """)
    with Index(engine) as index:
        index.follow("app_doc", ["read", "price", "owner", "data", "text", "tags.day"])
        assert repr([list(document.values()) for document in index]) == repr(
            [
                [1, True, Decimal("9.99"), ANN, {"a": [1]}, "[1]", [{"day": date(2024, 1, 31)}]],
                [2, "no", "free", "x", None, "", []],
            ]
        )


SCHEMA = """
    CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT, code UNIQUE,
        boss_id REFERENCES people ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE boxes (site INTEGER, number INTEGER, name TEXT, PRIMARY KEY (site, number)) WITHOUT ROWID;
    CREATE TABLE mails (id INTEGER PRIMARY KEY, name TEXT, code UNIQUE, site, number, topic TEXT,
        sender_id INTEGER REFERENCES people ON DELETE CASCADE ON UPDATE CASCADE,
        parent_id INTEGER REFERENCES mails ON DELETE CASCADE ON UPDATE SET NULL,
        FOREIGN KEY (site, number) REFERENCES boxes ON DELETE SET NULL ON UPDATE CASCADE);
    CREATE TABLE labels (id INTEGER PRIMARY KEY, name TEXT);
    CREATE UNIQUE INDEX label_names ON labels (lower("name") DESC) WHERE id > 1;
    CREATE TABLE links (mail_id TEXT REFERENCES mails ON DELETE CASCADE ON UPDATE CASCADE,
        label_id REFERENCES labels ON DELETE CASCADE ON UPDATE CASCADE);
    CREATE TABLE files (mail_id INTEGER REFERENCES mails ON DELETE CASCADE, name TEXT, code UNIQUE);
    CREATE TABLE topics (topic TEXT COLLATE NOCASE PRIMARY KEY, name TEXT);
"""
PATHS = ["name", "sender.name", "sender.boss.name", "boxes.name", "labels.name", "files.name", "parent.labels.name"]
PATHS += ["replies.name", "about.name"]
JOINS = {"replies": ["mails.id = mails.parent_id"], "about": ["mails.topic = topics.topic"]}


def expected_documents(db):
    """Written without the index's code, one query for each value."""

    def many(tables, *values):
        return [{"name": name} for (name,) in db.execute(f"SELECT name FROM {tables}", values)]

    def one(tables, *values):
        return next(iter(many(tables, *values)), None)

    def labels(id):
        return many("labels WHERE id IN (SELECT label_id FROM links WHERE mail_id = ?) ORDER BY id", id)

    for id, name, _, site, number, topic, sender, parent in db.execute("SELECT * FROM mails").fetchall():
        person = one("people WHERE id = ?", sender)
        boss = one("people WHERE id = (SELECT boss_id FROM people WHERE id = ?)", sender)
        yield {
            "id": id,
            "name": name,
            "sender": person and person | {"boss": boss},
            "boxes": one("boxes WHERE site = ? AND number = ?", site, number),
            "labels": labels(id),
            "files": many("files WHERE mail_id = ? ORDER BY rowid", id),
            "parent": one("mails WHERE id = ?", parent) and {"labels": labels(parent)},
            "replies": many("mails WHERE parent_id = ? ORDER BY id", id),
            "about": one("topics WHERE topic = ?", topic),
        }


def random_statement(rng, db):
    def value(column):
        if column in ("name", "topic"):
            return rng.choice(["'oak'", "'Oak'", "'elm'", "'ash'", "'fir'"])
        return rng.choice(["1", "2", "NULL"] if column in ("site", "number") else ["1", "2", "3", "4", "NULL"])

    table = rng.choice(["people", "boxes", "mails", "mails", "labels", "links", "files", "topics"])
    columns = [row[1] for row in db.execute(f"PRAGMA table_info({table})")]
    changed, tested = rng.choices(columns, k=2)
    conflict, where = rng.choice(["REPLACE", "REPLACE", "IGNORE", "FAIL", "ABORT"]), f"{tested} IS {value(tested)}"
    insert = f"INSERT OR {conflict} INTO {table} VALUES ({', '.join(map(value, columns))})"
    update = f"UPDATE OR {conflict} {table} SET {changed} = {value(changed)} WHERE {where}"
    upsert = f"{insert} ON CONFLICT DO UPDATE SET {changed} = {value(changed)}"
    return rng.choice([insert, insert, insert, upsert, update, update, update, f"DELETE FROM {table} WHERE {where}"])


@pytest.mark.parametrize(("seed", "foreign_keys"), [(1, "ON"), (2, "OFF")])
def test_random_sql_always_agrees_with_a_fresh_index(seed, foreign_keys):
    rng, engine = random.Random(seed), sqlalchemy.create_engine("sqlite://", poolclass=sqlalchemy.StaticPool)
    db = engine.raw_connection().driver_connection
    db.executescript(f"PRAGMA foreign_keys = {foreign_keys}; {SCHEMA}")

    def sometimes_compare(index):
        if rng.random() < 0.4:  # Otherwise the changes pile up.
            assert sorted(index, key=lambda document: document["id"]) == list(expected_documents(db))

    with Index(engine, fields=PATHS[:5]) as index, engine.connect() as connection:
        index.follow("mails", PATHS, joins=JOINS)
        for step in range(1, 201):
            transaction = connection.begin()
            for _ in range(rng.randint(1, 8)):
                with suppress(sqlite3.IntegrityError):
                    db.execute(random_statement(rng, db))
            sometimes_compare(index.using(connection))
            transaction.rollback() if rng.random() < 0.2 else transaction.commit()
            sometimes_compare(index)
            if step % 50 == 0:
                with Index(":memory:", fields=PATHS[:5]) as fresh:
                    fresh.add_many(expected_documents(db))
                    options = {"facets": PATHS, "limit": None}
                    ours, theirs = (one.search("oak elm ash fir", **options) for one in (index, fresh))
                    assert (scores(ours), ours.facets) == (pytest.approx(scores(theirs)), theirs.facets)
        assert index.check() == []
    engine.dispose()
