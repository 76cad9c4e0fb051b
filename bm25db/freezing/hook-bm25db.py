"""What PyInstaller cannot see: modules that are imported on first use, and revisions that Alembic reads as files."""

from PyInstaller.utils.hooks import collect_submodules

from bm25db.store.sqlite.migrate import SCRIPTS

hiddenimports = [*collect_submodules("bm25db", lambda name: "freezing" not in name), "alembic.op"]
datas = [(str(file), str("bm25db/migrations" / file.parent.relative_to(SCRIPTS))) for file in SCRIPTS.rglob("*.py")]
