import pytest

from tests.loadtest.closing_endpoint import ClosingEndpoint


@pytest.fixture
def mock():
    with ClosingEndpoint() as endpoint:
        yield endpoint
