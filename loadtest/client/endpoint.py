"""The client of an OpenAI-compatible server."""

import re
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Self

import httpx
from pydantic import BaseModel, Field
from pydantic_core import from_json

from loadtest.client.chat import CHAT, Api, FailedReply
from loadtest.client.reply import Json, Reply
from loadtest.errors import BenchError

STREAMED: Json = {"stream": True, "stream_options": {"include_usage": True}}
HELLO: Json = {"messages": [{"role": "user", "content": "Hello."}], "max_tokens": 1}

_ROUTE = re.compile(r"/chat/completions$|(?<=/v1)/(responses|messages)$")


class Target(BaseModel, frozen=True):
    """Where to send requests. The key is never written to a file."""

    url: str
    model: str | None = None
    timeout: float = 600.0
    api_key: str | None = Field(default=None, exclude=True, repr=False)


class Endpoint:
    """Keep-alive connections to a server that has been seen to answer."""

    def __init__(self, target: Target) -> None:
        self.timeout = target.timeout
        key = (target.api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise BenchError("--api-key holds a character that cannot go in an HTTP header")
        self._client = httpx.Client(
            base_url=_base_url(target.url),
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx.Timeout(target.timeout, connect=10),
            limits=httpx.Limits(),  # No cap, or a wait for a connection would count as latency.
        )
        self.url = str(self._client.base_url.copy_with(userinfo=b"")).rstrip("/")
        models = self._list_models()
        self.model = target.model or self._first_model(models)
        self.is_callseal = bool(re.search(r'"owned_by":\s*"callseal"', models.text))
        self._accepted: dict[tuple[str, str], bool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def chat(self, body: Json, api: Api = CHAT) -> Reply:
        """Send one request and time its reply. A failure is a result too: see `Reply.error`."""
        request = self.request(body, api)
        return self.read(lambda: self._client.send(request, stream=True), api)

    def request(self, body: Json, api: Api = CHAT) -> httpx.Request:
        return self._client.build_request(
            "POST", api.path, json={"model": self.model} | api.request(body), headers=api.headers
        )

    def read(self, respond: Callable[[], httpx.Response], api: Api = CHAT) -> Reply:
        reply = Reply()
        began = time.perf_counter()
        try:
            for chunk in api.chunks(self._events(respond())):
                seconds = time.perf_counter() - began
                if seconds > self.timeout:
                    raise FailedReply(f"no whole reply within {self.timeout:g} s")
                reply.add(chunk, seconds)
            if reply.finish_reason is None:
                raise FailedReply("the reply ended without a finish_reason")
        except FailedReply as failure:
            reply.error, reply.error_code = str(failure), failure.code
        except httpx.HTTPError as error:
            reply.error = f"{type(error).__name__}: {error}"
        except (ValueError, AttributeError, TypeError, KeyError):
            reply.error = f"the reply is not {api.reply_name}"
        reply.seconds = time.perf_counter() - began
        return reply

    def accepts(self, field: str, value: str) -> bool:
        """Whether this is a Callseal that knows the policy. An older one refuses it by name."""
        if self.is_callseal and (field, value) not in self._accepted:
            error = self.chat(HELLO | {field: value}).error or ""
            self._accepted[field, value] = not (error.startswith("HTTP 400") and field in error)
        return self._accepted.get((field, value), False)

    @property
    def as_masked(self) -> Json:
        """The field that has a masked value delivered, as other servers do, and not retried."""
        return {"on_override": "force"} if self.accepts("on_override", "force") else {}

    @property
    def hard_limit(self) -> Json:
        """The fields that make `max_tokens` a hard limit and stream a call as it is written."""
        return {"on_truncation": "close"} | self.as_masked if self.is_callseal else {}

    def prime(self, body: Json, api: Api = CHAT) -> Reply:
        """Has the server cache the prompt, and no more than one token of the reply."""
        return self.chat(body | {"max_tokens": 1} | self.hard_limit, api)

    def warm(self, tools: list[Json]) -> None:
        """Has Callseal compile each tool, which a call does only for those that it needs."""
        if self.is_callseal:
            with suppress(httpx.HTTPError):  # The calls that follow report any fault.
                self._client.post("warm", json={"model": self.model, "tools": tools})

    def metrics(self) -> str:
        """The server's Prometheus text; empty if it gives none."""
        root = str(self._client.base_url).rstrip("/").removesuffix("/v1")
        try:
            response = self._client.get(f"{root}/metrics", timeout=30)
        except httpx.HTTPError:
            return ""
        return response.text if response.is_success else ""

    def _events(self, response: httpx.Response) -> Iterator[Json]:
        try:
            if not response.is_success:
                raise _refusal(response)
            if "text/event-stream" not in response.headers.get("content-type", ""):
                yield from_json(response.read())
                return
            for data in _event_data(response):
                chunk = from_json(data)
                if "error" in chunk:
                    raise _failure("error in the stream", data)
                yield chunk
        finally:
            response.close()

    def _list_models(self) -> httpx.Response:
        try:
            response = self._client.get("models", timeout=min(self.timeout, 30))
        except httpx.HTTPError as error:
            raise BenchError(f"cannot reach {self.url}: {error}; is the server up?") from None
        if response.status_code in (401, 403):
            raise BenchError(f"{self.url} answered {_refusal(response)}; check --api-key")
        return response

    def _first_model(self, response: httpx.Response) -> str:
        try:
            return str(response.json()["data"][0]["id"])
        except (ValueError, LookupError, TypeError):
            raise BenchError(
                f"{self.url}/models lists no model (HTTP {response.status_code}); "
                "check --url, or name one with --model"
            ) from None


def _base_url(text: str) -> httpx.URL:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise BenchError(f"{text!r} is not a URL such as http://127.0.0.1:8000")
    return url.copy_with(path=_ROUTE.sub("", url.path.rstrip("/")) or "/v1")


def _event_data(response: httpx.Response) -> Iterator[bytes]:
    # Not `iter_lines`: it also splits at U+2028 and its kin, which JSON strings hold raw.
    pending = b""
    for block in response.iter_bytes():
        *lines, pending = (pending + block).split(b"\n")
        for line in lines:
            if line.startswith(b"data:") and (data := line[5:].strip()) != b"[DONE]":
                yield data


def _refusal(response: httpx.Response) -> FailedReply:
    return _failure(f"HTTP {response.status_code}", response.read())


def _failure(place: str, body: bytes) -> FailedReply:
    text, code = body.decode(errors="replace"), None
    with suppress(ValueError, LookupError, TypeError):
        error = from_json(body)["error"]
        text = str(error["message"])
        # The second is where the Messages API has it.
        code = str(error.get("code") or error["details"]["error_code"])
    return FailedReply(f"{place}: {textwrap.shorten(text, 300)}", code)
