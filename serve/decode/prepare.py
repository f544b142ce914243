"""Works out all that a reply needs before its first step: its plan, its grammar and its prompt."""

from dataclasses import dataclass, replace

from serve.config import ReasoningPolicy, TruncationPolicy
from serve.decode.context import DecodeContext
from serve.decode.engine import Prompt
from serve.decode.guidance import Guidance, guidance_for
from serve.decode.plan import Plan, plan_reply
from serve.decode.thinking import stage_of
from serve.errors import ApiError
from serve.model.prompt import Prompter
from serve.model.syntax import A_SENTENCE_OR_TWO
from serve.request import Request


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

    def prepare(self, request: Request) -> Prepared:
        size = len(self.context.tokenizer.vocabulary.tokens)
        for token in request.sampling.logit_bias:
            if token >= size:
                message = f"logit_bias: token {token} is outside this model's vocabulary of {size}"
                raise ApiError(message, "logit_bias")
        self.check_options(request)
        plan, tokens = self.plan(request), self.prompter.encode(request)
        prompt = answer_prompt = Prompt(tokens, request.cache_salt)
        if plan.answer and plan.tools and not plan.must_call:
            shown = self.prompter.encode_with_format(request) or tokens
            answer_prompt = Prompt(shown, request.cache_salt)
        thinking, preamble = self.prompter.thinking, self.reasoning.preamble
        if preamble is None:  # Models that can think are recent, and announce their calls.
            preamble = plan.dialect.preamble or A_SENTENCE_OR_TWO * bool(thinking)
        codec, reserve = self.context.jump.codec, self.reasoning.reserve
        stage = stage_of(tokens, thinking, codec)
        plan = replace(plan, thinking=thinking, stage=stage, reserve=reserve, preamble=preamble)
        guidance = guidance_for(plan, codec, request.guesses and self.guesses)
        room = self.prompter.context - max(len(tokens), len(answer_prompt.tokens))
        return Prepared(plan, guidance, prompt, answer_prompt, room)

    def plan(self, request: Request) -> Plan:
        pack = self.context.jump.codec.pack
        return plan_reply(request, self.prompter.dialect, self.truncation, pack)

    def check_options(self, request: Request) -> None:
        allowed = self.reasoning.template_options
        for name in request.template_options:
            if name not in allowed:
                raise ApiError(
                    f"chat_template_kwargs: this server does not take {name[:64]!r}; "
                    f"it takes {', '.join(allowed) or 'none'}",
                    "chat_template_kwargs",
                )
