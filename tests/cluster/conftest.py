import os
import uuid
from contextlib import ExitStack

import pytest

from bm25db import Cluster, Index


@pytest.fixture(scope="session")
def server():
    """The address of a server on this machine that may be written to."""
    if not os.environ.get("BM25DB_TEST_OPENSEARCH"):
        pytest.skip("needs an OpenSearch server; .ci/opensearch starts one")
    return os.environ["BM25DB_TEST_OPENSEARCH"]


@pytest.fixture(scope="session")
def client(server):
    with pytest.importorskip("opensearchpy").OpenSearch(server, timeout=60) as client:
        yield client


@pytest.fixture
def new_url(server, client):
    """Makes the URL of an index that does not exist yet, and is deleted after the test."""
    names = []

    def make():
        names.append(f"test-{uuid.uuid4().hex}")
        return f"{server}/{names[-1]}"

    yield make
    for name in names:
        client.indices.delete(index=name, ignore_unavailable=True)


@pytest.fixture
def url(new_url):
    return new_url()


@pytest.fixture
def cluster(url):
    with Cluster(url) as cluster:
        yield cluster


@pytest.fixture(params=["file", "cluster"])
def opening(request, path):
    """Opens one index, as often as it is called: in a file, or on the server."""
    kind, where = (Index, path) if request.param == "file" else (Cluster, request.getfixturevalue("url"))
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(kind(where, *arguments, **options))


@pytest.fixture
def either(opening):
    return opening()
