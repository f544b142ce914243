"""What a wire format's reply must do, and the fields that read the same in all of them."""

import json
import math
import uuid
from collections.abc import Collection, Iterable
from dataclasses import asdict
from typing import Any, Protocol

from serve.errors import ApiError
from serve.events import LEAST_LOGPROB, Closure, Decided, Event, Started, Usage

Json = dict[str, Any]

_PIECE_ITEMS = 256


class Reply(Protocol):
    """Each method returns text to send. Only a reply whose choices all finished is ended."""

    def buffered(self, events: Iterable[Event]) -> str: ...

    def opening(self, started: Started) -> str: ...

    def progress(self, events: Iterable[Event]) -> str: ...

    def keep_alive(self) -> str:
        """An event that clients parse and that adds nothing. It may come before the opening."""

    def ending(self) -> str: ...

    def failure(self, error: ApiError) -> str: ...


def to_json(payload: Any) -> str:
    # All ASCII, since some clients also break a stream's lines at U+2028.
    return json.dumps(payload, separators=(",", ":"))


def to_json_in_pieces(payload: Any) -> str:
    """The same text. `json.dumps` keeps the interpreter from other threads until it is done."""
    if isinstance(payload, dict) and any(isinstance(v, dict | list) for v in payload.values()):
        members = (f"{to_json(key)}:{to_json_in_pieces(value)}" for key, value in payload.items())
        return f"{{{','.join(members)}}}"
    if not isinstance(payload, list):
        return to_json(payload)
    if len(payload) <= _PIECE_ITEMS:
        return f"[{','.join(map(to_json_in_pieces, payload))}]"
    starts = range(0, len(payload), _PIECE_ITEMS)
    return f"[{','.join(to_json(payload[at : at + _PIECE_ITEMS])[1:-1] for at in starts)}]"


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:24]}"


def error_body(error: ApiError) -> Json:
    """OpenAI's."""
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    return {
        "error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    }


def in_terms_of(error: ApiError, format_field: str) -> ApiError:
    """The replica knows the answer's format by its name in chat completions."""
    if error.param != "response_format" or error.code == "unsupported_parameter":
        return error
    message = error.message.replace(error.param, format_field, 1)
    return ApiError(message, format_field, error.code, error.status)


def output_tokens(usages: Collection[Usage]) -> int:
    return sum(usage.forced_tokens + usage.chosen_tokens for usage in usages)


def token_details(usages: Collection[Usage]) -> Json:
    names = ("forced_tokens", "scoring_passes", "sampled_tokens", "guessed_tokens")
    return {
        name: sum(getattr(usage, name) for usage in usages)
        for name in (*names, "rejected_tokens", "reasoning_tokens")
    }


def closure_json(closure: Closure) -> Json:
    repairs = [
        {"call": repair.call, "pointer": repair.pointer, "kind": repair.kind}
        | ({"tool": repair.tool} if repair.tool else {})
        for repair in closure.repairs
    ]
    fields: Json = {"reason": closure.reason, "repairs": repairs}
    if closure.overrun_tokens or closure.withheld:
        fields["overrun_tokens"] = closure.overrun_tokens
    if closure.withheld:
        fields["withheld"] = [asdict(withheld) for withheld in closure.withheld]
    return fields


def record_json(record: Decided) -> Json:
    fields = {
        "call": record.call,
        "pointer": record.pointer,
        "kind": record.kind,
        "chosen": record.chosen,
        "probed_mass": min(1.0, math.fsum(math.exp(option.logprob) for option in record.options)),
        "options": [
            asdict(option) | {"logprob": max(LEAST_LOGPROB, option.logprob)}
            for option in record.options
        ],
    }
    if record.unscored:
        fields["unscored"] = list(record.unscored)
    if record.temperature != 1:
        fields["temperature"] = record.temperature
    return fields
