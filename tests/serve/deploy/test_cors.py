"""What a browser is told."""

import httpx
import pytest

from serve.config import Cors
from serve.deploy.cors import with_cors
from tests.support.chat import user
from tests.support.replay import Replay

PATH = "/v1/chat/completions"
PAGE = "https://app.example.com"
ALLOWED = "access-control-allow-origin"
ASKS = {
    "access-control-request-method": "POST",
    "access-control-request-headers": "authorization, content-type, x-stainless-lang",
}


def browser(origin, *steps, **cors):
    app = with_cors(Replay(*steps, api_key="key").app, Cors(**cors))
    transport = httpx.ASGITransport(app, raise_app_exceptions=False)
    return httpx.AsyncClient(transport=transport, base_url="http://c", headers={"origin": origin})


async def post(http, key="key", **body):
    body["messages"] = user("Hi")
    return await http.post(PATH, json=body, headers={"authorization": f"Bearer {key}"})


@pytest.mark.parametrize("cors", [{}, {"origins": ["https://other.example.com"]}])
async def test_a_page_that_is_not_listed_may_read_nothing(cors):
    http = browser(PAGE, **cors)
    for response in (await http.options(PATH, headers=ASKS), await post(http)):
        assert ALLOWED not in response.headers


async def test_a_preflight_needs_no_key():
    response = await browser(PAGE, origins=[PAGE]).options(PATH, headers=ASKS)
    assert (response.status_code, response.headers[ALLOWED]) == (200, PAGE)
    assert "x-stainless-lang" in response.headers["access-control-allow-headers"]
    assert "access-control-allow-credentials" not in response.headers


@pytest.mark.parametrize(
    ("steps", "asked", "status"),
    [((), {}, 200), ((), {"stream": True}, 200), ((), {"key": "x"}, 401), ((OSError(),), {}, 500)],
)
async def test_a_listed_page_may_read_any_response_and_its_headers(steps, asked, status):
    response = await post(browser(PAGE, *steps, origins=[PAGE]), **asked)
    assert (response.status_code, response.headers[ALLOWED]) == (status, PAGE)
    exposed = set(response.headers["access-control-expose-headers"].split(", "))
    assert exposed == {"x-request-id", "request-id", "retry-after", "x-ignored-fields"}
