"""Runs inside vLLM's engine process, as its scheduler class.

It gives each guided request its grammar, and proposes its draft tokens between steps. None of
what it overrides is public API, which is why vLLM's version is pinned.
"""

import sys
import time
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

import msgspec
import torch
import xgrammar
from vllm.sampling_params import StructuredOutputsParams
from vllm.v1.core.sched.async_scheduler import AsyncScheduler
from vllm.v1.core.sched.scheduler import Scheduler
from vllm.v1.outputs import DraftTokenIds
from vllm.v1.request import Request, RequestStatus
from vllm.v1.structured_output.request import StructuredOutputRequest

from serve.engine import core
from serve.engine.automata import LoadedAutomata
from serve.engine.automaton_grammar import TOO_SLOW, AutomatonGrammar
from serve.engine.grammar import GuidedGrammar
from serve.engine.graph import Graphs
from serve.engine.proposer import DraftProposer, least_odds
from serve.engine.speculation import MOST_DRAFTED_A_STEP, Drafting, is_placeholder
from serve.engine.vocabulary import engine_vocabulary
from serve.matching.guide import Guide, Stage
from serve.model.tokenizer import Tokenizer

GUIDE, CONTINUES = "callseal_guide", "callseal_continues"
"""In a request's `extra_args`: its encoded `Guide`, and whether its reply is under way."""

_STEPS_BETWEEN_SCORING = 3
_RESERVED_S = 0.025  # A busy replica answers within this.
_NEVER_COMPILED = StructuredOutputsParams(json_object=True)
_HELD = sys.maxsize


def make_scheduler(**arguments: Any) -> Any:
    config = arguments["vllm_config"]
    if Drafting.apply(config).idle:
        core.skip_fetching_drafts()
    if not config.scheduler_config.async_scheduling:
        return GuidedScheduler(**arguments)
    if config.parallel_config.data_parallel_size == 1:  # Otherwise, ranks keep in step by it.
        core.skip_resting_after_output()
    return GuidedAsyncScheduler(**arguments)


class _Bitmasks:
    """All that vLLM needs of a structured-output backend when it compiles nothing itself."""

    def __init__(self, vocabulary_size: int) -> None:
        self._vocabulary_size = vocabulary_size

    def allocate_token_bitmask(self, rows: int) -> Any:
        # Left unwritten, so that only the rows which a step uses take up memory.
        return torch.empty(
            xgrammar.get_bitmask_shape(rows, self._vocabulary_size), dtype=torch.int32
        )

    def destroy(self) -> None:
        pass


