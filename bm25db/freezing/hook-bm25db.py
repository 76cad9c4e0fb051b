"""What PyInstaller cannot see: modules that are imported on first use, and files that are read at run time."""

from PyInstaller.utils.hooks import collect_data_files, collect_submodules

from bm25db.store import SCRIPTS

hiddenimports = [*collect_submodules("bm25db", lambda name: "freezing" not in name), "alembic.op"]
# The stop words, and the stub from which lazy-loader reads the exported names.
datas = collect_data_files("bm25db", includes=["**/*.txt", "__init__.pyi"])
# Alembic reads its revisions as source files.
datas += [(str(file), str("bm25db/migrations" / file.parent.relative_to(SCRIPTS))) for file in SCRIPTS.rglob("*.py")]
