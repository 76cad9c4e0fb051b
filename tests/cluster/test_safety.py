"""Failures are errors, secrets stay secret, and the indexes of others stay untouched."""

import json
import socket
import ssl
import threading
import time
import traceback
from base64 import b64encode
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from bm25db import (
    BusyError,
    Cluster,
    DocumentError,
    Index,
    OptionError,
    QueryError,
    StorageError,
    UnsupportedError,
    copy,
)

NOTES = [{"id": n, "text": f"note number{n}"} for n in range(5)]


class Relay(ThreadingHTTPServer):
    """Passes requests on to the server. `tamper` gets each path and answer, and gives the answer to send instead."""

    largest = 1 << 30  # Bytes in a request.

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), Relayed)
        self.server, self.tamper, self.requests = server.removeprefix("http://"), lambda path, answer: answer, []

    def url(self, url, start="http://"):
        return f"{start}127.0.0.1:{self.server_port}/{url.rpartition('/')[2]}"

    def handle_error(self, *_):
        """A client that gives up closes its end."""


class Relayed(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.path, body, self.headers.get("Authorization")))
        if len(body) > self.server.largest:
            self.send_error(413)
            return
        connection = HTTPConnection(self.server.server)
        connection.request(self.command, self.path, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        answer = self.server.tamper(self.path, json.load(response))
        connection.close()
        self.send_response(answer if isinstance(answer, int) else response.status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({} if isinstance(answer, int) else answer).encode())

    do_GET = do_PUT = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def relay(server):
    with Relay(server) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.01,), daemon=True).start()
        yield relay
        relay.shutdown()


@pytest.fixture
def relayed(relay, url):
    Cluster(url).close()
    with Cluster(relay.url(url), timeout=2) as cluster:
        yield cluster


def failing_items(status, kind, times):
    left = iter(range(times))

    def tamper(path, answer):
        if "_bulk" in path and next(left, None) is not None:
            answer["items"][-1]["index"] |= {"status": status, "error": {"type": kind, "reason": "as arranged"}}
        return answer

    return tamper


