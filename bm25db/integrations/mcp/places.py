"""From a source's name and a path to documents. A synced file's id is made of the two, so no hidden key is read."""

from pathlib import Path
from typing import Any

from bm25db import Searchable
from bm25db.index.sources import ids_of_source, source_folders


class Places:
    """An index's sources as they are now, whether or not a client may see their documents."""

    def __init__(self, index: Searchable) -> None:
        sources = source_folders(index)
        self.index, self.names = index, sorted(sources)
        self.folders = {name: path for name, path in sources.items() if path}

    def of_source(self, name: str) -> dict[str, Any]:
        """The filter that a source's documents pass."""
        if name not in self.folders:
            ids = ids_of_source(self.index, name) if name in self.names else []
            return {"or": [{"id": ids}, {"_id": ids}]}
        inner = [{"id": {"under": other}} for other in self.folders if other.startswith(f"{name}/")]
        return {"id": {"under": name}, "not": {"or": inner}}

    def ids_at(self, path: str) -> list[str]:
        """The ids that a file or folder may have, whose path is full, within a source, or an id already."""
        given = Path(path)
        ids = [path, given.as_posix()]
        for name, root in self.folders.items():
            if (full := Path(root, given)).is_relative_to(root):
                ids.append("/".join([name.rstrip("/"), *full.relative_to(root).parts]))
            elif Path(root).is_relative_to(given):
                ids.append(name)
        return list(dict.fromkeys(ids))

    def below(self, path: str) -> dict[str, Any]:
        """The filter that a file, or all in a folder, passes."""
        ids = self.ids_at(path)
        passages = [{"parent": id, "id": {"prefix": f"{id}#"}} for id in ids]
        return {"or": [*passages, *({"id": {"under": id}} for id in ids)]}
