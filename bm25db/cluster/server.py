"""Requests to one index on OpenSearch. What may pass is tried again, and an answer in part is never accepted."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from http.client import responses
from itertools import islice
from typing import Any, NamedTuple, NoReturn, TypeAlias
from urllib.parse import unquote_to_bytes, urlsplit

import msgspec

from bm25db import forks
from bm25db.errors import BusyError, Error, OptionError, QueryError, StorageError, UnsupportedError, needs_extra

Json: TypeAlias = dict[str, Any]

_PAGE = 1000  # Hits in one answer.
_SKIPPED = 10_000  # Hits that one answer passes over: the most that the server allows by default.
_PAGE_BYTES = 16 << 20
_BULK_ITEMS = 5000
_PASSING = (429, 502, 503, 504)  # The server is overloaded, or a node has just left.
UNREAD: Json = {"_source": False, "stored_fields": "_none_"}  # Hits with only their `sort`, so nothing is unpacked.
_NODE_LOST = re.compile(r"node_\w+_exception:")
_URL = re.compile(r"(?is)(?P<scheme>https?)://(?:(?P<login>.*)@)?(?P<hosts>[^/?#]+)(?P<path>/[^?#]*?)/?")
_NAME = re.compile(r"[a-z0-9][a-z0-9._-]{0,199}")


class Address(NamedTuple):
    """All of a URL but its user and password."""

    scheme: str
    hosts: tuple[str, ...]
    path: str

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def __str__(self) -> str:
        return f"{self.scheme}://{','.join(self.hosts)}{self.path}"


class Action(NamedTuple):
    """One item of a bulk request."""

    verb: str
    id: str
    body: Json | None
    label: str  # What an error calls it.
    version: Mapping[str, int] = {}  # It is applied only to this version.


class ConflictError(BusyError):
    """Another writer came first."""


class TooManyClausesError(QueryError):
    """The query is past the server's max_clause_count."""


class _TooLargeError(StorageError):
    """The server, or a proxy before it, limits the size of a request."""


class _TryAgainError(Exception):
    pass


def _parsed(url: object) -> tuple[Address, list[Json], tuple[str, str] | None]:
    """No message repeats the URL, since nothing tells which part of a malformed one is the password."""
    wrong = OptionError("a cluster's URL reads like https://user@host:9200/notes, and ends in the index's name")
    if not isinstance(url, str) or not (parts := _URL.fullmatch(url)):
        raise wrong
    address = Address(parts["scheme"].lower(), tuple(parts["hosts"].split(",")), parts["path"])
    if not _NAME.fullmatch(address.name):
        raise OptionError("the last part of the URL names one index: lower-case letters, digits, and . _ - inside")
    common = {"use_ssl": address.scheme == "https", "url_prefix": address.path.rpartition("/")[0]}
    try:
        hosts = [urlsplit("//" + host) for host in address.hosts]
        nodes = [{"host": one.hostname, "port": one.port or (443 if common["use_ssl"] else 80)} for one in hosts]
    except ValueError:
        raise wrong from None
    if not all(node["host"] for node in nodes):
        raise wrong
    user, _, password = map(unquote_to_bytes, os.fsencode(parts["login"] or "").partition(b":"))
    password = password or os.fsencode(os.environ.get("BM25DB_PASSWORD", ""))
    # The server reads UTF-8. The client encodes as Latin-1, which gives these bytes back.
    login = (user.decode("latin-1"), password.decode("latin-1")) if user else None
    return address, [node | common for node in nodes], login


