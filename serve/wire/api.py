"""The HTTP routes. Errors become responses here and nowhere else."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from fastapi import APIRouter, Depends, FastAPI
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from serve.config import Limits, ServerConfig
from serve.errors import ApiError
from serve.events import Failed
from serve.request import Request
from serve.wire import chat_reply, messages_reply, responses_reply
from serve.wire.backend import Backend
from serve.wire.body import receive_body
from serve.wire.chat_request import ChatRequest, WarmRequest
from serve.wire.delivery import EventStream, as_api_error, buffered_response, while_wanted
from serve.wire.fields import read_body
from serve.wire.identity import Keys, RequestIds
from serve.wire.messages_request import CountRequest, MessagesRequest
from serve.wire.models import Models
from serve.wire.parameters import Parameters
from serve.wire.rendering import Json, Reply
from serve.wire.responses_input import STATELESS
from serve.wire.responses_request import ResponsesRequest

__all__ = ["MAX_BODY_BYTES", "Backend", "create_api"]

MAX_BODY_BYTES = Limits().body_bytes
_QUICK_BODY_BYTES = 32 * 2**10  # Read in less time than the hop to a thread takes.
_ERROR_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}

_Body = TypeVar("_Body", bound=Parameters)


def create_api(
    config: ServerConfig,
    backend: Backend,
    on_refusal: Callable[[str, ApiError], None] | None = None,
) -> FastAPI:
    """`on_refusal` gets the id and the error of each request that never reaches the backend."""
    keys, served, limits = Keys(config.api_keys), Models(config.model_names), config.limits

    async def authorise(http: HttpRequest) -> None:
        keys.check(http.headers)

    async def admit(http: HttpRequest, model: type[_Body]) -> tuple[_Body, Request]:
        def read() -> tuple[_Body, Request]:
            body = read_body(raw, model, limits)
            return body, body.to_request()

        deadline = time.time() + limits.request_seconds
        raw = await receive_body(http, limits)
        body, request = read() if len(raw) < _QUICK_BODY_BYTES else await asyncio.to_thread(read)
        name = served.resolve(request.model)
        unsaid = {"on_override", "on_unsupported"} - body.model_fields_set
        request = replace(request, **{name: getattr(config, name) for name in unsaid})
        http.state.admitted = True
        return body, replace(request, model=name, id=http.state.request_id, deadline=deadline)

    async def answer(http: HttpRequest, request: Request, reply: Reply, stream: bool) -> Response:
        if stream:
            return EventStream(request, reply, backend.stream(request))
        async with while_wanted(request, http.receive):
            return buffered_response(request, reply, await backend.complete(request))

    def records_early(request: Request) -> bool:
        return request.records is not None and config.truncation.holds_calls(request)

    async def refuse(http: HttpRequest, cause: Exception) -> Response:
        error = as_api_error(cause, http.state.request_id)
        if on_refusal and "/v1/" in http.scope["path"] and not hasattr(http.state, "admitted"):
            on_refusal(http.state.request_id, error)
        body = _error_body(http, error)
        return JSONResponse(body, error.status, _ERROR_HEADERS.get(error.status))

    api = FastAPI(title="Callseal", openapi_url=None)
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(authorise)])

    @api.get("/health")
    async def health() -> Response:
        ready = await backend.is_ready()
        return JSONResponse({"ready": ready}, 200 if ready else 503)

    @api.get("/metrics")
    async def metrics() -> Response:
        return Response(await backend.metrics(), media_type="text/plain; version=0.0.4")

    @v1.get("/models")
    async def models(http: HttpRequest) -> Json:
        return served.listing(_speaks_anthropic(http))

    @v1.get("/models/{name:path}")
    async def model(http: HttpRequest, name: str) -> Json:
        return served.describe(name, _speaks_anthropic(http))

    @v1.post("/chat/completions")
    async def chat_completions(http: HttpRequest) -> Response:
        body, request = await admit(http, ChatRequest)
        name, usage = served.resolve(request.model), body.stream_options.include_usage
        reply = chat_reply.ChatReply(request, name, include_usage=usage)
        return await answer(http, request, reply, body.stream)

    @v1.post("/responses")
    async def responses(http: HttpRequest) -> Response:
        body, request = await admit(http, ResponsesRequest)
        reply = responses_reply.ResponsesReply(request, body, records_early(request))
        return await answer(http, request, reply, body.stream)

    @v1.api_route("/responses/{name:path}", methods=["GET", "POST", "DELETE"])
    async def stored_response() -> None:
        raise ApiError(STATELESS, code="not_stored", status=404)

    @v1.post("/messages")
    async def messages(http: HttpRequest) -> Response:
        body, request = await admit(http, MessagesRequest)
        reply = messages_reply.MessagesReply(request, body.shows_thinking, records_early(request))
        return await answer(http, request, reply, body.stream)

    @v1.post("/messages/count_tokens")
    async def count_tokens(http: HttpRequest) -> Json:
        _, request = await admit(http, CountRequest)
        async with while_wanted(request, http.receive):
            return {"input_tokens": await backend.count_tokens(request)}

    @v1.post("/warm")
    async def warm(http: HttpRequest) -> Json:
        _, request = await admit(http, WarmRequest)
        warmed = []
        async with while_wanted(request, http.receive):
            for outcome in await backend.warm(request):
                if isinstance(outcome, Failed):
                    raise outcome.error
                warmed.append({"tool": outcome.tool, "bytes": outcome.stored_bytes})
        return {"warmed": warmed}

    api.include_router(v1)
    api.add_middleware(RequestIds)
    for kind in (ApiError, HTTPException, Exception):
        api.add_exception_handler(kind, refuse)
    return api


def _speaks_anthropic(http: HttpRequest) -> bool:
    return "/v1/messages" in http.scope["path"] or "anthropic-version" in http.headers


def _error_body(http: HttpRequest, error: ApiError) -> Json:
    if http.scope["path"].endswith("/v1/responses"):
        return responses_reply.error_body(error)
    if _speaks_anthropic(http):
        return messages_reply.error_body(error, http.state.request_id)
    return chat_reply.error_body(error)
