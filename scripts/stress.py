"""Kill writers at random moments, then run four at once beside searching threads. Exits 1 if anything is lost.

    python scripts/stress.py [--kills 1000] [--seconds 60] [--seed 0]

Commit n of a writer is a known function of n, so the whole index can be compared with what it must hold.
"""

import argparse
import multiprocessing
import random
import shutil
import sqlite3
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from bm25db import Index
from bm25db.store import migrate, schema, segments

GROUP = 3  # Every commit rewrites this many documents, which a search must see together.
NOTES = 40
segments.MAX_DOCUMENTS = 16  # So that most commits merge.

# There is one format so far, so the migration to kill is made up. It rebuilds a table, as real ones do.
REVISION = f"""
import sqlalchemy
from alembic import op

revision, down_revision = "9999", "{schema.REVISION}"

def upgrade():
    with op.batch_alter_table("bm25db_blocks", recreate="always") as table:
        table.add_column(sqlalchemy.Column("spare", sqlalchemy.Integer))
    with op.batch_alter_table("bm25db_blocks", recreate="always") as table:
        table.drop_column("spare")
"""

# A fork server hands out fresh processes that have the imports done and no database open.
PROCESSES: Any = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")


def commit(writer: str, number: int) -> tuple[list[dict[str, Any]], str]:
    """The documents that a commit writes, and the id that it deletes first."""
    chance = random.Random(number)
    ids = [f"{writer} head {at}" for at in range(GROUP)] + [f"{writer} {chance.randrange(NOTES)}" for _ in range(4)]
    documents = [
        {"id": id, "number": number, "text": " ".join([writer] * ("head" in id) + [f"w{chance.randrange(99)}"] * 9)}
        for id in ids
    ]
    return documents, f"{writer} {chance.randrange(NOTES)}"


def expected(writer: str, last: int) -> dict[str, Any]:
    model: dict[str, Any] = {}
    for documents, deleted in (commit(writer, number) for number in range(max(1, last - 500), last + 1)):
        model.pop(deleted, None)
        model |= {document["id"]: document for document in documents}
    return model


def last_commit(index: Index, writer: str) -> int:
    return (index.get(f"{writer} head 0") or {"number": 0})["number"]


def write(path: Path, writer: str, pipe: Connection, seconds: float) -> None:
    """Sends the name of what it starts, and the number of each commit that has returned."""
    pipe.send("opening")
    with Index(path) as index:
        deadline = time.monotonic() + seconds
        for number in count(last_commit(index, writer) + 1):
            documents, deleted = commit(writer, number)
            pipe.send("writing")
            with index.transaction():
                index.delete(deleted)
                index.add_many(documents)
            pipe.send(number)
            if chore := random.choice(["optimize", "rebuild", *[""] * 10]):
                pipe.send(chore)
                getattr(index, chore)()
            if time.monotonic() > deadline:
                return


def upgrade(path: Path, scripts: Path, pipe: Connection) -> None:
    migrate.SCRIPTS, schema.REVISION = scripts, "9999"
    pipe.send("migrating")
    Index(path).close()
    pipe.send("after migrating")


def received(pipe: Connection) -> Iterator[Any]:
    try:
        while True:
            yield pipe.recv()
    except (EOFError, OSError):
        pipe.close()


def start(target: Any, *arguments: Any, **options: Any) -> tuple[Any, Iterator[Any]]:
    ours, theirs = PROCESSES.Pipe(duplex=False)
    process = PROCESSES.Process(target=target, args=(*arguments, theirs), kwargs=options)
    process.start()
    theirs.close()
    return process, received(ours)


def faults(path: Path, acknowledged: dict[str, int]) -> Iterator[str]:
    with Index(path) as index:
        yield from index.check()
        model: dict[str, Any] = {}
        for writer, number in acknowledged.items():
            acknowledged[writer] = last = last_commit(index, writer)
            if not number <= last <= number + 1:
                yield f"{writer} had commit {number} acknowledged, but the index is at {last}"
            model |= expected(writer, last)
        if {document["id"]: document for document in index} != model:
            yield "the documents are those of no commit"


def kills(folder: Path, times: int, chance: random.Random) -> Iterator[str]:
    scripts = Path(shutil.copytree(migrate.SCRIPTS, folder / "migrations"))
    (scripts / "versions/9999.py").write_text(REVISION)
    moments: Counter[str] = Counter()
    for turn in range(times):
        if turn % 25 == 0:  # Creating a file can be cut short too.
            path, acknowledged = folder / f"{turn}.db", {"solo": 0}
        migrating = turn % 5 == 4
        process, messages = start(upgrade, path, scripts) if migrating else start(write, path, "solo", seconds=60)
        moment = next(messages)
        time.sleep(chance.uniform(0, 0.06 if migrating or turn % 25 == 0 else 0.15))
        process.kill()
        for message in messages:
            if isinstance(message, int):
                acknowledged["solo"] = message
            else:
                moment = message
        process.join()
        moments[moment] += 1
        if process.exitcode == 1:
            yield "a writer failed"
        if migrating:
            with closing(sqlite3.connect(path)) as db, db:
                db.execute("UPDATE bm25db_version SET version_num = ?", [schema.REVISION])
                if db.execute("SELECT 1 FROM sqlite_master WHERE sql LIKE '%spare%'").fetchall():
                    yield "half a migration was committed"
        yield from faults(path, acknowledged)
    print(f"{times} kills: {', '.join(f'{n} {moment}' for moment, n in moments.most_common())}")


def crowd(folder: Path, seconds: float) -> Iterator[str]:
    path, writers = folder / "crowd.db", ["ann", "bob", "cyd", "dee"]
    running = [start(write, path, writer, seconds=seconds) for writer in writers]
    deadline = time.monotonic() + seconds

    def search(writer: str) -> Counter[bool]:
        whole: Counter[bool] = Counter()
        seen = 0
        while time.monotonic() < deadline:
            if numbers := [hit.document["number"] for hit in index.search(writer)]:
                whole[numbers == [numbers[0]] * GROUP and numbers[0] >= seen] += 1
                seen = numbers[0]
        return whole

    with Index(path) as index, ThreadPoolExecutor(8) as pool:
        last = [pool.submit(max, (n for n in messages if isinstance(n, int)), default=0) for _, messages in running]
        reads = sum(pool.map(search, writers), Counter())
    for process, _ in running:
        process.join()
        if process.exitcode:
            yield "a writer failed"
    acknowledged = {writer: future.result() for writer, future in zip(writers, last, strict=True)}
    if reads[False]:
        yield f"{reads[False]} searches saw part of a commit, or an older one"
    yield from faults(path, acknowledged)
    print(f"four writers: {', '.join(map(str, acknowledged.values()))} commits beside {reads.total()} searches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    PROCESSES.set_forkserver_preload(["bm25db", "alembic.command", "filelock"])
    with tempfile.TemporaryDirectory() as folder:
        problems = [*kills(Path(folder), arguments.kills, random.Random(arguments.seed))]
        problems += crowd(Path(folder), arguments.seconds)
    print("\n".join(problems) or "no lost commit, torn read or failed check")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
