"""Stands in for vLLM's workers, under the real engine core and the real AsyncScheduler.

The "model" writes what its prompt says between ⟦ and ⟧, where the mask lets it, and a random
allowed token elsewhere. It reads its context back from a paged cache through the block tables
that the scheduler sent, so a wrong block or position derails the reply as it would a real one.
"""

import math
import pickle
import re
import time
from collections import Counter
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import torch
from vllm.tokenizers import cached_tokenizer_from_config
from vllm.v1.executor.abstract import Executor
from vllm.v1.kv_cache_interface import FullAttentionSpec
from vllm.v1.outputs import LogprobsLists, ModelRunnerOutput

from serve.decode.engine import MOST_SCORED
from serve.engine.vocabulary import engine_vocabulary

REJECTED = re.compile("the call was not made|answer was refused")


@dataclass
class Slot:
    tokens: list
    blocks: list
    params: object


class ScriptedModel:
    def __init__(self, model_config):
        self.tokenizer = cached_tokenizer_from_config(model_config=model_config)
        vocabulary = engine_vocabulary(model_config, self.tokenizer)
        self.spelling = list(vocabulary.tokens)
        for token, id_ in self.tokenizer.get_added_vocab().items():
            self.spelling[id_] = token.encode()
        self.ids = {token: id_ for id_, token in enumerate(self.spelling)}
        self.end_of_role = self.ids[b"<|end_of_role|>"]

    def scripted_tokens(self, context):
        start = len(context) - context[::-1].index(self.end_of_role)
        prompt, reply = (self.spell(part) for part in (context[:start], context[start:]))
        script, _, later = prompt.decode(errors="ignore").rpartition("⟦")[2].partition("⟧")
        # After each rejection that it is told of, it takes the next of the parts between ‖.
        parts = script.split("‖")
        script = parts[min(len(REJECTED.findall(later)), len(parts) - 1)]
        if script.startswith("0x"):  # A template would escape it, or a draft be copied from it.
            script = bytes.fromhex(script[2:]).decode()
        return self.preferences(script, reply)

    def next_token(self, context, allowed):
        for token in self.scripted_tokens(context):
            if allowed[token]:
                return token
        # As at temperature 0, a narrower mask changes its choice only by ruling that one out.
        liking = np.random.default_rng(abs(hash(tuple(context)))).random(len(allowed))
        return int(np.argmax(liking * allowed))

    def logprobs(self, context, tokens):
        """Nine tenths for the token that it wants, and for others the less the higher their id."""
        wanted = self.next_token(context, np.ones(len(self.spelling), dtype=bool))
        return [math.log(0.9 if token == wanted else 0.001 / (token + 1)) for token in tokens]

    def preferences(self, script, reply):
        if not script.encode().startswith(reply):
            return
        rest = script.encode()[len(reply) :]
        if not rest:
            yield self.tokenizer.eos_token_id
        offset = 0
        for token in self.tokenizer.encode(script, add_special_tokens=False):
            if offset == len(reply):
                yield token
            offset += len(self.spelling[token])
        prefixes = (rest[:length] for length in range(min(32, len(rest)), 0, -1))
        yield from (self.ids[prefix] for prefix in prefixes if prefix in self.ids)

    def spell(self, tokens):
        return b"".join(self.spelling[token] for token in tokens)


