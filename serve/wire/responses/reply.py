"""Renders events in OpenAI's Responses format."""

import time
from itertools import count

from serve.errors import ApiError, ContextFullError
from serve.request import Request
from serve.wire.rendering import reply as rendering
from serve.wire.rendering.blocks import Block, BlockReply
from serve.wire.rendering.reply import (
    Json,
    in_terms_of,
    new_id,
    output_tokens,
    to_json,
    token_details,
)
from serve.wire.responses.request import ResponsesRequest

_STEMS = {
    "reasoning": "response.reasoning_text",
    "text": "response.output_text",
    "call": "response.function_call_arguments",
    "custom": "response.custom_tool_call_input",
}


def error_body(error: ApiError) -> Json:
    if isinstance(error, ContextFullError):  # On these words, agents compact their history.
        message = f"Your input exceeds the context window of this model. {error.message}"
        error = ApiError(message, "input", error.code)
    return rendering.error_body(in_terms_of(error, "text.format"))


class ResponsesReply(BlockReply):
    def __init__(self, request: Request, body: ResponsesRequest, records_early: bool) -> None:
        super().__init__(request, records_early)
        self._header = body.echo() | {
            "id": body.request_id or new_id("resp"),
            "object": "response",
            "created_at": int(time.time()),
            "model": request.model,
            "error": None,
            "incomplete_details": None,
            "usage": None,
        }
        self._namespaced = body.namespaced()
        self._item: Json = {}
        self._output: list[Json] = []
        self._numbers = count()
        self._created = False

    def failure(self, error: ApiError) -> str:
        fields = error_body(error)["error"]
        # The documented fields are flat, but the official clients raise only on a nested `error`.
        flat = {name: fields[name] for name in ("code", "message", "param")}
        self._send("error", **flat, error=fields)
        code = "server_error" if error.status >= 500 else "invalid_prompt"
        cause = {
            "code": error.code if isinstance(error, ContextFullError) else code,
            "message": fields["message"],
        }
        self._send("response.failed", response=self._response("failed") | {"error": cause})
        return self._drain()

    def _begin_reply(self) -> None:
        self._show_life({})

    def _show_life(self, records: Json) -> None:
        # Not a comment: some agents' idle timers count only the events that they parse.
        if not self._created:
            self._created = True
            self._send("response.created", response=self._response("in_progress"))
        self._send("response.in_progress", response=self._response("in_progress"), **records)

    def _begin_block(self, block: Block) -> None:
        self._item = self._new_item(block) | {"status": "in_progress"}
        self._send("response.output_item.added", output_index=block.index, item=self._item)
        if not block.call:
            self._send("response.content_part.added", **self._place(block), part=_part(block))

    def _extend_block(self, block: Block, text: str, records: Json) -> None:
        fields = self._place(block) | _logprobs(block) | records
        self._send(f"{_STEMS[block.kind]}.delta", delta=text, **fields)

    def _end_block(self, block: Block, is_last: bool) -> None:
        place, done = self._place(block), f"{_STEMS[block.kind]}.done"
        item = self._item | {
            "status": "incomplete" if is_last and self._cut(block) else "completed"
        }
        if block.kind == "call":
            item["arguments"] = block.text
            self._send(done, **place, name=item["name"], arguments=block.text)
        elif block.kind == "custom":
            item["input"] = block.text
            self._send(done, **place, input=block.text)
        else:
            item["content"] = [_part(block)]
            self._send(done, **place, **_logprobs(block), text=block.text)
            self._send("response.content_part.done", **place, part=_part(block))
        self._output.append(item)
        self._send("response.output_item.done", output_index=block.index, item=item)

    def _end_reply(self, records: Json) -> None:
        response = self._final()
        self._send(f"response.{response['status']}", response=response, **self._verdict() | records)

    def _whole(self) -> str:
        return to_json(self._final())

    def _send(self, kind: str, **fields: object) -> None:
        super()._send(kind, sequence_number=next(self._numbers), **fields)

    def _new_item(self, block: Block) -> Json:
        if call := block.call:
            named = self._namespaced.get(call.name, {"name": call.name})
            named = {"call_id": call.id or new_id("call"), **named}
            if block.kind == "custom":
                return {"type": "custom_tool_call", "id": new_id("ctc"), **named, "input": ""}
            return {"type": "function_call", "id": new_id("fc"), **named, "arguments": ""}
        if block.kind == "reasoning":
            return {"type": "reasoning", "id": new_id("rs"), "summary": [], "content": []}
        return {"type": "message", "id": new_id("msg"), "role": "assistant", "content": []}

    def _place(self, block: Block) -> Json:
        place = {"item_id": self._item["id"], "output_index": block.index}
        return place if block.call else place | {"content_index": 0}

    def _cut(self, block: Block) -> bool:
        if (closure := self.finished.closure) is None or self.finished.reason != "length":
            return False
        return block.call is None or any(r.call == block.call.call for r in closure.repairs)

    def _response(self, status: str) -> Json:
        return self._header | {"status": status, "output": list(self._output)}

    def _final(self) -> Json:
        cut = self.finished.reason == "length"
        usage, prompt = self.finished.usage, self.started.prompt_tokens
        outcome = {
            # The API has no word for the context or a deadline; `closure` tells them apart.
            "incomplete_details": {"reason": "max_output_tokens"} if cut else None,
            "usage": {
                "input_tokens": prompt,
                "input_tokens_details": {
                    "cached_tokens": usage.cached_tokens,
                    "cache_write_tokens": 0,
                },
                "output_tokens": output_tokens([usage]),
                "output_tokens_details": token_details([usage]),
                "total_tokens": prompt + output_tokens([usage]),
            },
        }
        response = self._response("incomplete" if cut else "completed")
        return response | outcome | self._verdict() | self._all_records()


def _part(block: Block) -> Json:
    if block.kind == "reasoning":
        return {"type": "reasoning_text", "text": block.text}
    return {"type": "output_text", "text": block.text, "annotations": [], "logprobs": []}


def _logprobs(block: Block) -> Json:
    return {"logprobs": []} if block.kind == "text" else {}
