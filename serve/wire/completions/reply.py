"""Renders events as a plain completion."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

from serve.events import LEAST_LOGPROB, Logprob
from serve.request import Request
from serve.wire.completions.request import CompletionRequest
from serve.wire.rendering.choices import Change, ChoicesReply, ranked_json, token_text
from serve.wire.rendering.reply import Json


class CompletionReply(ChoicesReply):
    id_prefix, whole_object, chunk_object = "cmpl", "text_completion", "text_completion"

    def __init__(self, request: Request, body: CompletionRequest) -> None:
        super().__init__(request, body)
        self._body = body
        self._offsets: Counter[int] = Counter()

    def _whole(self, index: int, change: Change) -> Json:
        echo = self._echo(index)
        change = replace(
            change, text=echo.text + change.text, logprobs=echo.logprobs + change.logprobs
        )
        return self._no_records() | self._piece(index, change) | self._about_prompt(index)

    def _opening(self, index: int) -> Json | None:
        """None as a rule, so that the first chunk marks the first token."""
        if not (self.started.prompts or self._about_request()):
            return None
        return self._piece(index, self._echo(index)) | self._about_prompt(index)

    def _pieces(self, index: int, change: Change) -> Iterator[Json]:
        yield self._piece(index, change)

    def _piece(self, index: int, change: Change) -> Json:
        logprobs = None if self._body.logprobs is None else self._logprobs(index, change.logprobs)
        text = "".join(change.text)
        return {"index": index, "text": text, "logprobs": logprobs, **self._trailer(change)}

    def _echo(self, index: int) -> Change:
        if not self._body.echo:
            return Change()
        at, most = index // self._body.n, self._body.logprobs or 0
        given, prompt = self._body.prompt[at], self.started.prompts[at]
        logprobs = []
        for position in prompt.logprobs:
            top = tuple((each.token, each.logprob) for each in position if 0 < each.rank <= most)
            own = position[0]
            logprobs.append(Logprob(index, own.token, own.logprob if own.rank else math.nan, top))
        return Change([given if isinstance(given, str) else prompt.text], logprobs=logprobs)

    def _about_prompt(self, index: int) -> Json:
        about: Json = {}
        if self._body.return_token_ids:
            about["prompt_token_ids"] = self.started.prompts[index // self._body.n].tokens
        if self._body.prompt_logprobs is not None:
            about["prompt_logprobs"] = ranked_json(self.started.prompts[index // self._body.n])
        return about

    def _logprobs(self, index: int, events: list[Logprob]) -> Json:
        tokens = [token_text(event.token) for event in events]
        *offsets, self._offsets[index] = accumulate(map(len, tokens), initial=self._offsets[index])
        scored = [None if math.isnan(event.logprob) else event for event in events]
        return {
            "tokens": tokens,
            "text_offset": offsets,
            "token_logprobs": [each and max(LEAST_LOGPROB, each.logprob) for each in scored],
            "top_logprobs": [each and _likeliest(each) for each in scored],
        }


def _likeliest(event: Logprob) -> dict[str, float]:
    """With the token that stands there, however unlikely."""
    top = (*(each for each in event.top if math.isfinite(each[1])), (event.token, event.logprob))
    return {token_text(token): max(LEAST_LOGPROB, logprob) for token, logprob in top}
