"""The shape of the index on the server. Its fields are fixed, so no document can conflict with the mapping."""

import re
import secrets
import warnings
from hashlib import blake2b
from typing import Any

import msgspec

from bm25db.cluster.server import Json, Server, cause_of
from bm25db.errors import StorageError
from bm25db.store import Settings

FORMAT = 1
BUCKETS = 64  # The values of all keys share so many fields. With one, a facet would pay for every other key too.
DOCUMENTS: Json = {"term": {"kind": "document"}}
ALL: Json = {"match_all": {}}
NOTHING: Json = {"match_none": {}}
GAP = "_"  # In a phrase, it stands for any word.

_ZONES = re.compile(r"multiple of total awareness attributes \[(\d+)\]")
_KEYWORD = {"type": "keyword"}
_MAPPING = {
    "dynamic": "strict",
    "_source": {"includes": ["record", "owner", "added", "data"]},
    "properties": {
        "kind": _KEYWORD,  # A document, a sync's mark for an item, or a resource such as the synonyms.
        "id": _KEYWORD,
        "record": {"type": "binary"},
        "data": {"type": "keyword", "index": False, "doc_values": False},
        "owner": {"type": "keyword", "index": False, "doc_values": False},
        "source": _KEYWORD,
        "item": _KEYWORD,
        "parent": _KEYWORD,
        "added": {"type": "long", "index": False},
        "sample": {"type": "long"},
        # Texts lie further apart than the widest phrase reaches.
        "words": {"type": "text", "analyzer": "stacked", "norms": False, "position_increment_gap": 2000},
        "counts": {"type": "text", "analyzer": "counted", "norms": False, "index_options": "freqs"},
        "lengths": {"type": "long", "index": False},
        "fields": _KEYWORD,
        "keys": _KEYWORD,
        **{f"values{number}": _KEYWORD for number in range(BUCKETS)},
    },
}
_ANALYSIS = {
    "tokenizer": {"spaces": {"type": "whitespace", "max_token_length": 100_000}},
    "filter": {
        "stack": {"type": "pattern_capture", "patterns": ["([^|]+)"], "preserve_original": False},
        "gap": {"type": "stop", "stopwords": [GAP]},
    },
    "analyzer": {
        "stacked": {"tokenizer": "spaces", "filter": ["gap", "stack"]},
        "counted": {"tokenizer": "spaces", "filter": ["delimited_term_freq"]},
    },
}


class NoIndexError(StorageError):
    """The server has no index of that name."""


class Meta(msgspec.Struct):
    """What marks an index as ours. It stands in the mapping."""

    format: int
    alias: str
    settings: Settings


def digest(*texts: str, size: int = 16) -> str:
    return blake2b("\0".join(texts).encode(errors="surrogatepass"), digest_size=size).hexdigest()


def all_of(*queries: Json, but: Any = ()) -> Json:
    """What passes all the queries and none of `but`, with no score."""
    return {"bool": {"filter": queries or [ALL], "must_not": but}}


def any_of(*queries: Json) -> Json:
    """The `term` and `terms` queries on one field become one, which the server counts as one clause."""
    if len(queries) == 1:
        return queries[0]
    terms: dict[str, list[str]] = {}
    others = []
    for query in queries:
        if listed := query.get("term") or query.get("terms"):
            ((field, wanted),) = listed.items()
            terms.setdefault(field, []).extend([wanted] if isinstance(wanted, str) else wanted)
        else:
            others.append(query)
    merged = [*({"terms": {field: wanted}} for field, wanted in terms.items()), *others]
    return {"bool": {"should": merged}} if len(merged) > 1 else merged[0] if merged else NOTHING


def attach(server: Server, initial: Settings | None, shards: int | None, replicas: int | None) -> Settings:
    """Point the server at its index, which is created with the `initial` settings if it is missing.

    All requests then go through an alias with a random name. That disappears with the index, so they can never reach
    another index that takes its place.
    """
    name = server.address.name
    found = server.call("GET", f"/{name}/_mapping", tolerated=[404])
    if found.get("status") == 404:
        if initial is None:
            raise NoIndexError(f"there is no index at {server.address}")
        _create(server, _definition(name, initial, shards, replicas))
        found = server.call("GET", f"/{name}/_mapping")
    try:
        stored = found[name]["mappings"]["_meta"]["bm25db"]
    except (KeyError, TypeError):
        raise StorageError(f"{server.address} is no index that bm25db created, so it is left alone") from None
    if msgspec.json.decode(stored)["format"] > FORMAT:
        raise StorageError(f"{server.address} was written by a newer release of bm25db")
    meta = msgspec.json.decode(stored, type=Meta)
    _refuse_stray_alias(server, meta.alias)
    server.alias = meta.alias
    layout = server.call("GET", "_settings")[name]["settings"]["index"]
    # A refresh does not wait for replicas that copy segments.
    server.searches_primaries = layout.get("replication", {}).get("type", "").upper() == "SEGMENT"
    _warn_of_other_layout(server, layout, shards=shards, replicas=replicas)
    return meta.settings


def _create(server: Server, definition: Json) -> None:
    """A cluster that enforces zones wants a copy in each, and tells how many there are when it refuses."""
    path, settings = f"/{server.address.name}", definition["settings"]
    error = server.call("PUT", path, definition, tolerated=[400]).get("error")
    if "auto_expand_replicas" in settings and (zones := _ZONES.search(str(error))):
        settings["auto_expand_replicas"] = f"0-{int(zones[1]) - 1}"
        error = server.call("PUT", path, definition, tolerated=[400]).get("error")
    if error and "resource_already_exists" not in (cause := cause_of(error)):
        raise StorageError(f"{server.address} cannot be created: {cause}")


def _refuse_stray_alias(server: Server, alias: str) -> None:
    """An index that the server has cloned, split or restored under another name still names the original's alias."""
    found = server.call("GET", f"/{alias}/_mapping", tolerated=[404])
    if (holders := [] if found.get("status") == 404 else sorted(found)) != [server.address.name]:
        raise StorageError(
            f"{server.address} must be the only index with the alias {alias}, which is on "
            f"{' and '.join(holders) or 'none'}; after a clone, split or restore, give it to the one index to use"
        )


def _warn_of_other_layout(server: Server, layout: Json, **wanted: int | None) -> None:
    """It is no error, since an admin may have changed the layout after a program created the index."""
    for name, count in wanted.items():
        if count is not None and (own := int(layout[f"number_of_{name}"])) != count:
            warnings.warn(f"{server.address} keeps {name}={own}; {count} applies only to a new index", stacklevel=4)


def store_settings(server: Server, settings: Settings) -> None:
    server.call("PUT", "_mapping", _meta(server.alias, settings))


def _meta(alias: str, settings: Settings) -> Json:
    """As text, because the server would not keep the order of the fields."""
    return {"_meta": {"bm25db": msgspec.json.encode(Meta(FORMAT, alias, settings)).decode()}}


def _definition(name: str, settings: Settings, shards: int | None, replicas: int | None) -> Json:
    alias = f"{name}-bm25db-{secrets.token_hex(8)}"
    chosen: Json = {"auto_expand_replicas": "0-1"} if replicas is None else {"number_of_replicas": replicas}
    chosen |= {"number_of_shards": shards} if shards else {}
    limits = {"max_terms_count": 10_000_000, "max_regex_length": 1_000_000}
    return {
        "aliases": {alias: {}},
        "settings": {"analysis": _ANALYSIS, "codec": "best_compression", **limits, **chosen},
        "mappings": _MAPPING | _meta(alias, settings),
    }
