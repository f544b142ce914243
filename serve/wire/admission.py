"""Turns an HTTP request into one that the backend can serve, or refuses it."""

import asyncio
import re
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import TypeVar

from starlette.requests import Request as HttpRequest

from serve.config import ServerConfig
from serve.errors import ApiError
from serve.request import Request
from serve.wire.identity import is_plain_id
from serve.wire.models import Models
from serve.wire.parsing.body import receive_body
from serve.wire.parsing.parameters import Parameters
from serve.wire.parsing.validation import read_body

_QUICK_BODY_BYTES = 32 * 2**10  # Read in less time than the hop to a thread takes.
_LONG_BODY_BYTES = 2**20
# Reading holds the interpreter, so more threads would only fight the event loop for it.
_READER, _LONG_READER = (ThreadPoolExecutor(1, "read") for _ in range(2))

_Body = TypeVar("_Body", bound=Parameters)


async def admit(
    config: ServerConfig, served: Models, http: HttpRequest, model: type[_Body]
) -> tuple[_Body, Request]:
    def read() -> tuple[_Body, Request]:
        body, http.state.ignored_fields = read_body(raw, model, config.limits)
        return body, body.to_request()

    deadline = time.time() + config.limits.request_seconds
    raw = await receive_body(http, config.limits)
    if len(raw) < _QUICK_BODY_BYTES:
        body, request = read()
    else:
        reader = _LONG_READER if len(raw) > _LONG_BODY_BYTES else _READER
        body, request = await asyncio.wrap_future(reader.submit(read))
    if body.request_id and is_plain_id(body.request_id):
        http.state.request_id = body.request_id
    unsaid = {"on_override", "on_unsupported"} - body.model_fields_set
    request = replace(
        request,
        model=served.resolve(request.model),
        id=http.state.request_id,
        deadline=deadline,
        work_limit=config.limits.steps,
        priority=_priority(http.headers.get("x-vllm-priority"), request.priority),
        **{name: getattr(config, name) for name in unsaid},
    )
    http.state.admitted = True
    return body, request


def _priority(header: str | None, field: int) -> int:
    """A gateway's header wins over the client's field."""
    if header is not None and not re.fullmatch(r"[+-]?[0-9]{1,18}", header):
        raise ApiError("the header X-Vllm-Priority must be an integer", "priority")
    return field if header is None else int(header)