class Server:
    def __init__(self, url: str, timeout: float, client_options: Mapping[str, Any]) -> None:
        with needs_extra("opensearch", "a cluster"):
            import opensearchpy
            import tenacity
        if not timeout:
            raise OptionError("a cluster's timeout is above 0, since it also limits the wait for each answer")
        self.address, nodes, login = _parsed(url)
        self.timeout, self._errors = timeout, opensearchpy.exceptions
        self.alias = ""  # Once the index is known to be ours, every request goes through this name.
        self.searches_primaries = False  # Whether replicas may lag behind a write that has returned.
        # Waiting longer each time is also what slows a load down to the pace of the server.
        self._persisting = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_TryAgainError),
            wait=tenacity.wait_exponential(0.05, max=2),
            stop=tenacity.stop_before_delay(timeout),
            retry_error_callback=self._give_up,
        )
        # This calls a function that reads, changes and writes, for as long as another writer gets in between.
        self.until_unopposed = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(ConflictError), stop=tenacity.stop_after_delay(timeout), reraise=True
        )
        options: Json = {"http_auth": login, "verify_certs": True, "timeout": timeout, "pool_maxsize": 10}
        options["retry_on_timeout"] = True  # Otherwise the client keeps asking a silent host.
        options |= {**client_options, "max_retries": len(nodes) - 1}
        self._new_client = partial(opensearchpy.OpenSearch, nodes, **options)
        self._client: Any = self._new_client()
        forks.in_child(self, Server._leave_sockets_to_parent)

    def _leave_sockets_to_parent(self) -> None:
        self._client = self._client and self._new_client()

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None

    def call(self, method: str, path: str, body: Json | None = None, tolerated: Sequence[int] = ()) -> Any:
        """A `path` that does not start with a slash is within the index. A `tolerated` status is no error."""
        data = None if body is None else msgspec.json.encode(body)
        return self._persisting(self._send, method, path, data, tolerated)

    def search(self, bodies: Sequence[Json]) -> list[Json]:
        def attempt() -> list[Json]:
            answers: list[Json] = self._send("POST", "_msearch", lines)["responses"]
            for answer in answers:
                if "error" in answer:
                    raise self._refusal(answer["status"], answer["error"])
                shards = answer["_shards"]
                if answer["timed_out"] or shards["failed"] or shards["successful"] < shards["total"]:
                    cause = cause_of(shards["failures"][0]["reason"]) if shards.get("failures") else "no answer in time"
                    raise _TryAgainError(f"a shard failed: {cause}")
            return answers

        head = {"preference": "_primary"} if self.searches_primaries else {}
        lines = _lines([line for body in bodies for line in (head, body)])
        return self._persisting(attempt) if bodies else []

    def hits(self, body: Json, first: int = _PAGE, skip: int = 0) -> Iterator[Json]:
        """Every hit but the first `skip`, in an order that the body's `sort` must make unique.

        The first answer has at most `first` of them. Later ones are shorter where the records are large.
        """
        body = body | {"size": min(first, _PAGE), "track_total_hits": False}
        while size := min(skip, _SKIPPED):
            hits = self.search([body | UNREAD | {"size": size}])[0]["hits"]["hits"]
            if len(hits) < size:
                return
            body["search_after"], skip = hits[-1]["sort"], skip - size
        while True:
            hits = self.search([body])[0]["hits"]["hits"]
            yield from hits
            if len(hits) < body["size"]:
                return
            mean = sum(len(hit.get("_source", {}).get("record", "")) for hit in hits) // len(hits)
            body |= {"size": min(_PAGE, _PAGE_BYTES // (mean + 1) + 1), "search_after": hits[-1]["sort"]}

    def get(self, ids: Sequence[str]) -> list[Json | None]:
        """Unlike a search, this sees a write that has not returned yet."""

        def attempt() -> list[Json | None]:
            found = self._send("POST", "_mget", msgspec.json.encode({"ids": ids}))["docs"]
            if error := next((one["error"] for one in found if "error" in one), None):
                raise self._refusal(404 if error["type"] == "index_not_found_exception" else 503, error)
            return [one if one["found"] else None for one in found]

        return self._persisting(attempt) if ids else []

    def bulk(self, actions: Iterable[Action]) -> None:
        rest = iter(actions)
        while batch := list(islice(rest, _BULK_ITEMS)):
            self._write(batch)

    def _write(self, waiting: list[Action]) -> None:
        """Only the items that the server turned away for now are sent again. Too large a request is halved."""

        def attempt() -> None:
            heads = ({one.verb: {"_id": one.id, **one.version}} for one in waiting)
            data = _lines([line for head, one in zip(heads, waiting, strict=True) for line in (head, one.body) if line])
            # Without `require_alias`, writing to an index that has been deleted would create one.
            items = self._send("POST", f"_bulk?require_alias=true&timeout={self.timeout * 500:.0f}ms", data)["items"]
            results = [(one, item[one.verb]) for one, item in zip(waiting, items, strict=True)]
            failed = [(one, result) for one, result in results if "error" in result]
            waiting[:] = [one for one, _ in failed]
            if failed:
                one, result = min(failed, key=lambda pair: pair[1]["status"] in _PASSING)
                others = f" and {len(failed) - 1:,} more" if len(failed) > 1 else ""
                raise self._refusal(result["status"], result["error"], f"{one.label}{others} could not be written: ")

        try:
            self._persisting(attempt)
        except _TooLargeError as error:
            if not (half := len(waiting) // 2):
                raise StorageError(f"{error}, so {waiting[0].label} could not be written") from None
            self._write(waiting[:half])
            self._write(waiting[half:])

    def refresh(self) -> None:
        """Show what has been written to the next search."""

        def attempt() -> None:
            if failures := self._send("POST", "_refresh", None)["_shards"].get("failures"):
                raise _TryAgainError(f"a shard failed: {cause_of(failures[0]['reason'])}")

        self._persisting(attempt)

    def _give_up(self, state: Any) -> NoReturn:
        raise BusyError(f"{self.address} did not finish within {self.timeout:g} s: {state.outcome.exception()}")

    def _send(self, method: str, path: str, data: bytes | None, tolerated: Sequence[int] = ()) -> Any:
        if self._client is None:
            raise StorageError(f"{self.address} has been closed")
        path = path if path.startswith("/") else f"/{self.alias}/{path}"
        try:
            answer = self._client.transport.perform_request(method, path, body=data, ignore=tolerated)
        except self._errors.ConnectionError as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error.error):
                raise StorageError(f"{self.address} has no certificate that can be verified: {error.error}") from None
            if self.alias:
                raise _TryAgainError(f"it cannot be reached: {error.error}") from None
            raise StorageError(f"{self.address} cannot be reached: {error.error}") from None
        except self._errors.TransportError as error:
            details = error.info.get("error", error.info) if isinstance(error.info, dict) else None
            status: Any = error.status_code
            raise self._refusal(status, details or f"status {status} {responses.get(status, '')}") from None
        except self._errors.SerializationError:
            answer = None
        if not (answer and isinstance(answer, dict)):
            raise StorageError(f"{self.address} does not answer as OpenSearch does")
        return answer

    def _refusal(self, status: int | str, error: Json | str, what: str = "") -> Error | _TryAgainError:
        cause = cause_of(error)
        if status in _PASSING or _NODE_LOST.search(cause):
            return _TryAgainError(what + cause)
        if status == 409:
            return ConflictError(f"{what}other writers keep changing it")
        if status == 413:
            return _TooLargeError(f"{self.address} takes no request of this size (status 413)")
        if status == 401:
            return StorageError(f"{self.address} refuses the user or password; see BM25DB_PASSWORD")
        if "too_many" in str(error) and "maxClauseCount" in str(error):
            return TooManyClausesError(
                "the query has more words or conditions than the server's max_clause_count allows"
            )
        if "index_not_found" in cause:
            return StorageError(f"{self.address} has been deleted")
        return StorageError(f"{self.address}: {what}{cause}")


def _lines(values: Sequence[Json]) -> bytes:
    try:
        return msgspec.json.Encoder().encode_lines(values)
    except UnicodeEncodeError:
        raise UnsupportedError("a cluster cannot take a text with a lone surrogate, which is not Unicode") from None


def cause_of(error: Json | str) -> str:
    if not isinstance(error, dict) or "type" not in error:  # A proxy's error may have any form.
        return f"{error!s:.300}"
    error = (error.get("root_cause") or [error])[0]
    assert isinstance(error, dict)
    inner = f" ({cause_of(error['caused_by'])})" if "caused_by" in error else ""
    return f"{error.get('type')}: {error.get('reason')!s:.300}{inner}"
