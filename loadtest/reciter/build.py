"""Builds the reciting model's folder from a tokenizer."""

import itertools
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import track

from loadtest.client.reply import Json
from loadtest.errors import BenchError
from loadtest.jsonl import write_records
from loadtest.reciter.cases import Recitation
from loadtest.reciter.training import Lesson, margin, new_model, train
from loadtest.reciter.vocabulary import cut_down, load_tokenizer
from loadtest.speed.prompts import tags, with_tag
from loadtest.speed.settings import Kind

_TAGS_LEARNT = 48
_TAGS_TESTED = 6
_TAGS_IN_A_RUN = 26**3
_SAFE_MARGIN = 1.0  # Far more than bfloat16 or another kernel moves a logit.


def build(source: str, cases: Sequence[Recitation], out: Path, steps: int, seed: int) -> None:
    _make_empty(out)
    original = load_tokenizer(source)
    replies = {case.id: _reply(original, case) for case in cases}
    dice = random.Random(seed)
    every_tag = list(itertools.islice(tags(), _TAGS_IN_A_RUN))
    prompts = [_prompt(original, case, every_tag[0]) for case in cases]
    tokenizer = cut_down(original, [*prompts, *replies.values(), *every_tag[:26]])

    def lesson(case: Recitation, count: int) -> Lesson:
        texts = [_prompt(tokenizer, case, tag) for tag in dice.sample(every_tag, count)]
        return Lesson(tokenizer(texts).input_ids, tokenizer.encode(replies[case.id]))

    groups = {kind: [lesson(c, _TAGS_LEARNT) for c in cases if c.kind == kind] for kind in Kind}
    # The short calls are many, and each is told from the rest by its prompt alone.
    turns = [groups[kind] for kind in (*Kind, Kind.SHORT) if groups[kind]]
    model = new_model(tokenizer, seed)
    console = Console(stderr=True)
    for _ in track(train(model, turns, steps, seed), "Training", steps, console=console):
        pass
    margins = {case.id: margin(model, lesson(case, _TAGS_TESTED)) for case in cases}
    if unsure := [name for name, lead in margins.items() if lead < _SAFE_MARGIN]:
        raise BenchError(f"the model did not learn {', '.join(unsure)}; raise --steps")
    model.save_pretrained(out)
    tokenizer.save_pretrained(out)
    write_records(out / "cases.jsonl", cases)
    print(f"{out} recites {len(cases)} replies, with a vocabulary of {len(tokenizer)} tokens")


def _make_empty(out: Path) -> None:
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise BenchError(f"{out} is not empty; name a new folder")
    except OSError as error:
        raise BenchError(f"cannot make the folder {out}: {error.strerror}") from None


def _prompt(tokenizer: Any, case: Recitation, tag: str) -> str:
    return _render(tokenizer, case, with_tag(case.request["messages"], tag), prompting=True)


def _reply(tokenizer: Any, case: Recitation) -> str:
    """As the chat template writes it, so that calls are in the syntax that servers expect."""
    answer: Json = {"role": "assistant", "content": case.content}
    if case.call:
        answer["tool_calls"] = [{"type": "function", "function": case.call}]
    messages = case.request["messages"]
    prompt = _render(tokenizer, case, messages, prompting=True)
    whole = _render(tokenizer, case, [*messages, answer], prompting=False)
    reply, end, _ = whole[len(prompt) :].partition(tokenizer.eos_token)
    if not (whole.startswith(prompt) and end) or (case.call and case.call["name"] not in reply):
        raise BenchError("this chat template does not write a tool call straight after its prompt")
    return reply + end


def _render(tokenizer: Any, case: Recitation, messages: list[Json], prompting: bool) -> str:
    text: str = tokenizer.apply_chat_template(
        messages, tools=case.request.get("tools"), add_generation_prompt=prompting, tokenize=False
    )
    return text