def test_only_the_items_that_were_turned_away_are_sent_again(relay, relayed):
    relay.tamper = failing_items(429, "rejected_execution_exception", 2)
    assert relayed.add_many(NOTES).added == len(relayed) == 5
    assert [body.count(b"\n") // 2 for path, body, _ in relay.requests if "_bulk" in path] == [5, 1, 1]


@pytest.mark.parametrize(("status", "error"), [(400, StorageError), (429, BusyError)])
def test_an_item_that_fails_is_named(relay, relayed, status, error):
    relay.tamper = failing_items(status, "some_exception", 1000)
    with pytest.raises(error, match=r"document '4' could not be written: some_exception: as arranged"):
        relayed.add_many(NOTES)


@pytest.mark.parametrize("fault", [{"timed_out": True}, {"_shards": {"total": 2, "successful": 1, "failed": 1}}])
def test_an_answer_in_part_is_an_error(relay, relayed, fault):
    relayed.add_many(NOTES)
    relay.tamper = lambda path, answer: {"responses": [one | fault for one in answer["responses"]]}
    for call in (lambda: relayed.search("note"), lambda: list(relayed), lambda: len(relayed)):
        with pytest.raises(BusyError, match="a shard failed"):
            call()


def test_a_silent_server_is_an_error_and_a_passing_fault_is_none(relay, relayed):
    faults = [503, 429]
    relay.tamper = lambda path, answer: faults.pop() if faults else answer
    assert relayed.count("note") == 0
    relay.tamper = lambda path, answer: time.sleep(3)
    with pytest.raises(BusyError, match="within 2 s"):
        relayed.search("note")


@pytest.mark.parametrize(
    ("answer", "message"),
    [([], "does not answer as OpenSearch"), ({}, "does not answer as OpenSearch"), (403, "status 403 Forbidden")],
)
def test_the_answer_of_a_proxy_is_a_clear_error(relay, relayed, answer, message):
    relay.tamper = lambda *_: answer
    for call in (lambda: relayed.search("note"), lambda: relayed.add(NOTES[0])):
        with pytest.raises(StorageError, match=message):
            call()


def test_a_load_fits_a_limit_on_the_size_of_requests(relay, relayed):
    relay.largest = 2000
    assert relayed.add_many(NOTES * 2).added == len(relayed) == 5
    assert any(len(body) > relay.largest for _, body, _ in relay.requests)
    with pytest.raises(StorageError, match=r"413.*document 'long' could not be written"):
        relayed.add({"id": "long", "text": "word " * 1000})


def test_the_passages_of_an_add_that_failed_are_deleted_with_their_parent(relay, relayed, client, url):
    client.indices.put_settings(index=url.rpartition("/")[2], body={"refresh_interval": -1})
    relay.tamper = failing_items(400, "mapper_parsing_exception", 1)
    with pytest.raises(StorageError):
        relayed.add_many([{"id": "long", "text": "Spring tides follow the moon. " * 100}], passages=50)
    assert relayed.delete("long")
    assert len(relayed) == 0


def test_the_documents_of_a_sync_that_failed_are_removed_with_their_source(relay, relayed, client, url):
    client.indices.put_settings(index=url.rpartition("/")[2], body={"refresh_interval": -1})
    fail = failing_items(400, "mapper_parsing_exception", 1)
    relay.tamper = lambda path, answer: fail(path, answer) if b"number4" in relay.requests[-1][1] else answer
    with pytest.raises(StorageError, match="as arranged"):
        relayed.sync(NOTES, name="notes")
    assert (relayed.remove_source("notes"), len(relayed)) == (len(NOTES), 0)


def test_a_timeout_of_zero_is_refused(url):
    with pytest.raises(OptionError, match="timeout is above 0"):
        Cluster(url, timeout=0)


def test_a_real_refusal_to_write_is_an_error(cluster, client, url):
    client.indices.put_settings(index=url.rpartition("/")[2], body={"index.blocks.write": True})
    with pytest.raises(StorageError, match="cluster_block_exception"):
        cluster.add_many(NOTES)


def test_a_second_host_takes_over(relay, url, server):
    with Cluster(f"{server},127.0.0.1:{relay.server_port}/{url.rpartition('/')[2]}") as cluster:
        relay.shutdown()
        relay.server_close()
        for note in NOTES:
            cluster.add(note)
        assert len(cluster) == 5


def test_a_silent_host_is_passed_over(url, server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hosts = f"{server},127.0.0.1:{silent.getsockname()[1]}"
        with Cluster(f"{hosts}/{url.rpartition('/')[2]}", timeout=3) as cluster:
            cluster.add_many(NOTES)
            assert cluster.count("note") == 5


def test_only_primaries_are_searched_where_replicas_copy_segments(relay, client, new_url):
    for kind in "DOCUMENT", "SEGMENT":
        name = (url := new_url()).rpartition("/")[2]
        template = {"index_patterns": [name], "template": {"settings": {"replication.type": kind}}}
        client.indices.put_index_template(name=name, body=template)
        relay.requests.clear()
        with Cluster(relay.url(url)) as cluster:
            client.indices.delete_index_template(name=name)
            cluster.add_many(NOTES)
            assert cluster.count("note") == 5
        heads = {head for path, body, _ in relay.requests if "_msearch" in path for head in body.splitlines()[::2]}
        assert heads == {b'{"preference":"_primary"}' if kind == "SEGMENT" else b"{}"}


def test_a_new_index_has_a_copy_for_each_enforced_zone(client, url):
    zones = {"attributes": "zone", "force.zone.values": "zone0,zone1,zone2", "balance": True}
    enforced = {f"cluster.routing.allocation.awareness.{name}": value for name, value in zones.items()}
    client.cluster.put_settings(body={"transient": enforced})
    try:
        with pytest.raises(StorageError, match="multiple of total awareness attributes"):
            Cluster(url, replicas=1)
        with Cluster(url) as cluster:
            assert cluster.add_many(NOTES).added == cluster.count("note") == 5
    finally:
        client.cluster.put_settings(body={"transient": dict.fromkeys(enforced)})
    (stored,) = client.indices.get_settings(index=url.rpartition("/")[2]).values()
    assert stored["settings"]["index"]["auto_expand_replicas"] == "0-2"


def test_an_index_that_the_server_rewrote_is_refused_until_it_is_rebuilt(cluster, client, url, index):
    feed = [{"id": n, "text": f"note number{n}"} for n in range(250)]
    cluster.sync(feed, name="feed")
    cluster.set_synonyms([["note", "memo"]])
    cluster.add_many([book := {"id": "book", "text": "Spring tides follow the moon. " * 30}], passages=50)
    before = [(hit.id, hit.score) for hit in cluster.search("memo tide", limit=300)]
    answer = client.transport.perform_request("POST", f"/{url.rpartition('/')[2]}/_update_by_query?refresh=true")
    assert answer["updated"] > len(feed)
    calls = [lambda: cluster.search("note"), lambda: len(cluster), lambda: list(cluster), lambda: cluster.get("book")]
    for call in *calls, lambda: cluster.delete("book"), lambda: copy(cluster, index, overwrite=True):
        with pytest.raises(StorageError, match=r"_update_by_query.*bm25db rebuild"):
            call()
    cluster.rebuild()
    assert [(hit.id, hit.score) for hit in cluster.search("memo tide", limit=300)] == before
    assert cluster.get("book") == book
    summary = cluster.sync(feed[1:], name="feed")
    assert (summary.unchanged, summary.removed) == (249, 1)


def test_a_dropped_handshake_is_tried_again_and_not_blamed_on_the_certificate(relay, url, tmp_path):
    authority, context = pytest.importorskip("trustme").CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "root.pem")
    options, drops = {"ca_certs": str(tmp_path / "root.pem")}, [True]

    def accept():
        connection, address = relay.socket.accept()
        if drops and drops.pop():
            with connection:
                connection.recv(1 << 16)
            raise OSError("as arranged")
        return context.wrap_socket(connection, server_side=True), address

    relay.get_request = accept
    with pytest.raises(StorageError, match="cannot be reached"):
        Cluster(relay.url(url, "https://"), client_options=options)
    with Cluster(relay.url(url, "https://"), client_options=options) as cluster:
        drops.append(True)
        assert (len(cluster), drops) == (0, [])


def test_certificates_are_verified(relay, url, tmp_path):
    authority, context = pytest.importorskip("trustme").CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "root.pem")
    relay.socket = context.wrap_socket(relay.socket, server_side=True)
    with pytest.raises(StorageError, match="no certificate that can be verified"):
        Cluster(relay.url(url, "https://"))
    assert not relay.requests
    with Cluster(relay.url(url, "https://"), client_options={"ca_certs": str(tmp_path / "root.pem")}) as cluster:
        assert len(cluster) == 0


