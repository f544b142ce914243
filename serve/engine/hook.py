"""Runs inside vLLM's engine process, as its scheduler class.

Each choice is one streaming-input session: it pauses with its slot and KV blocks, and an update
appends forced text to it. The hook adds what sessions lack: a mask that changes with each
update, a pause at the end of a value, guessed tokens, and a way out when paused sessions hold
all the blocks.

None of this is public API, which is why vLLM's version is pinned.
"""

import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import xgrammar
from cachetools import LRUCache
from vllm.logger import init_logger
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.interface import PauseState
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from grammar_service.automata import Automata
from grammar_service.entry import Entry
from serve.engine.guide import Guide
from serve.engine.steering import GUESS, STEERING, Steering
from serve.engine.vocabulary import engine_vocabulary

logger = init_logger("vllm.callseal")

_LOADED_BYTES = 512 * 2**20
_LEAST_LOADED_BYTES = 2**18  # XGrammar leaves its allocator's overhead out of its count.
_LINGER_SHARE = 0.1  # Of the last step's time.
_LINGER_S = 0.05
_NEVER_COMPILED = StructuredOutputsParams(json_object=True)


def make_scheduler(**arguments: Any) -> Any:
    runs_ahead = arguments["vllm_config"].scheduler_config.async_scheduling
    return (GuidedAsyncScheduler if runs_ahead else GuidedScheduler)(**arguments)


class _Bitmasks:
    """All that vLLM needs of a structured-output backend when it compiles nothing itself."""

    def __init__(self, vocabulary_size: int) -> None:
        self._vocabulary_size = vocabulary_size

    def allocate_token_bitmask(self, rows: int) -> Any:
        return xgrammar.allocate_token_bitmask(rows, self._vocabulary_size)

    def destroy(self) -> None:
        pass


