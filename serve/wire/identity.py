"""Who may ask, and what the headers of each reply say about its request."""

import hashlib
import re
import secrets
import uuid
from collections.abc import Iterable
from urllib.parse import quote

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve.errors import ApiError

_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")
_LONGEST_HEADER = 1024  # Proxies refuse a reply whose headers pass a few kB.


class Keys:
    def __init__(self, keys: Iterable[SecretStr]) -> None:
        self._digests = [_digest(key.get_secret_value().encode()) for key in keys]

    def check(self, headers: Headers) -> None:
        if not self._digests:
            return
        scheme, _, token = headers.get("authorization", "").partition(" ")
        offered = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key"))
        matches = [
            secrets.compare_digest(_digest(key.encode("latin-1")), digest)
            for key in filter(None, offered)
            for digest in self._digests
        ]
        if not any(matches):
            message = (
                "send this server's API key as `Authorization: Bearer KEY` or `x-api-key: KEY`"
            )
            raise ApiError(message, code="invalid_api_key", status=401)


def _digest(key: bytes) -> bytes:
    """Digests are all of one length, so the time to compare them does not tell a key's."""
    return hashlib.sha256(key).digest()


def is_plain_id(name: str) -> bool:
    """Whether it can stand in a header and a log line as it is."""
    return bool(_PLAIN_ID.fullmatch(name))


class ReplyHeaders:
    """Names each request, and sends what the routes leave in its state as headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        name = given if is_plain_id(given) else uuid.uuid4().hex
        state = scope["state"] = {**scope.get("state", {}), "request_id": name}

        async def send_named(message: Message) -> None:
            if message["type"] == "http.response.start":
                # The second is where Anthropic's clients look.
                own = dict.fromkeys((b"x-request-id", b"request-id"), state["request_id"].encode())
                if ignored := state.get("ignored_fields"):
                    own[b"x-ignored-fields"] = _listing(ignored).encode()
                message = {**message, "headers": [*message.get("headers", ()), *own.items()]}
            await send(message)

        return await self._app(scope, receive, send_named)


def _listing(fields: list[str]) -> str:
    text = ", ".join(quote(field, safe="[]") or '""' for field in fields)
    if len(text) <= _LONGEST_HEADER:
        return text
    return ", ".join([*text[:_LONGEST_HEADER].split(", ")[:-1], "..."])
