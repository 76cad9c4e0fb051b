"""These fail when a private name of SQLAlchemy or aiosqlite moves."""

import asyncio
import threading

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column
from sqlalchemy.util import greenlet_spawn

from bm25db.store.sqlite.internals import all_mappers, is_flushing, run_in_aiosqlite


class Base(DeclarativeBase):
    pass


class Probe(Base):
    __tablename__ = "probes"
    id: Mapped[int] = mapped_column(primary_key=True)


def test_a_mapped_class_is_found():
    assert sa.inspect(Probe) in all_mappers()


def test_a_flush_is_noticed():
    engine, seen = sa.create_engine("sqlite://"), []
    Base.metadata.create_all(engine)
    with Session(engine) as session:
        sa.event.listen(session, "after_flush", lambda *_: seen.append(is_flushing(session)))
        session.add(Probe())
        session.flush()
        assert (seen, is_flushing(session)) == ([True], False)
    engine.dispose()


def test_work_runs_on_the_thread_and_connection_of_aiosqlite():
    aiosqlite = pytest.importorskip("aiosqlite")

    def work(db):
        return threading.current_thread() is threading.main_thread(), db.execute("SELECT * FROM own").fetchall()

    async def main():
        async with aiosqlite.connect(":memory:") as driver:
            await driver.execute("CREATE TABLE own AS SELECT 7")
            return await greenlet_spawn(run_in_aiosqlite, driver, work)

    assert asyncio.run(main()) == (False, [(7,)])
