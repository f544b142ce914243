"""Renders events in Anthropic's Messages format."""

from serve.errors import ApiError, ContextFullError
from serve.events import Usage
from serve.request import Request
from serve.wire.messages.request import MessagesRequest
from serve.wire.messages.signatures import signature
from serve.wire.rendering.blocks import Block, BlockReply
from serve.wire.rendering.reply import (
    Json,
    in_terms_of,
    new_id,
    output_tokens,
    to_json,
    token_details,
)

_ERROR_TYPES = {
    401: "authentication_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_DELTAS = {
    "reasoning": ("thinking_delta", "thinking"),
    "text": ("text_delta", "text"),
    "call": ("input_json_delta", "partial_json"),
}


def error_body(error: ApiError, request_id: str) -> Json:
    usual = "api_error" if error.status >= 500 else "invalid_request_error"
    message = in_terms_of(error, "output_config.format").message
    if isinstance(error, ContextFullError):  # On these words, agents compact their history.
        message = f"prompt is too long: {error.tokens} tokens > {error.context - 1} maximum"
    cause = {"type": _ERROR_TYPES.get(error.status, usual), "message": message}
    details = {"details": {"error_code": error.code}} if error.code else {}
    return {"type": "error", "error": cause | details, "request_id": request_id}


class MessagesReply(BlockReply):
    def __init__(self, request: Request, body: MessagesRequest, records_early: bool) -> None:
        super().__init__(request, records_early)
        self._shows_thinking = body.shows_thinking
        self._header = {
            "id": body.request_id or new_id("msg"),
            "type": "message",
            "role": "assistant",
            "model": request.model,
        }

    def failure(self, error: ApiError) -> str:
        self._outbox.append(error_body(error, self._request.id))
        return self._drain()

    def _begin_reply(self) -> None:
        empty: Json = {"content": [], "stop_reason": None, "stop_sequence": None}
        usage = {"usage": self._usage(Usage())}
        self._send("message_start", message=self._header | empty | usage | self._unenforced())

    def _show_life(self, records: Json) -> None:
        self._send("ping", **records)

    def _begin_block(self, block: Block) -> None:
        empty = _use(block) | {"input": {}} if block.call else self._prose(block)
        if block.kind == "reasoning":
            empty["signature"] = ""
        self._send("content_block_start", index=block.index, content_block=empty)

    def _extend_block(self, block: Block, text: str, records: Json) -> None:
        kind, field = _DELTAS[block.kind]
        hidden = block.kind == "reasoning" and not self._shows_thinking
        delta = {"type": kind, field: "" if hidden else text}
        self._send("content_block_delta", index=block.index, delta=delta, **records)

    def _end_block(self, block: Block, is_last: bool) -> None:
        if block.kind == "reasoning":
            delta = {"type": "signature_delta", "signature": self._prose(block)["signature"]}
            self._send("content_block_delta", index=block.index, delta=delta)
        self._send("content_block_stop", index=block.index)

    def _end_reply(self, records: Json) -> None:
        usage = self._usage(self.finished.usage)
        # The official clients hide pings, and with them any record that rode on one.
        delta = self._stop() | self._all_records()
        self._send("message_delta", delta=delta, usage=usage, **self._verdict() | records)
        self._send("message_stop")

    def _whole(self) -> str:
        # Arguments go as they were validated: read as floats, some numbers would change.
        blocks = (
            _with_json(_use(block), "input", block.text)
            if block.call
            else to_json(self._prose(block))
            for block in self._blocks
        )
        message = self._header | self._stop() | {"usage": self._usage(self.finished.usage)}
        extensions = self._verdict() | self._all_records()
        return _with_json(message | extensions, "content", f"[{','.join(blocks)}]")

    def _prose(self, block: Block) -> Json:
        if block.kind == "text":
            return {"type": "text", "text": block.text}
        shown, hidden = (block.text, "") if self._shows_thinking else ("", block.text)
        return {"type": "thinking", "thinking": shown, "signature": signature(hidden)}

    def _stop(self) -> Json:
        finished = self.finished
        if finished.reason == "length":
            full = finished.closure and finished.closure.reason == "context"
            reason = "model_context_window_exceeded" if full else "max_tokens"
        elif finished.reason == "tool_calls":
            reason = "tool_use"
        else:
            reason = "stop_sequence" if finished.stop_string else "end_turn"
        return {"stop_reason": reason, "stop_sequence": finished.stop_string}

    def _usage(self, usage: Usage) -> Json:
        details = token_details([usage])
        details["thinking_tokens"] = details.pop("reasoning_tokens")
        # Some clients take a count of 0 for none at all, and keep that of `message_start`.
        cached = min(usage.cached_tokens, self.started.prompt_tokens - 1)
        return {
            "input_tokens": self.started.prompt_tokens - cached,
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": 0,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": output_tokens([usage]),
            "output_tokens_details": details,
        }


def _use(block: Block) -> Json:
    assert block.call is not None
    return {"type": "tool_use", "id": block.call.id or new_id("toolu"), "name": block.call.name}


def _with_json(fields: Json, name: str, json_text: str) -> str:
    return f'{to_json(fields)[:-1]},"{name}":{json_text}}}'
