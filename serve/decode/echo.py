"""Tells a client its own prompt: the tokens, their text, and how likely the model finds them."""

import asyncio
from dataclasses import replace

from serve import work
from serve.decode.engine import Engine, Prompt
from serve.decode.session import Session
from serve.events import RankedToken, Tokenized
from serve.model.tokenizer import Tokenizer
from serve.request import Extras


def named_by_id(token: int) -> bytes:
    return b"token_id:%d" % token


def tokenized(tokens: list[int], tokenizer: Tokenizer) -> Tokenized:
    return Tokenized(tuple(tokens), tokenizer.decode(tokens))


async def echo(prompt: Prompt, extras: Extras, tokenizer: Tokenizer, engine: Engine) -> Tokenized:
    plain = await asyncio.to_thread(tokenized, prompt.tokens, tokenizer)
    if extras.prompt_logprobs is None:
        return plain
    session = Session(engine, prompt)
    try:
        positions = await session.score_prompt(extras.prompt_logprobs)
    finally:
        await session.close()
    name = named_by_id if extras.logprobs_by_id else tokenizer.spell_any
    logprobs = []
    for position in ({prompt.tokens[0]: (0.0, 0)}, *positions):
        work.charge(2 * len(position))
        logprobs.append(tuple(RankedToken(t, name(t), *score) for t, score in position.items()))
    return replace(plain, logprobs=tuple(logprobs))
