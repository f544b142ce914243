"""Who may ask, and what each request is called."""

import hashlib
import re
import secrets
import uuid
from collections.abc import Iterable

from pydantic import SecretStr
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from serve.errors import ApiError

_PLAIN_ID = re.compile(r"[A-Za-z0-9._-]{1,64}")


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


class RequestIds:
    """Names each request, for its log lines and its reply's headers."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        given = Headers(scope=scope).get("x-request-id", "")
        name = given if _PLAIN_ID.fullmatch(given) else uuid.uuid4().hex
        scope["state"] = {**scope.get("state", {}), "request_id": name}
        # The second is where Anthropic's clients look.
        headers = [(b"x-request-id", name.encode()), (b"request-id", name.encode())]

        async def send_named(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message.get("headers", ()), *headers]}
            await send(message)

        return await self._app(scope, receive, send_named)
