"""A request as the rest of the server sees it, whichever API it came through."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

OnTruncation = Literal["finish", "close", "drop", "error"]
OnOverride = Literal["retry", "force", "error"]
OnUnsupported = Literal["error", "report"]
DecisionKind = Literal["call", "tool", "enum", "boolean", "union", "key"]
ReasoningEffort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
PromptEnding = Literal["new_turn", "open_turn", "as_given"]
Schema = dict[str, Any] | bool
RawPrompt = str | tuple[int, ...]

CUSTOM_INPUT = "input"
"""To the model, a custom tool is a function with this one argument."""
WORK_LIMIT = 2_000_000


@dataclass(frozen=True)
class PastCall:
    id: str
    name: str
    arguments: str
    """As the client sent them, which may not be JSON."""


class Image(NamedTuple):
    mark: str
    """Letters and digits that stand for it in its message's text, wherever that is moved."""
    base64: str | None
    """None if the client sent a URL or a file's id."""


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    name: str | None = None
    calls: tuple[PastCall, ...] = ()
    answers_call: str | None = None
    reasoning: str | None = None
    images: tuple[Image, ...] = ()


class TextGrammar(NamedTuple):
    syntax: Literal["regex", "lark", "ebnf"]
    definition: str


@dataclass(frozen=True)
class Tool:
    name: str
    description: str | None = None
    parameters: Schema | None = None
    on_truncation: OnTruncation | None = None
    eager: bool = False
    """Its arguments are streamed as they come, even if the call may yet be withheld."""
    on_override: OnOverride | None = None
    custom: bool = False
    """Whether the client gets the text of `CUSTOM_INPUT` in place of the arguments."""
    grammar: TextGrammar | None = None
    """What that text must follow."""


@dataclass(frozen=True)
class Sampling:
    """None leaves a setting to the model's generation config."""

    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    seed: int | None = None
    top_logprobs: int | None = None
    """None asks for no logprobs at all."""
    bad_words: tuple[str, ...] = ()


@dataclass(frozen=True)
class TextOptions:
    """For text and thinking. A call or a JSON answer goes by its schema alone."""

    stop_tokens: tuple[int, ...] = ()
    ignore_eos: bool = False
    min_tokens: int = 0
    allowed_tokens: tuple[int, ...] = ()
    keeps_stop: bool = False
    """Whether the stop string or token stays in the text."""
    shows_special_tokens: bool = False


@dataclass(frozen=True)
class PromptOptions:
    ending: PromptEnding = "new_turn"
    """The model begins a turn of its own, goes on with the last message, or is given no cue."""
    add_special_tokens: bool = False
    truncate_to: int | None = None
    """With -1, to what the context holds beside the budget."""
    truncation_side: Literal["left", "right"] = "left"


@dataclass(frozen=True)
class Extras:
    """What a client wants to be told beside the reply."""

    reasoning: bool = True
    prompt: bool = False
    """The prompt's tokens and text."""
    prompt_logprobs: int | None = None
    token_ids: bool = False
    token_counts: bool = False
    logprobs_by_id: bool = False
    """Whether logprobs name each token by its id."""


@dataclass(frozen=True)
class Records:
    """The decisions to report: those of a named kind, and those at a named pointer."""

    kinds: frozenset[DecisionKind] = frozenset(get_args(DecisionKind))
    pointers: frozenset[str] = frozenset()

    def includes(self, kind: DecisionKind, pointer: str | None) -> bool:
        return kind in self.kinds or pointer in self.pointers

    @property
    def in_documents(self) -> bool:
        return bool(self.pointers or self.kinds - {"call", "tool"})


class Rejection(NamedTuple):
    """A call or a formatted answer with an overridden value, as the next attempt is shown it."""

    tool: str | None
    document: str
    reason: str


@dataclass(frozen=True)
class Sent:
    """What a client has of one choice, from a replica that then failed or an earlier attempt."""

    reasoning: str = ""
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    """Names and arguments. The last call's may be unfinished."""
    finished: bool = False
    rejections: tuple[Rejection, ...] = ()


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    tool_choice: Literal["auto", "none", "required"] = "auto"
    named_tool: str | None = None
    parallel_calls: bool = True
    answer_schema: Schema | None = None
    max_tokens: int | None = None
    stop: tuple[str, ...] = ()
    choices: int = 1
    sampling: Sampling = field(default_factory=Sampling)
    cache_salt: str | None = None
    on_truncation: OnTruncation | None = None
    on_override: OnOverride = "retry"
    on_unsupported: OnUnsupported = "error"
    records: Records | None = None
    jumps: bool = True
    guesses: bool = True
    model: str | None = None
    allowed_tools: frozenset[str] | None = None
    """The prompt has every tool, so that its prefix stays cached. Only these can be called."""
    reasoning_effort: ReasoningEffort | None = None
    reasoning_budget: int | None = None
    template_options: Mapping[str, Any] = field(default_factory=dict)
    id: str = ""
    deadline: float | None = None
    """In seconds since the epoch. It ends a reply as a budget does."""
    sent: tuple[Sent, ...] = ()
    """One for each choice, to resume a reply. Only what follows is reported."""
    prompts: tuple[RawPrompt, ...] = ()
    """In place of messages, and past the chat template. Each has an equal share of the choices."""
    prompt_options: PromptOptions = PromptOptions()
    answer_grammar: TextGrammar | None = None
    text_options: TextOptions = TextOptions()
    extras: Extras = Extras()
    priority: int = 0
    adapter: str | None = None
    """The LoRA adapter that `model` names, if it names one."""
    trace: Mapping[str, str] = field(default_factory=dict)
    """The headers by which a replica's span joins the ingress's."""
    work_limit: int = WORK_LIMIT

    @property
    def begins_turn(self) -> bool:
        return not self.prompts and self.prompt_options.ending == "new_turn"

    @property
    def continues_turn(self) -> bool:
        return self.prompt_options.ending == "open_turn"

    @property
    def images(self) -> list[Image]:
        return [image for message in self.messages for image in message.images]

    def adding(self, *messages: Message) -> "Request":
        """With these at the end of the conversation, but ahead of a turn that is left open."""
        at = len(self.messages) - self.continues_turn
        return replace(self, messages=(*self.messages[:at], *messages, *self.messages[at:]))

    def sent_of(self, choice: int) -> Sent:
        return self.sent[choice] if self.sent else Sent()

    @property
    def callable_tools(self) -> tuple[Tool, ...]:
        if self.tool_choice == "none":
            return ()
        allowed = self.allowed_tools if self.named_tool is None else {self.named_tool}
        return tuple(tool for tool in self.tools if allowed is None or tool.name in allowed)
