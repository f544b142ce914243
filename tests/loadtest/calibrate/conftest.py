import json

import pytest

from tests.loadtest.mock_endpoint import _Handler


class _WholeReplies(_Handler):
    """The mock's `answer` returns a choice as it goes on the wire, or an HTTP status."""

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        answer = self.server.answer(body)
        if isinstance(answer, int):
            self._send(answer, {"error": {"message": "refused"}})
        else:
            self._send(200, {"choices": [answer]})


@pytest.fixture
def mock(mock):
    mock.RequestHandlerClass = _WholeReplies
    return mock
