"""Teaches a tiny Llama its replies by heart."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from transformers import LlamaConfig, LlamaForCausalLM

_PEAK_RATE = 6e-3
_TOKENS_IN_A_BATCH = 1200
_CROPPED_SHARE = 0.7
_CROP = 56
_MOST_DROPPED = 0.06
_INTACT_END = 24


@dataclass(frozen=True)
class Lesson:
    prompts: Sequence[list[int]]
    """Forms of one prompt, which all get the same reply."""
    reply: list[int]


Example = tuple[list[int], list[int]]


def new_model(tokenizer: Any, seed: int) -> Any:
    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        bos_token_id=tokenizer.bos_token_id,
        eos_token_id=tokenizer.eos_token_id,
        hidden_size=64,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=2,
        max_position_embeddings=32768,
    )
    return LlamaForCausalLM(config)


def train(model: Any, groups: Sequence[Sequence[Lesson]], steps: int, seed: int) -> Iterator[None]:
    """Yields after each step. A batch is from one group, whose lessons are of like length."""
    dice = random.Random(seed)
    spoken = torch.tensor(sorted({t for group in groups for each in group for t in each.reply}))
    head = model.lm_head.weight
    # Tokens of no reply keep a logit of 0, so one column of the loss stands for them all.
    torch.nn.init.zeros_(head)
    optimizer = torch.optim.AdamW(model.parameters(), betas=(0.9, 0.95), weight_decay=0, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, _PEAK_RATE, total_steps=steps, pct_start=0.1, cycle_momentum=False
    )
    for step in range(steps):
        batch = _batch(groups[step % len(groups)], step < _CROPPED_SHARE * steps, dice)
        states, wanted = _reply_states(model, batch)
        logits = states @ torch.nn.functional.pad(head[spoken], (0, 0, 0, 1)).T
        torch.nn.functional.cross_entropy(logits, torch.searchsorted(spoken, wanted)).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        yield


def margin(model: Any, lesson: Lesson) -> float:
    """The smallest lead of a right token's logit. Above 0, greedy decoding gives the reply."""
    with torch.no_grad():
        states, wanted = _reply_states(model, [(p, lesson.reply) for p in lesson.prompts])
        logits = model.lm_head(states)
    right = logits.gather(1, wanted[:, None])
    return float((right - logits.scatter(1, wanted[:, None], -torch.inf).amax(1, True)).min())


def _batch(group: Sequence[Lesson], cropped: bool, dice: random.Random) -> list[Example]:
    batch: list[Example] = []
    for lesson in dice.sample(group, len(group)):
        prompt = dice.choice(lesson.prompts)
        # Most of a prompt is the same for all, so the early steps save the time of reading it.
        start = prompt[-_CROP if cropped else 0 : -_INTACT_END]
        # Servers write tools a little differently, which must not change the reply.
        dropped = dice.uniform(0, _MOST_DROPPED)
        start = [token for token in start if dice.random() >= dropped]
        batch.append((start + prompt[-_INTACT_END:], lesson.reply))
        if sum(len(p) + len(r) for p, r in batch) >= _TOKENS_IN_A_BATCH * (1 if cropped else 2):
            break
    return batch


def _reply_states(model: Any, batch: Sequence[Example]) -> tuple[Any, Any]:
    """The hidden states from which the replies' tokens are predicted, and those tokens."""
    rows = [torch.tensor(prompt + reply) for prompt, reply in batch]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
    states = model.model(ids, use_cache=False).last_hidden_state
    parts = [row[len(p) - 1 :][: len(r)] for row, (p, r) in zip(states, batch, strict=True)]
    return torch.cat(parts), torch.tensor([token for _, reply in batch for token in reply])
