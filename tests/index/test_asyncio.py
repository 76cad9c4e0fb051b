import asyncio
import threading

import pytest
from sqlalchemy import create_engine, event, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from bm25db import BusyError, Index, OptionError
from tests.helpers import ids, sql

pytest.importorskip("aiosqlite")
orm = pytest.importorskip("sqlalchemy.ext.asyncio", exc_type=ImportError)


class Base(DeclarativeBase):
    pass


class Post(Base):
    __tablename__ = "posts"
    id: Mapped[int] = mapped_column(primary_key=True)
    text: Mapped[str]


@pytest.fixture(params=["wal", "delete"])
def run(path, request):
    """Runs a coroutine function with an index, on an async engine with one committed post, and that engine."""
    sql(path, f"PRAGMA journal_mode={request.param}")
    sql(path, "CREATE TABLE posts (id INTEGER PRIMARY KEY, text)")
    sql(path, "INSERT INTO posts VALUES (1, 'red kayak')")

    async def main(test):
        engine = orm.create_async_engine(f"sqlite+aiosqlite:///{path}")
        try:
            with Index(engine) as index:
                async with engine.begin() as connection:
                    await index.using(connection).follow(Post, ["text"])
                await asyncio.wait_for(test(index, engine), 20)
                assert index.check() == []
        finally:
            await engine.dispose()

    return lambda test: asyncio.run(main(test))


def test_a_search_sees_its_sessions_rows_and_no_others(run):
    async def test(index, engine):
        async with orm.AsyncSession(engine) as mine, orm.AsyncSession(binds={Base: engine}) as other:
            mine.add(post := Post(text="kayak"))
            results = await index.using(mine).search("kayak", within=select(Post.id).where(Post.id > 1))
            assert await results.objects(mine) == [post]
            assert await index.using(other).ids("kayak") == await asyncio.to_thread(index.ids, "kayak") == ["1"]
            await mine.rollback()
            assert await index.using(mine).run(len) == 1

    run(test)


def test_the_loop_goes_on_while_a_search_waits_for_another_task(run, path):
    async def test(index, engine):
        sql(path, "UPDATE posts SET text = 'blue kayak'")
        async with orm.AsyncSession(engine) as writing, orm.AsyncSession(engine) as reading:
            writing.add(Post(text="blue raft"))
            await writing.flush()
            assert (await index.using(reading).search("blue", wait=False)).pending == 1
            with pytest.raises(BusyError, match="stop the event loop"):
                index.search("blue")
            search = asyncio.create_task(index.using(reading).count("blue"))
            await asyncio.sleep(0.05)
            assert not search.done()
            await writing.commit()
            assert await search == 2

    run(test)


def test_many_tasks_write_and_search(run):
    async def test(index, engine):
        sessions = orm.async_scoped_session(orm.async_sessionmaker(engine), asyncio.current_task)

        async def task(number):
            sessions.add(Post(text=f"word{number}"))
            results = await index.using(sessions).search(f'"word{number}"')
            assert [post.text for post in await results.objects(sessions)] == [f"word{number}"]
            await (sessions.commit() if number % 2 else sessions.rollback())
            await sessions.remove()

        await asyncio.gather(*map(task, range(8)))
        assert len(index) == 5

    run(test)


def test_a_cancelled_write_is_rolled_back_with_its_session(run):
    async def test(index, engine):
        began, cancelled = threading.Event(), threading.Event()

        def documents():
            began.set()
            assert cancelled.wait(20)
            yield {"id": "late", "text": "kayak"}

        async def write():
            async with orm.AsyncSession(engine) as session:
                session.add(Post(text="kayak"))
                await index.using(session).add_many(documents())

        task = asyncio.create_task(write())
        await asyncio.to_thread(began.wait)
        task.cancel()
        await asyncio.sleep(0.01)
        cancelled.set()
        await asyncio.wait([task])
        assert index.ids("kayak") == ["1"]

    run(test)


def test_run_sync_and_events_get_plain_methods(run, path):
    async def test(index, engine):
        plain = create_engine(f"sqlite:///{path}")
        with Index(plain) as on_plain_engine:
            async with orm.AsyncSession(engine) as session:
                note = {"id": "flushed", "text": "raft"}
                event.listen(session.sync_session, "after_flush", lambda one, _: index.using(one).add(note))
                session.add(Post(text="big raft"))
                results = await session.run_sync(lambda one: on_plain_engine.using(one).search("raft"))
                assert ids(results) == ["flushed", "2"]
                with pytest.raises(AttributeError, match="through `run"):
                    await session.run_sync(lambda one: index.using(one).transaction())
        plain.dispose()

    run(test)


def test_what_cannot_work_says_why(run, tmp_path):
    async def test(index, engine):
        with pytest.raises(OptionError, match="name a file"):
            Index(orm.create_async_engine("sqlite+aiosqlite://"))
        other = orm.create_async_engine(f"sqlite+aiosqlite:///{tmp_path}/other.db")
        async with other.connect() as connection:
            with pytest.raises(OptionError, match="that holds the index"):
                await index.using(connection).count()
            with Index(":memory:") as alone, pytest.raises(OptionError, match="application's engine"):
                await alone.using(connection).count()
        await other.dispose()
        with pytest.raises(OptionError, match="not AsyncEngine"):
            index.using(engine)

    run(test)
