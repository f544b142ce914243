"""Asks the unmasked model what it wants, where the mask may have overruled it.

The engine leaves restricted values unmasked, so a token that the cursor takes was the model's own
choice, and costs no question. Only logprobs need exact masks, and then every such token costs one.
"""

import math
from typing import NamedTuple

from closer import Path
from closer.strings.spelling import spell
from serve.decode.budget import TokenBudget
from serve.decode.context import DecodeContext
from serve.decode.engine import LIKELIEST, Sampled, SampleRequest
from serve.decode.overrides.elements import elements_as_json
from serve.decode.overrides.notation import as_json
from serve.decode.overrides.reading import Wish, wish_in_json, wish_in_tags
from serve.decode.session import Session
from serve.decode.states import InDocument, InTransducer
from serve.decode.streamer import ToolCallStreamer
from serve.matching.states import State
from serve.model.arguments import ElementSyntax
from serve.request import Sampling

_GREEDY = Sampling(temperature=0.0, top_logprobs=LIKELIEST)
_LONGEST_WISH = 64  # Tokens past the refused one. A longer value is judged by its beginning.
_ESCAPES = b'"\\/bfnrtu'
_NOISE = 0.05  # No trained model gives its likeliest tokens so little.


class _Refusal(NamedTuple):
    path: Path
    offset: int
    """Of the first illegal byte, in the token."""
    state: InDocument | InTransducer


class WishFinder:
    def __init__(
        self, context: DecodeContext, session: Session, budget: TokenBudget, masked: bool
    ) -> None:
        """`masked` says that the session's tokens do not show what the model wants."""
        self._context = context
        self._budget = budget
        self._masked = masked
        self._session = session.beside() if masked else session
        self.hears_noise = False
        """The model writes at random, so there is nothing to ask it."""

    async def check(self, streamer: ToolCallStreamer, sampled: Sampled, legal: bool) -> None:
        """Notes a wish on the open document, if the model has one at this token."""
        document = streamer.document
        if document is None or (legal and not self._masked) or not document.target.restricted:
            return
        data = self._spell(sampled.token)
        if not ((self._masked and _touches_value(streamer, data)) or _refusal(streamer, data)):
            if self._masked:  # It would decode on for nothing.
                await self._session.close()
            return
        top = (await self._after(streamer, list(self._budget.tokens))).top
        refusals = {token: _refusal(streamer, self._spell(token)) for token, _ in top}
        refused = [(token, logprob) for token, logprob in top if refusals[token]]
        if not (refused and (refusal := refusals[refused[0][0]])):
            return
        if _mass(refused) > 0.5:
            wish = await self._read(streamer, refused[0][0], refusal)
            document.wishes.append(wish)
            if wish.whole or not wish.text.startswith((b"[", b"{")):
                document.asked.add(refusal.path)
        elif _mass(list(top)) < 0.5:  # It has nothing in mind, so asking again would be wasted.
            document.asked.add(refusal.path)
            self.hears_noise = _mass(list(top)) < _NOISE

    async def _read(self, streamer: ToolCallStreamer, token: int, refusal: _Refusal) -> Wish:
        assert streamer.document
        document = bytes(streamer.document.text)
        text = streamer.arguments_as_written if refusal.state.target.syntax else document
        # The unread text is among what has been written, and the token begins with it.
        refused = len(text) + refusal.offset - len(streamer.unread)
        text += self._spell(token)[len(streamer.unread) :]
        reply = [*self._budget.tokens, token]
        most = min(self._budget.room, len(reply) + _LONGEST_WISH)
        while True:
            wish = _wish_in(text, refused, refusal, document)
            if wish.whole or len(reply) >= most or self._ends(reply[-1]):
                return wish
            reply.append((await self._after(streamer, reply)).token)
            text += self._spell(reply[-1])

    async def _after(self, streamer: ToolCallStreamer, reply: list[int]) -> Sampled:
        session, request = self._session, SampleRequest(_GREEDY, _LONGEST_WISH + 1)
        sampled = await session.next(reply, streamer.stage)
        sampled = sampled or await session.start(reply, streamer.stage, request)
        return sampled if session.gives_logprobs else sampled._replace(top=((sampled.token, 0.0),))

    def _ends(self, token: int) -> bool:
        return token in self._context.tokenizer.vocabulary.stop_ids

    def _spell(self, token: int) -> bytes:
        """To end the reply is to end a bare number, as a line break would."""
        return b"\n" if self._ends(token) else self._context.jump.codec.spell(token)


def _wish_in(text: bytes, refused: int, refusal: _Refusal, document: bytes) -> Wish:
    """`text` is the document as the model writes it."""
    path, _, state = refusal
    if not isinstance(state, InTransducer):
        return wish_in_json(text, path)
    syntax, is_string = state.arguments.syntax, state.arguments.in_raw_string
    if isinstance(syntax, ElementSyntax):
        return wish_in_json(elements_as_json(syntax, text, document, path, is_string), path)
    if syntax.nested:
        return wish_in_json(as_json(syntax, text, document, path), path)
    return wish_in_tags(text, refused, path, syntax, is_string, document)


def _mass(logprobs: list[tuple[int, float]]) -> float:
    return math.fsum(math.exp(logprob) for _, logprob in logprobs)


def _states(streamer: ToolCallStreamer, data: bytes) -> list[tuple[State, int]]:
    """The state at each new byte of the token, up to and with the first illegal one."""
    states: list[tuple[State, int]] = []
    state: State | None = streamer.state if data.startswith(streamer.unread) else None
    for offset in range(len(streamer.unread), len(data)):
        if state is None:
            break
        states.append((state, offset))
        state = state.step(data[offset])
    return states


def _open_question(streamer: ToolCallStreamer, state: State, byte: int) -> Path | None:
    assert streamer.document
    path = state.restricted_at(byte) if isinstance(state, InDocument | InTransducer) else None
    return None if path in streamer.document.asked else path


def _touches_value(streamer: ToolCallStreamer, data: bytes) -> bool:
    states = _states(streamer, data)
    return streamer.leaves_to_model or any(
        _open_question(streamer, state, data[offset]) is not None for state, offset in states
    )


def _refusal(streamer: ToolCallStreamer, data: bytes) -> _Refusal | None:
    """Where a restricted value refuses the token, for another reason than JSON's syntax."""
    if not (states := _states(streamer, data)):
        return None
    state, offset = states[-1]
    if not isinstance(state, InDocument | InTransducer) or state.step(data[offset]):
        return None
    if isinstance(state, InDocument) and state.cursor.quoted:
        before = bytes(streamer.written) + data[len(streamer.unread) : offset]
        byte, in_escape = data[offset], (len(before) - len(before.rstrip(b"\\"))) % 2
        if in_escape and byte not in _ESCAPES:
            return None
        if byte < ord(" ") and state.cursor.copy().feed(spell(chr(byte))[1:-1]):
            return None
    path = _open_question(streamer, state, data[offset])
    return None if path is None else _Refusal(path, offset, state)