def test_a_password_is_only_sent(relay, url, run, tmp_path, monkeypatch):
    secret = relay.url(url, "http://ann:s3/cr@t@")
    with Cluster(secret) as cluster:
        cluster.add_many(NOTES)
        shown = [repr(cluster)]
    shown += [str(run(*command)) for command in (["copy", secret, "a.db"], ["sync", secret], ["restore", secret, "b"])]
    relay.tamper = lambda path, answer: 401
    for opening, wrong in (Cluster, secret), (Cluster, secret + "*"), (Cluster, "http://ann:s3/cr@t"), (Index, secret):
        with pytest.raises((StorageError, OptionError)) as raised:
            opening(wrong)
        shown.append("".join(traceback.format_exception(raised.value)))
    assert "s3" not in "".join(shown).replace('ann:s3/cr@t")', "")
    assert b"s3/cr" not in (tmp_path / "a.db").read_bytes() + b"".join(body for _, body, _ in relay.requests)
    monkeypatch.setenv("BM25DB_PASSWORD", "s3/cr@t")
    run("count", relay.url(url, "http://ann@"))
    assert {login for _, _, login in relay.requests} == {"Basic YW5uOnMzL2NyQHQ="}


def test_a_password_may_have_any_letters(relay, url):
    Cluster(relay.url(url, "http://zoë:5%E2%82%AC€@")).close()
    assert {login for _, _, login in relay.requests} == {"Basic " + b64encode("zoë:5€€".encode()).decode()}


def test_only_the_documents_that_may_quote_an_exclusion_are_read(relay, relayed):
    relayed.add_many([*NOTES, {"id": "quoted", "text": "run it  -NOTE"}])
    read = []

    def listen(path, answer):
        read.extend(hit for one in answer["responses"] for hit in one["hits"]["hits"] if "_source" in hit)
        return answer

    relay.tamper = listen
    assert relayed.ids("run number1 -NOTE") == ["quoted"]
    assert len({hit["_id"] for hit in read}) == 1


def test_the_hits_before_a_page_are_not_read(relay, relayed):
    relayed.add_many(NOTES)
    answers = []
    relay.tamper = lambda path, answer: answers.append(answer) or answer
    assert [hit.id for hit in relayed.search("note", offset=3)] == ["3", "4"]
    assert json.dumps(answers).count('"record"') == 2


def test_large_documents_come_in_shorter_pages(relay, relayed, monkeypatch):
    relayed.add_many({"id": n, "text": "word " * 100} for n in range(120))
    monkeypatch.setattr("bm25db.cluster.server._PAGE_BYTES", 2000)
    relay.requests.clear()
    assert len(list(relayed)) == 120
    assert len(relay.requests) > 3


def test_an_index_of_another_program_is_left_alone(client, url):
    name = url.rpartition("/")[2]
    with Cluster(url) as cluster:
        client.indices.delete(index=name)
        for _ in "before another takes its place", "and after":
            for call in (lambda: cluster.add(NOTES[0]), lambda: cluster.delete(0), lambda: cluster.search("x")):
                with pytest.raises(StorageError, match="has been deleted"):
                    call()
            client.index(index=name, id="theirs", body={"a": 1}, refresh=True)
    with pytest.raises(StorageError, match="no index that bm25db created"):
        Cluster(url)
    assert list(client.indices.get(index=name + "*")) == [name]
    assert client.count(index=name)["count"] == 1


