"""A text is embedded once, whichever document has it: its vector is found again by the digest of the text."""

from collections.abc import Iterable, Mapping
from hashlib import blake2b

from bm25db.document.records import Record
from bm25db.store import Tables, Vector, VectorModel


def digest(text: str, model: VectorModel) -> str:
    return blake2b(text.encode(), digest_size=12, salt=model.salt.to_bytes(8, signed=True)).hexdigest()


def by_text(tables: Tables, model: VectorModel, texts: Mapping[str, str]) -> dict[str, Vector]:
    """For each id whose text the model has embedded before, that vector."""
    digests = {id: digest(text, model) for id, text in texts.items()}
    known = tables.vectors.with_digests(list(digests.values()))
    return {id: known[key] for id, key in digests.items() if key in known}


def own_texts(record: Record, texts: Iterable[tuple[str, str]]) -> list[tuple[str, str]]:
    """Of the fields and texts of a file's passage, those that stay when the file is renamed, or edited elsewhere.

    The first passage keeps what the file says about itself, such as a title or a subject, but not its name or folder.
    """
    texts, document = list(texts), record.document
    if not (record.parent and "path" in record.unsearched):
        return texts
    own = {record.split_key}
    if record.id in (record.parent, f"{record.parent}#1"):
        own |= {field for field, _ in texts} - {"name", "folder_names"}
        if str(document.get("name")).startswith(f"{document.get('title')}."):
            own.discard("title")
    return [(field, text) for field, text in texts if field in own and text.strip()] or texts
