"""Renders events as a chat completion."""

import math
from collections.abc import Iterator
from dataclasses import replace

from serve.events import LEAST_LOGPROB, Logprob
from serve.request import Request
from serve.wire.chat.request import ChatRequest
from serve.wire.rendering.choices import Change, ChoicesReply, ranked_json, token_text
from serve.wire.rendering.reply import Json, new_id


class ChatReply(ChoicesReply):
    id_prefix, whole_object, chunk_object = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def __init__(self, request: Request, body: ChatRequest) -> None:
        super().__init__(request, body)
        self._echoed = body.echoed
        self._shows_prompt = body.return_prompt_text

    def _about_request(self) -> Json:
        about = super()._about_request()
        for prompt in self.started.prompts:
            about |= {"prompt_token_ids": prompt.tokens} if self._request.extras.token_ids else {}
            about |= {"prompt_text": prompt.text} if self._shows_prompt else {}
            about |= {"prompt_logprobs": ranked_json(prompt)} if prompt.logprobs else {}
        return about

    def _whole(self, index: int, change: Change) -> Json:
        message: Json = {"role": "assistant", "content": self._echoed + "".join(change.text)}
        message |= _thinking(change)
        if calls := [self._call(index, change, call) for call in change.arguments]:
            message |= {"content": message["content"] or None, "tool_calls": calls}
        return {"index": index, "message": message, **self._no_records(), **self._trailer(change)}

    def _opening(self, index: int) -> Json:
        return self._piece(index, {"role": "assistant", "content": self._echoed}, Change())

    def _pieces(self, index: int, change: Change) -> Iterator[Json]:
        deltas = [_thinking(change)] if change.reasoning else []
        deltas += [{"content": "".join(change.text)}] if change.text else []
        # One call to a chunk: some clients read only the first entry.
        for call in sorted({*change.opened, *change.arguments}):
            deltas.append({"tool_calls": [{"index": call, **self._call(index, change, call)}]})
        if change.records:  # Ahead of the text that they decide.
            yield self._piece(index, {}, Change(records=change.records))
        for delta in deltas:
            yield self._piece(index, delta, Change())
        if change.tokens or change.logprobs or change.finished or not (deltas or change.records):
            yield self._piece(index, {}, replace(change, records=[]))

    def _piece(self, index: int, delta: Json, change: Change) -> Json:
        return {"index": index, "delta": delta, **self._trailer(change)}

    def _trailer(self, change: Change) -> Json:
        entries = [_logprob_entry(logprob) for logprob in change.logprobs]
        return {"logprobs": {"content": entries} if entries else None} | super()._trailer(change)

    def _call(self, index: int, change: Change, call: int) -> Json:
        is_custom = self._custom.includes(index, call)
        kind, field = ("custom", "input") if is_custom else ("function", "arguments")
        written = {field: "".join(change.arguments.get(call, ()))}
        if (opened := change.opened.get(call)) is None:
            return {kind: written}
        return {
            "id": opened.id or new_id("call"),
            "type": kind,
            kind: {"name": opened.name} | written,
        }


def _thinking(change: Change) -> Json:
    """Under both of the names that clients look for."""
    text = "".join(change.reasoning)
    return {"reasoning": text, "reasoning_content": text} if text else {}


def _logprob_entry(event: Logprob) -> Json:
    def entry(token: bytes, logprob: float) -> Json:
        text = token_text(token)
        return {"token": text, "logprob": max(LEAST_LOGPROB, logprob), "bytes": list(token)}

    top = [entry(token, logprob) for token, logprob in event.top if math.isfinite(logprob)]
    return entry(event.token, event.logprob) | {"top_logprobs": top}
