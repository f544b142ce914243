"""The last look at each response, on its way to the client."""

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from grammar_service.metrics import Meter
from serve.deploy.metrics.definitions import responses


class Outgoing:
    def __init__(self, app: ASGIApp, meter: Meter, proxied: bool) -> None:
        self._app = app
        self._meter = meter
        self._proxied = proxied

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        uncounted = "/v1/" in scope.get("path", "")

        async def pass_on(message: Message) -> None:
            nonlocal uncounted
            if message["type"] == "http.response.start":
                if uncounted:
                    self._meter(responses(message["status"]), 1)
                uncounted = False
                if self._proxied:  # Ray adds this one, and a client would read "id, id".
                    headers = [pair for pair in message["headers"] if pair[0] != b"x-request-id"]
                    message = {**message, "headers": headers}
            await send(message)

        try:
            await self._app(scope, receive, pass_on)
        except Exception:
            if uncounted:  # Starlette answers it, outside every middleware.
                self._meter(responses(500), 1)
            raise
