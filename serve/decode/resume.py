"""Takes up a reply from the text that its client already has."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from serve.decode.choices.passage import Passage
from serve.decode.engine import Sampled
from serve.decode.forced import ForcedTokens
from serve.decode.ledger import Ledger
from serve.decode.plan import Plan
from serve.decode.stepper import Stepper
from serve.decode.transcript import Transcript
from serve.errors import ApiError, server_error
from serve.events import Arguments, CallOpened, Event, Finished, Text
from serve.request import Sent

_TOKEN_BYTES = 64


def calls_as_written(plan: Plan, passage: Passage, calls: tuple[tuple[str, str], ...]) -> bytes:
    passage = passage.through(())
    *whole, (name, arguments) = calls
    for each in whole:
        passage = passage.after_call(plan.tool_named(each[0]), each[1].encode())
    target = plan.tool_named(name)
    passage = passage.before_document(target).plus(target.as_written(arguments.encode()))
    cursor = target.cursor()
    finished = cursor.feed(arguments.encode()) and cursor.complete
    return passage.marker(plan.dialect.ending if finished else "").text


async def replay(
    text: bytes, transcript: Transcript, forced: ForcedTokens, stepper: Stepper, ledger: Ledger
) -> None:
    """Goes through `text` as if the model had sampled it, so that it is charged the same way."""
    alphabet, read = forced.alphabet, 0
    while True:
        await transcript.write_all_forced()
        tokens = forced.take(transcript, 0)
        ledger.add_forced(tokens)
        read += sum(len(alphabet.spell(token)) for token in tokens)
        if read + len(transcript.unread) >= len(text):
            break
        token = alphabet.encode(text[read : read + _TOKEN_BYTES])[0]
        if not stepper.take(transcript, Sampled(token), alphabet.spell(token)):
            raise _diverged()
        read += len(alphabet.spell(token))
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