class GuidedScheduler(Scheduler):  # type: ignore[misc]
    max_num_active_reqs: int

    def __init__(self, vllm_config: Any, **arguments: Any) -> None:
        self._drafting = Drafting.apply(vllm_config)
        super().__init__(vllm_config=vllm_config, **arguments)
        manager = self.structured_output_manager
        vocabulary = engine_vocabulary(vllm_config.model_config, manager.tokenizer)
        manager.backend = _Bitmasks(len(vocabulary.tokens))
        manager.enable_in_reasoning = True  # Or a reasoning parser would switch the masks off.
        self._graphs = Graphs(Tokenizer(manager.tokenizer, vocabulary))
        self._automata = LoadedAutomata(vocabulary)
        self._proposers: dict[str, DraftProposer] = {}
        self._sampled: list[Request] = []
        """Those with a proposer that got tokens since the last step was scheduled."""
        self._parked: dict[str, tuple[Request, Guide | None]] = {}
        """Not yet known to vLLM: they wait for an automaton, an adapter's slot, or a step that
        may score."""
        self._adapters: Counter[Any] = Counter()
        self._slots = self.max_num_active_reqs
        self._reserved: deque[float] = deque()
        """Until when each freed slot is kept for the request that takes its reply up."""
        self._recent_scoring: deque[bool] = deque(maxlen=_STEPS_BETWEEN_SCORING - 1)

    def add_request(self, request: Request) -> None:
        # Taken out, or every worker would be sent a copy.
        encoded = (request.sampling_params.extra_args or {}).pop(GUIDE, None)
        guide = encoded and msgspec.msgpack.decode(encoded, type=Guide)
        for key, payload in guide.payloads.items() if guide else ():
            self._automata.load(key, payload)
        if self._must_wait(request, guide):
            self._parked[request.request_id] = (request, guide)
        else:
            self._admit(request, guide)

    def finish_requests(self, request_ids: Any, finished_status: Any) -> Any:
        if request_ids is not None:
            request_ids = [request_ids] if isinstance(request_ids, str) else list(request_ids)
        for request_id in list(self._parked) if request_ids is None else request_ids:
            if parked := self._parked.pop(request_id, None):
                self._add(parked[0])  # So that it ends as any other does.
        return super().finish_requests(request_ids, finished_status)

    def get_num_unfinished_requests(self) -> int:
        # Under data parallelism, a rank that reports none may stop stepping.
        return int(super().get_num_unfinished_requests()) + len(self._parked)

    def schedule(self, *arguments: Any) -> Any:
        self._automata.collect()
        for request, guide in list(self._parked.values()):
            if not self._must_wait(request, guide):
                del self._parked[request.request_id]
                self._admit(request, guide)
        while self._reserved and self._reserved[0] < time.monotonic():
            self._reserved.popleft()
        self.max_num_active_reqs = self._slots - len(self._reserved)
        self._propose_drafts()
        return super().schedule(*arguments)

    def update_draft_token_ids(self, drafts: Any) -> None:
        super().update_draft_token_ids(self._of(drafts, self._takes_drafts))

    def update_draft_token_ids_in_output(self, drafts: Any, step: Any) -> None:
        scheduled = step.scheduled_spec_decode_tokens
        theirs = self._of(drafts, lambda request_id: is_placeholder(scheduled.get(request_id)))
        super().update_draft_token_ids_in_output(theirs, step)

    def _update_after_schedule(self, step: Any) -> None:
        scores = any(_scores(self.requests[request_id]) for request_id in step.num_scheduled_tokens)
        self._recent_scoring.append(scores)
        if scores:  # The rejection sampler does not report the logprobs of named tokens.
            for request_id, draft in step.scheduled_spec_decode_tokens.items():
                step.num_scheduled_tokens[request_id] -= len(draft)
                step.total_num_scheduled_tokens -= len(draft)
            step.scheduled_spec_decode_tokens = {}
        super()._update_after_schedule(step)

    def _update_request_with_output(
        self, request: Request, new_token_ids: list[int], is_stale: bool = False
    ) -> tuple[list[int], bool]:
        stop = None
        if request.use_structured_output:
            stop = request.structured_output_request.grammar.count_until_stop(new_token_ids)
            new_token_ids = new_token_ids[: stop and stop.kept]
        token_ids, stopped = super()._update_request_with_output(request, new_token_ids, is_stale)
        if _scores(request) or (stop and stop.goes_on and not stopped):
            self._reserved.append(time.monotonic() + _RESERVED_S)
        if stop and not stopped:
            request.status, stopped = RequestStatus.FINISHED_STOPPED, True
        if not stopped and _has_slow_grammar(request):
            request.status, stopped = RequestStatus.FINISHED_STOPPED, True
            request.stop_reason = TOO_SLOW
        if not stopped and request.request_id in self._proposers:
            self._sampled.append(request)
        return token_ids, stopped

    def _free_request(self, request: Request, *arguments: Any, **options: Any) -> Any:
        self._proposers.pop(request.request_id, None)
        if request.lora_request:
            self._adapters -= Counter([request.lora_request])
        return super()._free_request(request, *arguments, **options)

    def _must_wait(self, request: Request, guide: Guide | None) -> bool:
        if request.lora_request and not self._has_slot_for(request.lora_request):
            return True
        if guide and guide.waits_for_automata:
            return any(self._automata.is_loading(key) for _, key in guide.automata)
        # A step that scores has no drafts, so such steps must not follow each other closely.
        return _scores(request) and bool(self._proposers) and any(self._recent_scoring)

    def _has_slot_for(self, adapter: Any) -> bool:
        """vLLM counts only the adapters in this step, and fails once held requests come back."""
        return adapter in self._adapters or len(self._adapters) < self.lora_config.max_loras

    def _admit(self, request: Request, guide: Guide | None) -> None:
        if guide and guide.stage == Stage.GRAMMAR:
            self._mask_by_automaton(request, guide)
        elif guide:
            grammar = GuidedGrammar(guide, self._graphs.of(guide.grammar), self._automata.get)
            request.structured_output_request = StructuredOutputRequest(_NEVER_COMPILED, grammar)
            if guide.jumps and self._drafting.most:
                guesses = self._drafting.guesses and self._drafting.honours(request.sampling_params)
                self._proposers[request.request_id] = DraftProposer(grammar, guide, guesses)
        continues = (request.sampling_params.extra_args or {}).get(CONTINUES)
        if continues:  # Under the priority policy, only this puts it ahead of its equals.
            request.arrival_time = 0.0
        self._add(request)
        if continues:
            self.waiting.remove_request(request)
            self.waiting.prepend_request(request)
            if self._reserved:
                self._reserved.popleft()

    def _add(self, request: Request) -> None:
        if request.lora_request:
            self._adapters[request.lora_request] += 1
        super().add_request(request)

    def _mask_by_automaton(self, request: Request, guide: Guide) -> None:
        masks = request.structured_output_request = StructuredOutputRequest(_NEVER_COMPILED)
        try:
            masks.grammar = AutomatonGrammar(self._automata.get(guide.automata[0][1]), guide)
        except LookupError as error:  # vLLM then fails this request alone.
            masks.grammar = error
            request.status = RequestStatus.WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR

    def _propose_drafts(self) -> None:
        sampled, self._sampled = self._sampled, []
        left, odds = MOST_DRAFTED_A_STEP, least_odds(len(self.running))
        for request in sampled:
            if request.status == RequestStatus.RUNNING and not request.is_prefill_chunk:
                proposer = self._proposers[request.request_id]
                draft = proposer.propose(min(self._drafting.most, left), odds)
                left -= len(draft)
                self._use(request, draft)

    def _use(self, request: Request, draft: list[int]) -> None:
        request.spec_token_ids = draft or request.spec_token_ids

    def _takes_drafts(self, request_id: str) -> bool:
        request = self.requests.get(request_id)
        return request is not None and self._drafting.honours(request.sampling_params)

    @staticmethod
    def _of(drafts: Any, wanted: Callable[[str], bool]) -> Any:
        pairs = zip(drafts.req_ids, drafts.draft_token_ids, strict=False)
        kept = {request_id: tokens for request_id, tokens in pairs if wanted(request_id)}
        return DraftTokenIds(list(kept), list(kept.values()))


