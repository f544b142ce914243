"""Sees one choice through: a first attempt, and another after each document that is rejected."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from serve.calibration import Calibration
from serve.decode.choice import ChoiceDecoder
from serve.decode.context import DecodeContext
from serve.decode.engine import Engine
from serve.decode.overrides.retry import OverriddenError, after_rejections
from serve.decode.prepare import Prepared, Preparer
from serve.decode.resume import Unsent
from serve.decode.scoring.records import Recorder
from serve.decode.session import Session
from serve.errors import ApiError
from serve.events import Decided, Event, Finished, Overridden, Usage
from serve.fibers import in_fiber
from serve.request import Sent
from serve.stream_state import StreamState

_Emit = Callable[[Event], None]


@dataclass(frozen=True)
class Attempts:
    engine: Engine
    context: DecodeContext
    preparer: Preparer
    calibration: Calibration

    async def run(self, first: Prepared, choice: int, send: _Emit) -> None:
        request = first.plan.request
        if not first.plan.may_reject:
            await self._attempt(first, choice, request.sent_of(choice), None, send)
            return
        stream, recorded = StreamState(request), set[str]()

        def emit(event: Event) -> None:
            if isinstance(event, Decided):  # A later attempt goes through what was sent again.
                decision = repr((event.call, event.pointer, event.kind, event.chosen))
                if decision in recorded:
                    return
                recorded.add(decision)
            stream.take((event,))
            send(event)

        rejected: OverriddenError | None = None
        while True:
            sent, spent = stream.sent_of(choice), rejected.spent if rejected else None
            if len(sent.rejections) > 1 and sent.calls:  # No text can follow a call.
                emit(Finished(choice, "tool_calls", None, spent or Usage()))
                return
            prepared = (
                await self._prepare_retry(first, sent, rejected) if sent.rejections else first
            )
            if not (rejected := await self._attempt(prepared, choice, sent, spent, emit)):
                return
            overrides = tuple(breach.override for breach in rejected.verdict.breaches)
            if not rejected.may_retry(first.plan, stream.sent_of(choice)):
                emit(Overridden(choice, overrides, "refused"))
                raise rejected.refusal
            emit(Overridden(choice, overrides, "retried", rejected.rejection))

    async def _prepare_retry(
        self, first: Prepared, sent: Sent, rejected: OverriddenError | None
    ) -> Prepared:
        try:
            request = after_rejections(first.plan.request, sent)
            preparer = self.preparer
            (prepared,) = await asyncio.to_thread(
                lambda: preparer.prepare(preparer.encode(request))
            )
        except ApiError as error:  # The context has no room for the longer prompt.
            raise (rejected.refusal if rejected else error) from None
        prepared.prompt.rank = first.prompt.rank
        return prepared

    async def _attempt(
        self, prepared: Prepared, choice: int, sent: Sent, spent: Usage | None, emit: _Emit
    ) -> OverriddenError | None:
        plan = prepared.plan
        if sent.text or sent.calls:
            emit = Unsent(plan, sent, emit)
        async with asyncio.TaskGroup() as tasks:
            recorder, trie = None, self.context.trie
            if plan.request.records:
                open_session = partial(Session, self.engine)
                # It was fitted on the base model.
                calibration = Calibration() if plan.request.adapter else self.calibration
                recorder = Recorder(prepared, trie, open_session, calibration, emit)
                recording = tasks.create_task(in_fiber(recorder.run))
            jumps = plan.request.jumps and self.engine.jumps
            session = Session(self.engine, prepared.prompt, prepared.guidance.exits, jumps)
            decoder = ChoiceDecoder(self.context, prepared, session, choice, emit, recorder)
            try:
                await decoder.run(sent, spent)
            except (ApiError, OverriddenError) as error:
                if recorder:  # What was written ahead of the error is still the client's.
                    await session.close()
                    await recorder.drain()
                    recording.cancel()
                if isinstance(error, ApiError):
                    raise
                error.spent.scoring_passes += recorder.passes if recorder else 0
                return error
            finally:  # Before the recorder is awaited, which may need this slot.
                await session.close()
        return None
