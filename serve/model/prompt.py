"""Turns a request into the token ids of its prompt."""

from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from serve.errors import ApiError, ContextFullError
from serve.model.detection import detect
from serve.model.dialect import Dialect
from serve.model.escaping import SpecialTokenEscaper
from serve.model.generic_prompt import describe_format
from serve.model.images import Vision, images_in_order
from serve.model.marks import Marks
from serve.model.markup import MarkupWriter
from serve.model.prefill import PrefilledThought, prefilled_thought
from serve.model.replies import Replies
from serve.model.template import Template
from serve.model.tokenizer import Tokenizer
from serve.model.turns import read_turns
from serve.request import Message, Request

_SLICE = 2**18  # A tokenizer takes hundreds of bytes of memory for each character.
_CUT_TOKENS = 64
_TAIL_TOKENS = 16
_MOST_TOKENIZED = 2**18  # Of a prompt that the context need not hold, unless that is longer still.
_SAY_NOTHING: tuple[object, ...] = (None, True, {}, {"type": "object"})


class Prompter:
    def __init__(
        self,
        hf_tokenizer: Any,
        tokenizer: Tokenizer,
        context: int,
        dialect: str | None = None,
        dialects: tuple[Dialect, ...] = (),
        chat_template: str | None = None,
        template_defaults: Mapping[str, Any] = {},
        vision: Vision | None = None,
    ) -> None:
        """`dialects` are the operator's own, and are tried ahead of the built-in ones."""
        self.context = context
        self._hf_tokenizer = hf_tokenizer
        self._tokenizer = tokenizer
        self._escaper = SpecialTokenEscaper(tokenizer)
        self._vision = vision
        template, marks = Template(hf_tokenizer, chat_template), Marks(tokenizer.control_ids)
        self.writer = MarkupWriter(template, self._escaper, template_defaults, vision)
        stops = (tokenizer.decode([stop]) for stop in tokenizer.vocabulary.stop_ids)
        self.replies = Replies(template, self.writer.capabilities, marks, filter(None, stops))
        self.detected = detect(self.replies, dialect, dialects)
        self.dialect, self.thinking = self.detected.dialect, self.detected.thinking

    def space_before_call(self, prompt: list[int]) -> str:
        """What the template writes between this prompt and a call with no thought ahead of it."""
        tail = self._tokenizer.decode(prompt[-_TAIL_TOKENS:])
        spaces = self.detected.space_before_call
        return next((space for end, space in spaces.items() if tail.endswith(end)), "")

    def encode(self, request: Request) -> list[int]:
        return self._showing_format(request) or self._encode_to_fit(request)

    def _showing_format(self, request: Request) -> list[int] | None:
        """Beside tools a prompt does not show the answer's format, which would tilt the model."""
        return None if request.callable_tools else self.encode_with_format(request)

    def encode_with_format(self, request: Request) -> list[int] | None:
        """None if there is nothing to show, or it would take over half of the room for a reply."""
        if request.answer_schema in _SAY_NOTHING or request.prompts:
            return None
        note = Message("system", describe_format(request.answer_schema))
        try:
            ids = self._encode_to_fit(request.adding(note))
        except ApiError:
            return None
        left, text = self.context - len(ids), note.text
        fits = len(text.encode()) <= left or len(self._tokenizer.encode_text(text)) <= left
        return ids if fits else None

    def with_images(self, request: Request, tokens: list[int]) -> tuple[list[int], Any]:
        """The tokens with room for each image, and what the engine is to put there."""
        if not (self._vision and request.images):
            return tokens, None
        turns = read_turns(request.messages, self.dialect, lambda text: text)
        return self._vision.expand(tokens, images_in_order(turns, request), request.cache_salt)

    def tokenize(self, request: Request) -> list[int]:
        """The prompt as the engine would get it, even if the context could not hold it."""
        tokens = self._showing_format(request) or self._encode_unfitted(request)
        return self.with_images(request, tokens)[0]

    def _encode_unfitted(self, request: Request) -> list[int]:
        most = max(_MOST_TOKENIZED, 2 * self.context)
        try:
            return self._encode(request, most)
        except ContextFullError:
            message = f"the prompt is past the limit of {most:,} tokens for tokenising"
            raise ApiError(message, "prompt", "context_length_exceeded") from None

    def _encode_to_fit(self, request: Request) -> list[int]:
        options = request.prompt_options
        if (kept := options.truncate_to) is None:
            return self._encode(request, self.context)
        if kept < 0:
            kept = max(1, self.context - (request.max_tokens or 1))
        ids = self._encode_unfitted(request)
        ids = ids[-kept:] if options.truncation_side == "left" else ids[:kept]
        self._check_length(len(ids), self.context, exact=True)
        return ids

    def _encode(self, request: Request, limit: int) -> list[int]:
        raw = request.prompts[0] if request.prompts else None
        if isinstance(raw, tuple):
            ids = list(raw)
        else:
            typed = sum(len(message.text) for message in request.messages)
            self._check_length(typed // self._tokenizer.longest_token, limit)
            markup = self._markup(request) if raw is None else raw
            for tokens in self._at_least(markup, limit):
                self._check_length(tokens, limit)
            ids = self._escaper.encode(markup, request.cache_salt)
            if request.prompt_options.add_special_tokens:
                ids = self._tokenizer.with_special_tokens(ids)
        self._check_length(len(ids), limit, exact=True)
        return ids

    def count(self, request: Request) -> int:
        """Exact, unless the prompt is both very long and more than the context holds."""
        if request.images:
            return len(self.tokenize(request))
        if shown := self._showing_format(request):
            return len(shown)
        markup = self._markup(request)
        if len(markup) > _SLICE:
            about = sum(self._escaper.slice_lengths(markup, _SLICE))
            if about > 2 * self.context:
                return about
        return len(self._escaper.encode(markup, request.cache_salt))

    def _at_least(self, markup: str, limit: int) -> Iterator[int]:
        """Rising bounds on the prompt's length, so that a huge one is never tokenised whole."""
        yield len(self._escaper.unescape(markup)) // self._tokenizer.longest_token
        if len(markup) > max(_SLICE, 8 * limit):
            lengths = self._escaper.slice_lengths(markup, _SLICE)
            yield from accumulate(length - _CUT_TOKENS for length in lengths)

    def continues_thought(self, request: Request) -> bool:
        prefilled = self._prefilled(request)
        return prefilled is not None and prefilled.answer is None

    def _prefilled(self, request: Request) -> PrefilledThought | None:
        return None if self.dialect.before_answer else prefilled_thought(request, self.thinking)

    def _markup(self, request: Request) -> str:
        return self.writer.write(request, self.dialect, self._prefilled(request))

    def _check_length(self, tokens: int, limit: int, exact: bool = False) -> None:
        if tokens >= limit:
            raise ContextFullError(tokens, self.context, exact)