class GuidedScheduler(Scheduler):  # type: ignore[misc]
    _pause_state: Any

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        manager = self.structured_output_manager
        self._vocabulary = engine_vocabulary(self.vllm_config.model_config, manager.tokenizer)
        manager.backend = _Bitmasks(len(self._vocabulary.tokens))
        self._automata = Automata(self._vocabulary)
        self._loaded: LRUCache[str, Any] = LRUCache(
            _LOADED_BYTES, lambda automaton: max(automaton.memory_size_bytes, _LEAST_LOADED_BYTES)
        )
        self._loader = ThreadPoolExecutor(max_workers=1, thread_name_prefix="automaton-loader")
        self._loading: dict[str, tuple[Future[Any], Request, Steering]] = {}
        """Stretches that wait for their automaton, by request id."""
        self._just_paused: list[Request] = []
        self._step_started = self._linger_until = 0.0

    def add_request(self, request: Request) -> None:
        # Taken out, or every worker would be sent a copy.
        steering: Steering = (request.sampling_params.extra_args or {}).pop(STEERING, {})
        key = steering.get("automaton_key")
        if key is None or key in self._loaded:
            self._admit(request, steering, key and self._loaded[key])
        else:
            entry = Entry(key, steering["automaton_payload"])
            loading = self._loader.submit(self._automata.load, entry)
            self._loading[request.request_id] = (loading, request, steering)

    def finish_requests(self, request_ids: Any, finished_status: Any) -> Any:
        if request_ids is None:
            self._loading.clear()
        else:
            request_ids = [request_ids] if isinstance(request_ids, str) else list(request_ids)
            for request_id in request_ids:
                self._loading.pop(request_id, None)
        return super().finish_requests(request_ids, finished_status)

    def has_requests(self) -> bool:
        return bool(self._loading) or super().has_requests()

    def schedule(self, *arguments: Any) -> Any:
        self._admit_loaded()
        if self._lingers():
            state, self._pause_state = self._pause_state, PauseState.PAUSED_ALL
            nothing = super().schedule(*arguments)
            self._pause_state = state
            return nothing
        self._just_paused.clear()
        self._step_started = time.monotonic()
        output = super().schedule(*arguments)
        if not self.running:
            self._break_deadlock()
        return output

    def get_grammar_bitmask(self, step: Any) -> Any:
        # One mask for each request: the rest of a guess is checked without any.
        return super().get_grammar_bitmask(replace(step, scheduled_spec_decode_tokens={}))

    def _update_after_schedule(self, step: Any) -> None:
        for started in step.scheduled_new_reqs:
            if guess := (started.sampling_params.extra_args or {}).get(GUESS):
                self._append_guess(step, started, [token for token, _ in guess])
        super()._update_after_schedule(step)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        token_ids, stopped = super()._update_request_with_output(request, new_token_ids, is_stale)
        pauses = GUESS in (request.sampling_params.extra_args or {})
        if request.use_structured_output:
            guide = request.structured_output_request.grammar
            guide.observe(token_ids[0])
            pauses |= guide.wants_pause
        if pauses and not stopped:
            request.status = RequestStatus.FINISHED_STOPPED
            stopped = True
        if stopped and request.resumable:
            now = time.monotonic()
            self._just_paused.append(request)
            self._linger_until = now + min(_LINGER_S, (now - self._step_started) * _LINGER_SHARE)
        return token_ids, stopped

    def _preempt_request(
        self, request: Request, timestamp: float, drop_stale_output: bool = False
    ) -> None:
        # If the token still in flight paused a preempted session, vLLM would lose the session.
        super()._preempt_request(request, timestamp, drop_stale_output or request.resumable)

    def _append_guess(self, step: Any, started: Any, tokens: list[int]) -> None:
        """As speculative tokens, which vLLM keeps out of the prefix cache and takes back if they
        are wrong. Without room for them, the step samples one token as usual."""
        request = self.requests[started.req_id]
        count = step.num_scheduled_tokens[started.req_id]
        budget = self.max_num_scheduled_tokens - step.total_num_scheduled_tokens
        fits = len(tokens) <= min(budget, self.max_model_len - request.num_tokens - 1)
        if not fits or request.num_computed_tokens + count < request.num_tokens:
            return
        if self.kv_cache_manager.allocate_slots(request, count + len(tokens)) is None:
            return
        if fresh := self._get_new_block_ids_to_zero():
            step.new_block_ids_to_zero = [*(step.new_block_ids_to_zero or ()), *fresh]
        started.block_ids = self.kv_cache_manager.get_block_ids(started.req_id)
        step.scheduled_spec_decode_tokens[started.req_id] = tokens
        step.num_scheduled_tokens[started.req_id] += len(tokens)
        step.total_num_scheduled_tokens += len(tokens)

    def _lingers(self) -> bool:
        """A session that just paused is about to go on, and would miss a whole step by a moment.
        A scheduler that runs ahead has planned that step already."""
        return (
            not self.scheduler_config.async_scheduling
            and time.monotonic() < self._linger_until
            and any(r.status == RequestStatus.WAITING_FOR_STREAMING_REQ for r in self._just_paused)
        )

    def _admit(self, request: Request, steering: Steering, automaton: Any) -> None:
        is_new = request.request_id not in self.requests
        super().add_request(request)
        session = self.requests.get(request.request_id)
        if session is None:
            return
        if "first_mask" in steering and not session.use_structured_output:
            session.structured_output_request = StructuredOutputRequest(
                _NEVER_COMPILED, Guide(self._vocabulary)
            )
        if session.use_structured_output:
            guide = session.structured_output_request.grammar
            if "automaton_key" in steering:
                guide.begin_document(automaton)
            guide.steer(steering)
        if is_new and steering.get("continues"):
            self.waiting.remove_request(session)
            self.waiting.prepend_request(session)

    def _admit_loaded(self) -> None:
        for request_id, (loading, request, steering) in list(self._loading.items()):
            if not loading.done():
                continue
            del self._loading[request_id]
            automaton = None
            try:
                automaton = loading.result()
                self._loaded[steering["automaton_key"]] = automaton
            except Exception:
                logger.exception("Could not load an automaton; the cursor alone will check.")
            self._admit(request, steering, automaton)

    def _break_deadlock(self) -> None:
        """vLLM takes blocks back only from running requests. If none runs and a resumed session
        still could not start, sessions hold every block: the last in line gives its own up."""
        resumed = [r for r in self.kv_holding_waiting if r.status == RequestStatus.WAITING]
        if not resumed or not self._request_blocks_can_be_freed(resumed[-1]):
            return
        session = resumed[-1]
        self.kv_holding_waiting.remove_request(session)
        self.deferred_waiting.discard(session)
        session.status = RequestStatus.RUNNING
        self._preempt_request(session, time.monotonic())
        # Workers have not seen its latest text, so it must reach them as a new request does.
        session.status = RequestStatus.WAITING


class GuidedAsyncScheduler(GuidedScheduler, AsyncScheduler):  # type: ignore[misc]
    """The one that GPUs use: it schedules a step before the last one's tokens are known."""
