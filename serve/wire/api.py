"""The HTTP routes. Errors become responses here and nowhere else."""

import asyncio
import json
import logging
import secrets
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any, Protocol

from fastapi import APIRouter, Depends, FastAPI
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse, Response, StreamingResponse
from starlette.exceptions import HTTPException

from serve.config import ServerConfig
from serve.errors import ApiError, server_error
from serve.events import Event, Failed, Warmed
from serve.request import Request
from serve.wire.chat_reply import ChatReply, Json, error_body
from serve.wire.chat_request import ChatRequest, WarmRequest
from serve.wire.fields import read_body

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 16 * 2**20
_QUICK_BODY_BYTES = 32 * 2**10  # Read in less time than the hop to a thread takes.


class Backend(Protocol):
    def stream(self, request: Request) -> AsyncGenerator[list[Event], None]: ...

    async def complete(self, request: Request) -> list[Event]: ...

    async def warm(self, request: Request) -> list[Warmed | Failed]: ...

    async def metrics(self) -> bytes: ...

    async def is_ready(self) -> bool: ...


def create_api(config: ServerConfig, backend: Backend) -> FastAPI:
    async def authorise(http: HttpRequest) -> None:
        if config.api_key is None:
            return
        expected = f"Bearer {config.api_key.get_secret_value()}".encode()
        given = http.headers.get("authorization", "").encode("latin-1")
        if not secrets.compare_digest(given, expected):
            message = "send this server's API key as `Authorization: Bearer KEY`"
            raise ApiError(message, code="invalid_api_key", status=401)

    api = FastAPI(title="Callseal", openapi_url=None)
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(authorise)])
    created = int(time.time())

    def describe(name: str) -> Json:
        if name not in config.served_names:
            message = f'the model "{name}" is not served here; use "{config.served_names[0]}"'
            raise ApiError(message, "model", "model_not_found", status=404)
        return {"id": name, "object": "model", "created": created, "owned_by": "callseal"}

    @api.get("/health")
    async def health() -> Response:
        ready = await backend.is_ready()
        return JSONResponse({"ready": ready}, 200 if ready else 503)

    @api.get("/metrics")
    async def metrics() -> Response:
        return Response(await backend.metrics(), media_type="text/plain; version=0.0.4")

    @v1.get("/models")
    async def models() -> Json:
        return {"object": "list", "data": [describe(name) for name in config.served_names]}

    @v1.get("/models/{name:path}")
    async def model(name: str) -> Json:
        return describe(name)

    @v1.post("/chat/completions")
    async def chat_completions(http: HttpRequest) -> Response:
        chat, request = await _read(http, ChatRequest)
        name = describe(chat.model or config.served_names[0])["id"]
        reply = ChatReply(request, name)
        if not chat.stream:
            return JSONResponse(reply.completion(await backend.complete(request)))
        lines = _event_lines(reply, backend.stream(request), chat.stream_options.include_usage)
        first = await anext(lines)  # Until here, a refusal can still be an HTTP status.
        return _EventStream(first, lines)

    @v1.post("/warm")
    async def warm(http: HttpRequest) -> Json:
        _, request = await _read(http, WarmRequest)
        warmed = []
        for outcome in await backend.warm(request):
            if isinstance(outcome, Failed):
                raise outcome.error
            warmed.append({"tool": outcome.tool, "bytes": outcome.stored_bytes})
        return {"warmed": warmed}

    api.include_router(v1)
    for kind in (ApiError, HTTPException, Exception):
        api.add_exception_handler(kind, _error_response)
    return api


async def _body(http: HttpRequest) -> bytes:
    body = bytearray()
    async for chunk in http.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            message = f"the body is larger than the limit of {MAX_BODY_BYTES // 2**20} MiB"
            raise ApiError(message, code="body_too_large", status=413)
    return bytes(body)


async def _read(http: HttpRequest, model: type[ChatRequest]) -> tuple[ChatRequest, Request]:
    def read() -> tuple[ChatRequest, Request]:
        chat = read_body(body, model)
        return chat, chat.to_request()

    body = await _body(http)
    return read() if len(body) < _QUICK_BODY_BYTES else await asyncio.to_thread(read)


async def _event_lines(
    reply: ChatReply, batches: AsyncGenerator[list[Event], None], include_usage: bool
) -> AsyncGenerator[str, None]:
    async with aclosing(batches):
        batch = await anext(batches)
        if isinstance(batch[0], Failed):
            raise batch[0].error
        reply.chunks(batch[:1])  # Takes note of `Started`.
        batch = batch[1:]
        yield _data(*reply.opening_chunks())
        try:
            while True:
                failure = next((event for event in batch if isinstance(event, Failed)), None)
                if chunks := reply.chunks(e for e in batch if not isinstance(e, Failed)):
                    yield _data(*chunks)
                if failure:
                    raise failure.error
                if not (batch := await anext(batches, [])):
                    break
            if include_usage:
                yield _data(reply.usage_chunk())
        except Exception as error:
            yield _data(error_body(_as_api_error(error)))
        yield "data: [DONE]\n\n"


class _EventStream(StreamingResponse):
    """Closes its source however the response ends, which is what frees the engine's slot."""

    media_type = "text/event-stream"

    def __init__(self, first: str, rest: AsyncGenerator[str, None]) -> None:
        async def lines() -> AsyncGenerator[str, None]:
            yield first
            async for line in rest:
                yield line

        super().__init__(lines(), headers={"cache-control": "no-cache"})
        self._rest = rest

    async def __call__(self, *asgi: Any) -> None:
        async with aclosing(self._rest):
            await super().__call__(*asgi)


def _data(*payloads: Json) -> str:
    return "".join(f"data: {json.dumps(p, separators=(',', ':'))}\n\n" for p in payloads)


def _as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, HTTPException):
        return ApiError(error.detail, status=error.status_code)
    logger.error("A request failed.", exc_info=error)
    return server_error("the server failed on this request; its log has the cause")


async def _error_response(_: HttpRequest, error: Exception) -> Response:
    api_error = _as_api_error(error)
    return JSONResponse(error_body(api_error), api_error.status)
