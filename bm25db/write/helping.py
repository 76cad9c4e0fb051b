"""The option `workers`: other processes that analyse for a writer."""

from collections.abc import Iterator

from bm25db.contexts import contextmanager
from bm25db.document.checks import WorkerCount
from bm25db.store import Workers, Writer


@contextmanager
def helped(writer: Writer, workers: WorkerCount) -> Iterator[None]:
    from bm25db.ingest.workers import cores, executor  # Programs that use none need not wait for this import.

    count = cores() if workers == "auto" else workers
    with executor(count) as submit, writer.helped_by(Workers(count, submit) if submit and count > 1 else None):
        yield