class GuidedAsyncScheduler(GuidedScheduler, AsyncScheduler):  # type: ignore[misc]
    """The one that GPUs use: it schedules a step before the last one's tokens are known.

    A request that is about to draft is held until they are, so that its draft is fresh and as
    long as what is known. Any other stays on vLLM's usual schedule."""

    def has_requests(self) -> bool:
        """With every request held, the engine waits for their tokens and sends no empty step."""
        all_held = self.running and all(
            request.next_decode_eligible_step == _HELD and request.num_output_placeholders
            for request in self.running
        )
        if all_held and self.get_num_unfinished_requests() == len(self.running):
            return bool(self.has_finished_requests())
        return bool(super().has_requests())

    def _update_after_schedule(self, step: Any) -> None:
        super()._update_after_schedule(step)
        alone = len(self.running) == 1
        for request_id in self._proposers.keys() & step.num_scheduled_tokens.keys():
            request, proposer = self.requests[request_id], self._proposers[request_id]
            # A reply's first token may open a call. Alone, a request loses no step by waiting.
            may_open = alone and not request.num_output_tokens
            if not request.is_prefill_chunk and (proposer.expects_draft or may_open):
                request.next_decode_eligible_step = _HELD

    def _use(self, request: Request, draft: list[int]) -> None:
        if request.num_output_placeholders:  # Another step is in flight, so the draft is stale.
            if draft:
                request.next_decode_eligible_step = _HELD
        elif request.next_decode_eligible_step == _HELD or draft:
            # Those of the workers' own speculator are checked only against a step in flight.
            request.spec_token_ids, request.next_decode_eligible_step = draft, 0

    def _preempt_request(self, request: Request, *arguments: Any, **options: Any) -> None:
        request.next_decode_eligible_step = 0
        super()._preempt_request(request, *arguments, **options)


def _has_slow_grammar(request: Request) -> bool:
    masks = request.structured_output_request
    return bool(masks and isinstance(masks.grammar, AutomatonGrammar) and masks.grammar.is_too_slow)


def _scores(request: Request) -> bool:
    return bool(request.sampling_params.logprob_token_ids)