def test_a_clone_never_stands_for_its_original(cluster, client, url, new_url):
    cluster.add_many(NOTES)
    clone_url = new_url()
    name, clone = (one.rpartition("/")[2] for one in (url, clone_url))
    (alias,) = client.indices.get_alias(index=name)[name]["aliases"]
    client.indices.put_settings(index=name, body={"index.blocks.write": True})
    client.indices.clone(index=name, target=clone, body={"settings": {"index.blocks.write": None}})
    with pytest.raises(StorageError, match=f"alias {alias}, which is on {name};"):
        Cluster(clone_url)
    client.indices.put_alias(index=clone, name=alias)
    with pytest.raises(StorageError, match="must be the only index"):
        Cluster(url)
    client.indices.delete_alias(index=name, name=alias)
    with pytest.raises(StorageError, match=f"which is on {clone};"):
        Cluster(url)
    with Cluster(clone_url) as moved:
        assert moved.delete(0)
        assert len(moved) == len(cluster) == 4
    client.indices.delete_alias(index=clone, name=alias)
    with pytest.raises(StorageError, match="which is on none;"):
        Cluster(clone_url)


@pytest.mark.parametrize("name", ["", "*", "a,b", "_all", "Notes", "..", "a?b"])
def test_a_url_names_one_index(server, name):
    with pytest.raises(OptionError, match="URL"):
        Cluster(f"{server}/{name}")


def test_what_a_cluster_cannot_do_is_refused_by_name(cluster, url, run):
    for name in "transaction", "follow", "embed", "explain", "request", "backup":
        with pytest.raises(UnsupportedError, match=name):
            getattr(cluster, name)()
    options = {"mode": "hybrid", "vector": [1.0], "rerank": "learned", "functions": [{"field": "n"}], "context": 1}
    for name, value in (options | {"group": "n", "inner": 2}).items():
        with pytest.raises(UnsupportedError, match=name):
            cluster.search("x", **{name: value})
    for name in "exclude_own", "missing":
        with pytest.raises(UnsupportedError, match=name):
            cluster.search("x", facets={"n": {name: True}})
    with pytest.raises(UnsupportedError, match="mode"):
        cluster.configure(mode="hybrid")
    for call in lambda: cluster.add_many([{"id": "x"}], workers=2), lambda: cluster.rebuild(workers=2):
        with pytest.raises(UnsupportedError, match="workers"):
            call()
    assert "`optimize` works on an index in a file" in run("optimize", url).err


def test_limits_are_named(cluster):
    cluster.add({"id": 1, "text": (text := " ".join(f"word{n}x" for n in range(1500)))})
    with pytest.raises(QueryError, match="max_clause_count"):
        cluster.search(text, match="all")
    with pytest.raises(UnsupportedError, match="facet 'text'"):
        cluster.search("word1x", facets="text")
    with pytest.raises(DocumentError, match="split it into passages"):
        cluster.add({"id": 2, "text": "word " * 1_000_000})
    with pytest.raises(DocumentError, match="no key of more than 5,000"):
        cluster.add({"id": 2, "k" * 40_000: "word"})
    with pytest.raises(UnsupportedError, match="surrogate"):
        cluster.count(where={"text": "\ud800"})
    cluster.add_many({"id": n, **{f"k{n}-{at}": "x" for at in range(4096)}} for n in range(4))
    with pytest.raises(StorageError, match="more than 16,384 searched fields"):
        cluster.search("x")
    assert len(cluster) == 4


def test_a_sync_reports_what_is_too_large_and_goes_on(url):
    large = {"novel": {"text": "漢字" * 700_000}, "scan": {"data": "x" * (17 << 20)}, "list": {"text": ["a"] * 500_001}}
    with Cluster(url, ["text"]) as cluster:
        summary = cluster.sync([*({"id": id} | large[id] for id in large), *NOTES], name="feed")
        assert ([failure.key for failure in summary.failures], len(cluster)) == (list(large), 5)


def test_another_stemmer_needs_a_rebuild(cluster, url, monkeypatch):
    cluster.add_many(NOTES)
    monkeypatch.setattr("bm25db.analysis.analyzer._stemmer_release", lambda: "99")
    with Cluster(url) as upgraded:
        with pytest.raises(StorageError, match="rebuild"):
            upgraded.search("note")
        upgraded.rebuild()
    with Cluster(url) as upgraded:
        assert upgraded.ids("notes") == ["0", "1", "2", "3", "4"]


def test_more_words_take_no_more_requests(relay, relayed):
    words = [f"{first}{last}" for first in ("spring", "neap", "storm") for last in ("tide", "wave", "moon")]
    relayed.add_many({"id": n, "text": " ".join(words)} for n in range(12))
    relayed.search("first")
    for query in words[0], " ".join(words):
        relay.requests.clear()
        assert len(relayed.search(query, snippets=True)) == 10
        assert len(relay.requests) == 3
