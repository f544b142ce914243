"""Receives a body and parses its JSON, within the limits."""

import asyncio
import json
import re
from array import array
from functools import partial
from itertools import accumulate
from typing import Any

import pydantic_core
from starlette.requests import ClientDisconnect
from starlette.requests import Request as HttpRequest

from serve.config import Limits
from serve.errors import ApiError
from serve.wire.parsing.surrogates import parse_mended

MAX_VALUES = 500_000  # Parsing holds the interpreter, for a time that follows this count.

_COMPRESSION = re.compile(r"\b(gzip|deflate|br|zstd|compress)\b", re.IGNORECASE)
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_parse = partial(pydantic_core.from_json, allow_inf_nan=False)


def client_left() -> ApiError:
    return ApiError("the client closed the connection", code="client_left", status=499)


async def receive_body(http: HttpRequest, limits: Limits) -> bytes:
    if compressed := _COMPRESSION.search(http.headers.get("content-encoding", "")):
        message = f"the body is encoded as {compressed[0]}; send it uncompressed"
        raise ApiError(message, code="unsupported_encoding", status=415)
    _check_size(int(http.headers.get("content-length", 0)), limits)
    body = bytearray()
    try:
        async with asyncio.timeout(limits.body_seconds):
            async for chunk in http.stream():
                body += chunk
                _check_size(len(body), limits)
    except TimeoutError:
        message = f"the body did not arrive within the limit of {limits.body_seconds:g} seconds"
        raise ApiError(message, code="body_too_slow", status=408) from None
    except ClientDisconnect:
        raise client_left() from None
    return bytes(body)


def parse_json(body: bytes, limits: Limits) -> dict[str, Any]:
    _check_outline(body, limits)
    try:
        fields = parse_mended(body.decode("utf-8-sig"), _parse)
        json.dumps(fields, allow_nan=False)  # The parser reads 1e999 as infinity.
    except UnicodeDecodeError as error:
        message = f"the body is not valid JSON: it must be UTF-8, and byte {error.start} is not"
        raise ApiError(message, code="invalid_json") from None
    except ValueError as error:
        raise ApiError(f"the body is not valid JSON: {error}", code="invalid_json") from None
    if not isinstance(fields, dict):
        raise ApiError("the body must be a JSON object", code="invalid_json")
    return fields


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.body_bytes:
        mebibytes, rest = divmod(limits.body_bytes, 2**20)
        limit = f"{limits.body_bytes} bytes" if rest else f"{mebibytes} MiB"
        message = f"the body is larger than the limit of {limit}"
        raise ApiError(message, code="body_too_large", status=413)


def _check_outline(body: bytes, limits: Limits) -> None:
    """Measures the punctuation outside strings, which is much quicker than building the values."""
    most_quotes = 4 * MAX_VALUES  # A value and its key.
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', most_quotes)
    outline = b"".join(pieces[::2])
    brackets = outline.translate(_DEPTH_STEPS, _NOT_BRACKETS)
    if max(accumulate(array("b", brackets[: 2 * MAX_VALUES])), default=0) > limits.nesting:
        message = f"the body is nested deeper than the limit of {limits.nesting} levels"
        raise ApiError(message, code="invalid_json")
    if len(pieces) > most_quotes or outline.count(b",") + len(brackets) // 2 > MAX_VALUES:
        message = f"the body has more than the limit of {MAX_VALUES:,} JSON values"
        raise ApiError(message, code="body_too_large", status=413)
