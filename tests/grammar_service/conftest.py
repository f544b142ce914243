import pytest

from grammar_service.service import GrammarService
from grammar_service.store import EmbeddedStore, RedisStore
from grammar_service.vocabulary import Vocabulary
from grammar_service.workers import Caps
from tests.support.counts import Counts
from tests.support.redis_server import redis_server


@pytest.fixture(scope="session")
def small_vocabulary():
    return Vocabulary((b"", *(bytes([byte]) for byte in range(256)), b"yes", b"no"), (0,))


@pytest.fixture
def redis(tmp_path):
    with redis_server(tmp_path) as server:
        yield server


@pytest.fixture(params=["redis", "embedded"])
def open_store(request, tmp_path):
    """Each call opens the same store again, as another service replica would."""
    if request.param == "embedded":
        return lambda: EmbeddedStore(tmp_path / "store")
    url = request.getfixturevalue("redis").url
    return lambda: RedisStore(url)


@pytest.fixture
def counts():
    return Counts()


@pytest.fixture
def make_service(counts):
    services = []

    def make(store, **caps):
        services.append(GrammarService(store, counts, Caps(**caps)))
        return services[-1]

    yield make
    for service in services:
        service.close()
