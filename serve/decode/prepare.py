"""Works out all that a reply needs before its first step: its plan, its grammar and its prompt."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from serve import work
from serve.config import ReasoningPolicy, TruncationPolicy
from serve.decode.bad_words import BadWords
from serve.decode.context import DecodeContext
from serve.decode.engine import Prompt
from serve.decode.guidance import Guidance, guidance_for
from serve.decode.plan import Plan, plan_reply
from serve.decode.thinking import stage_of
from serve.errors import ApiError, ContextFullError
from serve.model.dialect import A_SENTENCE_OR_TWO
from serve.model.prompt import Prompter
from serve.request import Request


class Encoded(NamedTuple):
    request: Request
    prompt: Prompt
    answer_prompt: Prompt


@dataclass(frozen=True)
class Prepared:
    plan: Plan
    guidance: Guidance
    prompt: Prompt
    answer_prompt: Prompt
    """It shows the answer's format. Beside tools, `prompt` does not, since that would tilt the
    model's decision to call."""
    room: int
    """The tokens that the context has left for the reply."""


@dataclass(frozen=True)
class Preparer:
    context: DecodeContext
    prompter: Prompter
    truncation: TruncationPolicy
    reasoning: ReasoningPolicy
    guesses: bool

    def encode(self, request: Request) -> list[Encoded]:
        """One for each prompt. It compiles nothing, so what it refuses is refused cheaply."""
        self.check_options(request)
        if len(request.prompts) <= 1:
            return [self._encode(request)]
        return [self._encode(replace(request, prompts=(raw,))) for raw in request.prompts]

    def prepare(self, prompts: list[Encoded]) -> list[Prepared]:
        request, encode = prompts[0].request, self.context.tokenizer.encode_markup
        words = (
            space + word.lstrip() for word in request.sampling.bad_words for space in ("", " ")
        )
        plan = replace(self.plan(request), bad_words=BadWords(map(encode, words)))
        return [self._prepare(plan, *each) for each in prompts]

    def _encode(self, request: Request) -> Encoded:
        work.check_wanted()
        if not (tokens := self.prompter.encode(request)):
            raise ApiError("the prompt has no tokens", "prompt")
        prompt = answer_prompt = self._prompt(request, tokens)
        may_call = request.callable_tools and request.tool_choice == "auto"
        if may_call and (shown := self.prompter.encode_with_format(request)):
            answer_prompt = self._prompt(request, shown)
        return Encoded(request, prompt, answer_prompt)

    def _prepare(
        self, plan: Plan, request: Request, prompt: Prompt, answer_prompt: Prompt
    ) -> Prepared:
        tokens, codec = prompt.tokens, self.context.jump.codec
        in_thought = self.prompter.continues_thought(request)
        thinking = self.prompter.thinking if request.begins_turn or in_thought else None
        if thinking and plan.must_call and thinking.before_call is not None:
            thinking = replace(thinking, after=thinking.before_call)
        control_id = self.context.tokenizer.control_ids.get
        ahead, behind = map(control_id, self.prompter.detected.answer_tags)
        preamble = self.reasoning.preamble
        if preamble is None:  # Models that can think are recent, and announce their calls.
            preamble = plan.dialect.preamble or A_SENTENCE_OR_TWO * bool(thinking)
        plan = replace(
            plan,
            request=request,
            thinking=thinking,
            stage="inside" if in_thought else stage_of(tokens, thinking, codec),
            space_before_call=self.prompter.space_before_call(tokens) if plan.must_call else "",
            answer_tags=(None, None) if request.prompts else (ahead, behind),
            reserve=self.reasoning.reserve,
            preamble=preamble,
        )
        guidance = guidance_for(plan, codec, request.guesses and self.guesses)
        room = self.prompter.context - max(len(prompt.tokens), len(answer_prompt.tokens))
        return Prepared(plan, guidance, prompt, answer_prompt, room)

    def _prompt(self, request: Request, tokens: list[int]) -> Prompt:
        tokens, images = self.prompter.with_images(request, tokens)
        if len(tokens) >= self.prompter.context:
            raise ContextFullError(len(tokens), self.prompter.context, exact=True)
        return Prompt(
            tokens,
            request.cache_salt,
            priority=request.priority,
            adapter=request.adapter,
            images=images,
        )

    def plan(self, request: Request) -> Plan:
        dialect = self.prompter.dialect
        if dialect.before_answer and not request.begins_turn:  # The prompt is past any header.
            if request.messages and (request.callable_tools or not request.continues_turn):
                message = "this model's turns have headers, so it can only continue an answer, "
                raise ApiError(f"{message}and with no tools", "messages")
            dialect = replace(dialect, before_answer="", before_aside="")
        return plan_reply(request, dialect, self.truncation, self.context.jump.codec.pack)

    def check_options(self, request: Request) -> None:
        size, text = len(self.context.tokenizer.vocabulary.tokens), request.text_options
        given = [
            ("logit_bias", request.sampling.logit_bias),
            ("stop_token_ids", text.stop_tokens),
            ("allowed_token_ids", text.allowed_tokens),
            *(("prompt", raw) for raw in request.prompts if isinstance(raw, tuple)),
        ]
        for name, tokens in given:
            if (token := max(tokens, default=0)) >= size:
                message = f"{name}: token {token} is outside this model's vocabulary of {size}"
                raise ApiError(message, name)
        allowed = self.reasoning.template_options
        for name in request.template_options:
            if name not in allowed:
                raise ApiError(
                    f"chat_template_kwargs: this server does not take {name[:64]!r}; "
                    f"it takes {', '.join(allowed) or 'none'}",
                    "chat_template_kwargs",
                )
