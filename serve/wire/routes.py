"""The HTTP routes. Errors become responses here and nowhere else."""

import asyncio
from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Depends, FastAPI
from fastapi import Request as HttpRequest
from fastapi.responses import JSONResponse, Response
from starlette.exceptions import HTTPException

from serve.config import ServerConfig
from serve.errors import ApiError, ContextFullError
from serve.events import Failed
from serve.request import Request
from serve.version import callseal_version, vllm_version
from serve.wire import admission
from serve.wire.backend import Backend
from serve.wire.chat.reply import ChatReply
from serve.wire.chat.request import ChatRequest, WarmRequest
from serve.wire.completions.reply import CompletionReply
from serve.wire.completions.request import CompletionRequest, DetokenizeRequest, TokenizeRequest
from serve.wire.delivery import EventStream, as_api_error, buffered_response, while_wanted
from serve.wire.identity import Keys, ReplyHeaders
from serve.wire.messages import reply as messages_reply
from serve.wire.messages.request import CountRequest, MessagesRequest
from serve.wire.models import Models
from serve.wire.rendering import reply as rendering
from serve.wire.rendering.reply import Json, Reply
from serve.wire.responses import reply as responses_reply
from serve.wire.responses.input import STATELESS
from serve.wire.responses.request import ResponsesRequest

_POOLING_ROUTES = (
    *("/v1/embeddings", "/v2/embed", "/pooling", "/classify"),
    *("/score", "/v1/score", "/rerank", "/v1/rerank", "/v2/rerank"),
)
_NO_POOLING = "this server only generates text; serve embeddings and scores with `vllm serve`"
_ERROR_HEADERS = {
    401: {"www-authenticate": "Bearer"},
    408: {"connection": "close"},
    429: {"retry-after": "1"},
    503: {"retry-after": "1"},
}


def create_api(
    config: ServerConfig,
    backend: Backend,
    on_refusal: Callable[[str, ApiError], None] | None = None,
) -> FastAPI:
    """`on_refusal` gets the id and the error of each request that never reaches the backend."""
    keys, served = Keys(config.api_keys), Models(config, backend.context)
    admit = partial(admission.admit, config, served)

    async def authorise(http: HttpRequest) -> None:
        keys.check(http.headers)

    async def answer(http: HttpRequest, request: Request, reply: Reply, stream: bool) -> Response:
        if stream:
            return EventStream(request, reply, backend.stream(request, buffered=False))
        async with while_wanted(request, http.receive):
            return await buffered_response(reply, backend.stream(request, buffered=True))

    def records_early(request: Request) -> bool:
        return request.records is not None and config.truncation.holds_calls(request)

    async def refuse(http: HttpRequest, cause: Exception) -> Response:
        error = as_api_error(cause, http.state.request_id)
        if on_refusal and "/v1/" in http.scope["path"] and not hasattr(http.state, "admitted"):
            on_refusal(http.state.request_id, error)
        body = _error_body(http, error)
        return JSONResponse(body, error.status, _ERROR_HEADERS.get(error.status))

    api = FastAPI(title="Callseal", openapi_url=None)
    private = APIRouter(dependencies=[Depends(authorise)])
    v1 = APIRouter(prefix="/v1", dependencies=[Depends(authorise)])

    @api.get("/health")
    @api.api_route("/ping", methods=["GET", "POST"])
    async def health() -> Response:
        ready = await backend.is_ready()
        return JSONResponse({"ready": ready}, 200 if ready else 503)

    @api.get("/metrics")
    async def metrics() -> Response:
        return Response(await backend.metrics(), media_type="text/plain; version=0.0.4")

    @api.get("/version")
    async def version() -> Json:
        # Clients of vLLM compare the first with the releases that brought each feature.
        return {"version": vllm_version(), "callseal": callseal_version()}

    @v1.get("/models")
    async def models(http: HttpRequest) -> Json:
        return served.listing(_speaks_anthropic(http))

    @v1.get("/models/{name:path}")
    async def model(http: HttpRequest, name: str) -> Json:
        return served.describe(name, _speaks_anthropic(http))

    @v1.post("/chat/completions")
    async def chat_completions(http: HttpRequest) -> Response:
        body, request = await admit(http, ChatRequest)
        return await answer(http, request, ChatReply(request, body), body.stream)

    @v1.post("/completions")
    async def completions(http: HttpRequest) -> Response:
        body, request = await admit(http, CompletionRequest)
        return await answer(http, request, CompletionReply(request, body), body.stream)

    @v1.post("/responses")
    async def responses(http: HttpRequest) -> Response:
        body, request = await admit(http, ResponsesRequest)
        reply = responses_reply.ResponsesReply(request, body, records_early(request))
        if body.stream and http.headers.get("originator", "").lower().startswith("codex"):
            # Codex compacts its history on this event, and gives up on an HTTP status.
            return EventStream(
                request, reply, backend.stream(request, buffered=False), (ContextFullError,)
            )
        return await answer(http, request, reply, body.stream)

    @v1.api_route("/responses/{name:path}", methods=["GET", "POST", "DELETE"])
    async def stored_response() -> None:
        raise ApiError(STATELESS, code="not_stored", status=404)

    @v1.post("/messages")
    async def messages(http: HttpRequest) -> Response:
        body, request = await admit(http, MessagesRequest)
        reply = messages_reply.MessagesReply(request, body, records_early(request))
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

    @private.post("/tokenize")
    async def tokenize(http: HttpRequest) -> Response:
        body, request = await admit(http, TokenizeRequest)
        async with while_wanted(request, http.receive):
            prompt = await backend.tokenize(request)
        counted = {
            "count": len(prompt.tokens),
            "max_model_len": backend.context(served.resolve(request.model)),
            "tokens": list(prompt.tokens),
            "token_strs": list(prompt.names) if body.return_token_strs else None,
        }
        text = await asyncio.to_thread(rendering.to_json_in_pieces, counted)
        return Response(text, media_type="application/json")

    @private.post("/detokenize")
    async def detokenize(http: HttpRequest) -> Json:
        _, request = await admit(http, DetokenizeRequest)
        async with while_wanted(request, http.receive):
            return {"prompt": (await backend.tokenize(request)).text}

    async def pooling() -> None:
        raise ApiError(_NO_POOLING, code="unsupported_route", status=404)

    for path in _POOLING_ROUTES:
        private.add_api_route(path, pooling, methods=["POST"])
    api.include_router(v1)
    api.include_router(private)
    api.add_middleware(ReplyHeaders)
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
    return rendering.error_body(error)
