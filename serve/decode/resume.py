"""Takes up a reply from the text that its client already has."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from serve import work
from serve.decode.budget import TokenBudget
from serve.decode.constrained import ConstrainedDecoder
from serve.decode.engine import Sampled
from serve.decode.plan import Plan
from serve.decode.scoring.prefix import ScoringPrefix
from serve.decode.streamer import ToolCallStreamer
from serve.errors import ApiError, server_error
from serve.events import Arguments, CallOpened, Event, Finished, Text
from serve.matching.jump import JumpForward
from serve.request import Sent

_TOKEN_BYTES = 64


def calls_as_written(
    plan: Plan, prefix: ScoringPrefix, calls: tuple[tuple[str, str], ...]
) -> bytes:
    prefix = prefix.through(())
    *whole, (name, arguments) = calls
    for each in whole:
        prefix = prefix.after_call(plan.tool_named(each[0]), each[1].encode())
    target = plan.tool_named(name)
    prefix = prefix.before_document(target).plus(target.as_written(arguments.encode()))
    cursor = target.cursor()
    finished = cursor.feed(arguments.encode()) and cursor.complete
    return prefix.marker(plan.dialect.ending if finished else "").text


async def replay(
    text: bytes,
    streamer: ToolCallStreamer,
    jump: JumpForward,
    decoder: ConstrainedDecoder,
    budget: TokenBudget,
) -> None:
    """Goes through `text` as if the model had sampled it, so that it is charged the same way."""
    codec, read = jump.codec, 0
    while True:
        await streamer.write_all_forced()
        tokens = jump.take(streamer)
        budget.add_forced(tokens)
        read += sum(len(codec.spell(token)) for token in tokens)
        if read + len(streamer.unread) >= len(text):
            break
        work.earn()
        token = codec.encode(text[read : read + _TOKEN_BYTES])[0]
        if not decoder.take(streamer, Sampled(token), codec.spell(token)):
            raise _diverged()
        read += len(codec.spell(token))
        await asyncio.sleep(0)


class Unsent:
    """Passes on what follows the sent documents, and fails if they come out differently."""

    def __init__(self, plan: Plan, sent: Sent, emit: Callable[[Event], None]) -> None:
        self._names = [name for name, _ in sent.calls]
        self._owed: dict[int | None, str] = dict(enumerate(text for _, text in sent.calls))
        self._owed[None] = sent.text if plan.answer else ""
        self._emit = emit

    def __call__(self, event: Event) -> None:
        match event:
            case CallOpened() if event.call < len(self._names):
                if event.name != self._names[event.call]:
                    raise _diverged()
            case Arguments() | Text():
                document = event.call if isinstance(event, Arguments) else None
                owed = self._owed.get(document, "")
                if not owed.startswith(event.text[: len(owed)]):
                    raise _diverged()
                self._owed[document] = owed[len(event.text) :]
                if fresh := event.text[len(owed) :]:
                    self._emit(replace(event, text=fresh))
            case Finished() if any(self._owed.values()):
                raise _diverged()
            case _:
                self._emit(event)


def _diverged() -> ApiError:
    return server_error("a replica failed, and its reply could not be taken up; send it again")