class ScriptedExecutor(Executor):
    runs_ahead = True

    @classmethod
    def supports_async_scheduling(cls):
        return True

    def _init_executor(self):
        # The CPU platform has switched these off; a GPU would have them on.
        self.scheduler_config.async_scheduling = self.runs_ahead
        self.vllm_config.speculative_config.method = "ngram_gpu"
        type(self.vllm_config).use_v2_model_runner = True
        type(self.vllm_config)._validate_v2_model_runner = lambda _: None
        self.model = ScriptedModel(self.model_config)
        self.slots = {}
        self.cache = {}
        self.contexts = {}
        self.counts = Counter()
        self.step_s = 0.0
        self.log = []

    def collective_rpc(self, method, timeout=None, args=(), kwargs=None, non_block=False):
        handler = getattr(self, f"rpc_{method}", lambda *_: None)
        return [handler(*args)]

    def rpc_get_kv_cache_spec(self):
        size = self.cache_config.block_size
        spec = FullAttentionSpec(block_size=size, num_kv_heads=1, head_size=8, dtype=torch.float32)
        return {"layer": spec}

    def rpc_get_supported_kv_cache_layouts(self):
        from vllm.v1.kv_cache_layout import KVCacheLayout

        return [layout.name for layout in KVCacheLayout]

    def rpc_determine_available_memory(self):
        return 2**30

    def rpc_get_supported_tasks(self):
        return ("generate",)

    def rpc_counts(self):
        return {**self.counts, "slots": len(self.slots)}

    def rpc_take_log(self):
        """Each step since the last call: its size as sent, and each request's tokens in it."""
        log, self.log = self.log, []
        return log

    def rpc_set_step_time(self, seconds):
        self.step_s = seconds

    def compile_or_warm_up_model(self):
        pass

    def check_health(self):
        pass

    def execute_model(self, step, non_block=False):
        if step.num_scheduled_tokens or not step.finished_req_ids:
            self.log.append((len(pickle.dumps(step)), dict(step.num_scheduled_tokens)))
        for request_id in (*step.finished_req_ids, *step.preempted_req_ids):
            self.slots.pop(request_id, None)
        self.counts["preemptions"] += len(step.preempted_req_ids)
        computed = {}
        for new in step.scheduled_new_reqs:
            assert new.req_id not in self.slots
            self.counts["admissions"] += 1
            blocks = list(new.block_ids[0])
            self.slots[new.req_id] = Slot(list(new.prefill_token_ids), blocks, new.sampling_params)
            computed[new.req_id] = new.num_computed_tokens
        assert len(self.slots) <= self.scheduler_config.max_num_seqs
        cached = step.scheduled_cached_reqs
        for index, request_id in enumerate(cached.req_ids):
            self.slots[request_id].blocks += (cached.new_block_ids[index] or [[]])[0]
            # A step that runs ahead counts on a draft. As vLLM's runner does, go by what was kept.
            kept = len(self.slots[request_id].tokens) - 1
            computed[request_id] = min(cached.num_computed_tokens[index], kept)

        self.counts["steps_ahead"] += step.pending_structured_output_tokens
        self.counts["steps"] += bool(computed)
        self.drafts = step.scheduled_spec_decode_tokens
        for request_id, draft in self.drafts.items():
            self.slots[request_id].tokens += draft
        self.contexts = {
            request_id: self.forward(self.slots[request_id], computed[request_id], count)
            for request_id, count in step.num_scheduled_tokens.items()
        }
        time.sleep(self.step_s if self.contexts else 0)
        return resolved(None if self.contexts else ModelRunnerOutput([], {}))

    def forward(self, slot, start, count):
        """The context as the cache has it, or None in the middle of a prefill."""
        size = self.cache_config.block_size
        cells = [(slot.blocks[at // size], at % size) for at in range(start + count)]
        for at in range(start, start + count):
            self.cache[cells[at]] = slot.tokens[at]
        self.counts["tokens_read"] += count
        context = [self.cache[cell] for cell in cells]
        assert context == slot.tokens[: start + count], "the cache holds another request's tokens"
        return context if len(context) == len(slot.tokens) else None

    def sample_tokens(self, grammar, non_block=False):
        rows = iter(grammar.grammar_bitmask if grammar else ())
        masks = {
            request_id: [next(rows) for _ in range(1 + len(self.drafts.get(request_id, ())))]
            for request_id in (grammar.structured_output_request_ids if grammar else ())
        }
        sampled = [
            self.verify(request_id, context, masks.get(request_id)) if context else []
            for request_id, context in self.contexts.items()
        ]
        order = {request_id: index for index, request_id in enumerate(self.contexts)}
        output = ModelRunnerOutput(list(order), order, sampled, self.logprobs(sampled))
        return resolved(output) if non_block else output

    def logprobs(self, sampled):
        starts = np.cumsum([0, *map(len, sampled)]).tolist()
        ids = np.zeros((starts[-1], 1 + MOST_SCORED), dtype=np.int32)
        ids[:] = np.array([token for tokens in sampled for token in tokens]).reshape(-1, 1)
        logprobs = np.zeros(ids.shape, dtype=np.float32)
        for row, (request_id, context) in zip(starts, self.contexts.items(), strict=False):
            if context and (named := self.slots[request_id].params.logprob_token_ids):
                assert not self.drafts, "vLLM's rejection sampler would not score these"
                ids[row, 1:] = named
                logprobs[row] = self.model.logprobs(context, ids[row].tolist())
            elif context and self.slots[request_id].params.logprobs is not None:
                off_script = next(self.model.scripted_tokens(context), None) is None
                logprobs[row] = math.log(0.001) if off_script else 0.0
        return LogprobsLists(ids, logprobs, np.ones(len(ids), dtype=np.int32), starts)

    def verify(self, request_id, context, masks):
        """As a rejection sampler does at temperature 0."""
        slot, draft = self.slots[request_id], self.drafts.get(request_id, [])
        context = context[: len(context) - len(draft)]
        del slot.tokens[len(context) :]
        # One that was aborted after its step was scheduled has its draft, and no masks.
        sampled, masks = [], masks or [None] * (1 + len(draft))
        while len(sampled) <= len(draft) and sampled == draft[: len(sampled)]:
            sampled += self.sample(slot, context + sampled, masks[len(sampled)])
        return sampled

    def sample(self, slot, context, mask):
        allowed = np.ones(len(self.model.spelling), dtype=bool)
        if mask is not None:
            allowed = np.unpackbits(mask.view(np.uint8), bitorder="little").astype(bool)
        for token, bias in (slot.params.logit_bias or {}).items():
            allowed[token] &= bias > -100
        slot.tokens.append(self.model.next_token(context, allowed))
        return slot.tokens[-1:]


class SynchronousExecutor(ScriptedExecutor):
    """Under the plain scheduler, as on a CPU, and with the other of vLLM's two queues."""

    runs_ahead = False

    def _init_executor(self):
        self.scheduler_config.policy = "priority"
        super()._init_executor()


def resolved(value):
    future = Future()
    future.set_result(value)
    return future
