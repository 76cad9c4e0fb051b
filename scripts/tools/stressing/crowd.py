"""Four writer processes at once, beside searching threads."""

import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bm25db import Index
from stressing.history import GROUP, PROCESSES, Progress, problems, write


def work(path: Path, writer: str, progress: Progress) -> None:
    with Index(path) as index:
        write(index, writer, progress)


def crowd(folder: Path, seconds: float) -> Iterator[str]:
    path = folder / "crowd.db"
    writers = {writer: Progress.at(0) for writer in ("ann", "bob", "cyd", "dee")}
    processes = [PROCESSES.Process(target=work, args=(path, *pair), daemon=True) for pair in writers.items()]
    for process in processes:
        process.start()

    def search(writer: str) -> Counter[bool]:
        whole: Counter[bool] = Counter()
        seen = 0
        while not seen and all(process.is_alive() for process in processes):
            seen = writers[writer].acknowledged
            time.sleep(0.01)
        deadline = time.monotonic() + seconds
        while seen and time.monotonic() < deadline:
            numbers = [hit.document["number"] for hit in index.search(writer)]
            latest = max(numbers, default=0)
            whole[numbers == [latest] * GROUP and latest >= seen] += 1
            seen = latest
        return whole

    with Index(path) as index, ThreadPoolExecutor(len(writers)) as pool:
        reads = sum(pool.map(search, writers), Counter())
    for progress in writers.values():
        progress.stop = True
    for process in processes:
        process.join()
        if process.exitcode:
            yield "a writer in the crowd failed"
    if reads[False]:
        yield f"{reads[False]} searches saw part of a commit, or an older one"
    with Index(path) as index:
        yield from problems(index, {writer: progress.possible for writer, progress in writers.items()})
    commits = ", ".join(str(progress.acknowledged) for progress in writers.values())
    print(f"four writers: {commits} commits beside {reads.total()} searches")
