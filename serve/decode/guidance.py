"""Prepares what the engine needs to follow a reply by itself: its grammar and its draft sources."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import msgspec

from closer.strings.spelling import spell
from serve import work
from serve.decode.plan import Plan, Target
from serve.decode.sampling import is_penalised, masks_values, repeats_by_seed
from serve.matching.codec import SpecialTokenCodec
from serve.matching.guide import DraftSources, Exit, ReplyGrammar, Stage
from serve.matching.outline import outline_of
from serve.model.arguments import Quote
from serve.request import Message

_SEARCHED_CHARS = 128_000
_MOST_NUMBERS = 32
_NUMBERED_CHARS = 4000
_MOST_EARLIER_CALLS = 8
_LONGEST_EARLIER_CALL = 4000
_LONGEST_EARLIER_VALUE = 256
_NUMBER = re.compile(
    rb"(?<![\w.^])-?(?:[0-9]{1,3}(?:,[0-9]{3}\b){1,6}|[0-9]{1,24})(?:\.[0-9]{1,24})?(?:e-?[0-9]{1,3})?"
)


@dataclass(frozen=True)
class Guidance:
    plan: Plan
    exits: tuple[Exit, ...]
    sources: DraftSources | None
    grammar: bytes

    @cached_property
    def exact_grammar(self) -> bytes:
        """One that masks restricted values too."""
        return _grammar(self.plan, self.exits, lenient=False)

    @property
    def opens_documents(self) -> bool:
        """Whether a request that starts in free text can go on into a call or an answer."""
        return any(exit_.onward in (Stage.CALLS, Stage.ANSWER) for exit_ in self.exits)


def guidance_for(plan: Plan, codec: SpecialTokenCodec, guesses: bool) -> Guidance:
    sampling = plan.request.sampling
    # Penalties start afresh at each stage, which takes a request of its own.
    exits = () if is_penalised(sampling) else tuple(_exits(plan, codec))
    sources = None
    # What a seed draws would depend on the length of drafts, and so on the load.
    if guesses and (plan.tools or plan.answer) and not repeats_by_seed(sampling):
        texts = (raw if isinstance(raw, str) else "" for raw in plan.request.prompts)
        messages = plan.request.messages or [Message("user", text) for text in texts]
        syntax = plan.tools[0].syntax if plan.tools else None
        sources = draft_sources(messages, syntax.top.strings[0] if syntax else None)
    return Guidance(plan, exits, sources, _grammar(plan, exits, not masks_values(sampling)))


def _grammar(plan: Plan, exits: tuple[Exit, ...], lenient: bool) -> bytes:
    grammar = ReplyGrammar(
        plan.dialect,
        plan.thinking,
        exits,
        tuple((f"{target.tool}", _outline(target, lenient)) for target in plan.tools),
        _outline(plan.answer, lenient) if plan.answer else None,
        plan.many_calls,
        plan.first_index if plan.dialect.numbers_calls else 0,
        tuple(t.tool for t in (*plan.tools, plan.answer) if t and lenient and t.restricted),
    )
    return msgspec.msgpack.encode(grammar)


def draft_sources(messages: Sequence[Message], quote: Quote | None) -> DraftSources:
    """`quote` is what strings are written in, if not JSON's."""

    def written(text: str) -> bytes:
        if quote and not quote.escapes:
            return text.encode(errors="replace")
        escaped = json.dumps(text, ensure_ascii=False)[1:-1].encode(errors="replace")
        return quote.spell(escaped) if quote else escaped

    texts, room = [], _SEARCHED_CHARS
    for message in reversed(messages):
        for call in reversed(message.calls):
            texts.append(call.arguments[-room:].encode(errors="replace"))
            room = max(1, room - len(call.arguments))
        texts.append(written(message.text[-room:]))
        if (room := room - len(message.text) - 1) <= 0:
            break
    found = _NUMBER.findall(messages[-1].text[-_NUMBERED_CHARS:].encode(errors="replace"))
    numbers = tuple(number.replace(b",", b"") for number in found[:_MOST_NUMBERS])
    earlier = dict(_earlier_values(messages, written))
    return DraftSources(b"\0".join(reversed(texts)), numbers, earlier)


def _earlier_values(
    messages: Sequence[Message], written: Callable[[str], bytes]
) -> Iterator[tuple[bytes, bytes]]:
    calls = [call for message in messages for call in message.calls][-_MOST_EARLIER_CALLS:]
    for call in calls:
        with suppress(ValueError, AttributeError, RecursionError):  # They may be anything.
            for key, value in json.loads(call.arguments[:_LONGEST_EARLIER_CALL]).items():
                if type(value) in (str, int, float) and len(f"{value}") <= _LONGEST_EARLIER_VALUE:
                    yield spell(key), written(f"{value}")


def _exits(plan: Plan, codec: SpecialTokenCodec) -> Iterator[Exit]:
    """Where a tag is not one control token, the replica finds it, and replaces the request."""
    dialect, thinking = plan.dialect, plan.thinking
    if dialect.before_answer:
        return
    wanted = []
    if plan.tools and not plan.must_call:
        wanted.append((Stage.TEXT, dialect.opener, Stage.CALLS, ""))
    if thinking and plan.stage == "before":
        wanted.append((Stage.TEXT, thinking.opener.strip(), Stage.THINKING, ""))
    if thinking and plan.must_call:
        wanted.append(
            (Stage.THINKING, thinking.closer, Stage.CALLS, thinking.after + dialect.forced_opener)
        )
    elif thinking and plan.answer and not plan.tools:
        wanted.append((Stage.THINKING, thinking.closer, Stage.ANSWER, thinking.after))
    elif thinking:
        wanted.append((Stage.THINKING, thinking.closer, Stage.TEXT, ""))
    for stage, tag, onward, lead in wanted:
        if tag in codec.markers:
            yield Exit(stage, codec.markers[tag], onward, lead)


def _outline(target: Target, lenient: bool) -> bytes:
    outlines, key = target.schema.outlines, (target.separators, lenient and target.restricted)
    if key not in outlines:
        outlines[key] = msgspec.msgpack.encode(outline_of(target.schema.shape, *key))
        target.schema.grow(len(outlines[key]))
        work.charge(len(outlines[key]) // 4)
    return outlines[key]
