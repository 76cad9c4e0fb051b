import pytest

from bm25db.documents import decode
from bm25db.ingest.sync import sync


class MemoryIndex:
    def __init__(self, path):
        self.path = path
        self.items = {}
        self.records = {}

    def files(self):
        return [self.path, self.path.with_name(self.path.name + "-lock")]

    def marks(self, source):
        return {key: mark for (owner, key), (mark, _) in self.items.items() if owner == source}

    def commit(self, source, updates, removals, *, dry_run=False):
        refused = {
            update.key: f"the id {id!r} of {source} belongs to {self.records[id][0][0]}"
            for update in updates
            for id, _ in update.records
            if id in self.records and self.records[id][0] != (source, update.key)
        }
        if not dry_run:
            accepted = [update for update in updates if update.key not in refused]
            for key in [*removals, *(update.key for update in accepted)]:
                for id in self.items.pop((source, key), ("", []))[1]:
                    del self.records[id]
            for update in accepted:
                self.items[source, update.key] = update.mark, [id for id, _ in update.records]
                self.records |= {id: ((source, update.key), record) for id, record in update.records}
        return refused

    def sync(self, source, **options):
        return sync(self, source, **options)

    def watch(self, source, **options):
        from bm25db.ingest.watch import watch

        return watch(self, source, **options)

    def get(self, id):
        return decode(self.records[id][1]) if id in self.records else None

    def __iter__(self):
        return map(self.get, self.records)

    def __len__(self):
        return len(self.records)


@pytest.fixture
def index(tmp_path):
    return MemoryIndex(tmp_path / "search.index")


@pytest.fixture
def root(tmp_path):
    (tmp_path / "notes").mkdir()
    return tmp_path / "notes"


@pytest.fixture
def write(root):
    """Write a file under `root`, and return its path."""

    def write(name, content="words"):
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
