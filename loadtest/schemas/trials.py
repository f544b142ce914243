"""Tries one engine on each schema, in a process of its own: a peer may hang or crash."""

import multiprocessing
import os
import time
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from random import Random
from typing import Any, Literal

from pydantic import BaseModel

import closer
from loadtest.schemas import promises
from loadtest.schemas.peers import PEERS, Recogniser
from loadtest.schemas.sets import SchemaCase, parse_case

OURS = "callseal"

Verdict = Literal["pass", "refused", "rejects valid", "accepts invalid", "no answer"]

_WALK_BYTES = 100
_BYTES_A_TOKEN = 4


class Settings(BaseModel, frozen=True):
    prefixes: int
    tokenizer: Path | None
    timeout: float


class Outcome(BaseModel):
    """Times are CPU seconds. The fields after `compile_time` are measured for the closer only."""

    id: str
    verdict: Verdict
    detail: str = ""
    compile_time: float | None = None
    tokens: int = 0
    feed_time: float = 0
    closings: int = 0
    broken_promise: str | None = None


def run_trials(engine: str, lines: list[str], settings: Settings) -> Iterator[Outcome]:
    pending = lines[::-1]
    while pending:
        with multiprocessing.get_context("spawn").Pool(1, _silence) as pool:
            # Imports are not a schema's doing, so they are neither timed nor timed out.
            pool.apply(trial, (engine, '{"id": "", "schema": {}, "valid": [0]}', settings))
            while pending:
                line = pending.pop()
                try:
                    yield pool.apply_async(trial, (engine, line, settings)).get(settings.timeout)
                except multiprocessing.TimeoutError:
                    yield Outcome(id=parse_case(line).id, verdict="no answer")
                    break


def trial(engine: str, line: str, settings: Settings) -> Outcome:
    case = parse_case(line)
    outcome = Outcome(id=case.id, verdict="refused")
    started = time.process_time()
    try:
        compiled = (closer.compile if engine == OURS else PEERS[engine])(case.document)
    except closer.SchemaError if engine == OURS else Exception as error:  # noqa: B030
        outcome.detail = str(error)[:300]
        return outcome
    finally:
        outcome.compile_time = time.process_time() - started
    if not isinstance(compiled, closer.Shape):
        outcome.verdict = _verdict(compiled, case)
        return outcome
    try:
        _time_feeding(compiled, case, settings, outcome)
        outcome.verdict = _verdict(partial(promises.accepts, compiled), case)
        _check_closing(compiled, case, settings, outcome)
    except closer.WorkLimitError as error:
        outcome.verdict, outcome.detail = "no answer", str(error)[:300]
    except promises.BrokenPromiseError as error:
        outcome.broken_promise = str(error)[:300]
    return outcome


def _verdict(accepts: Recogniser, case: SchemaCase) -> Verdict:
    if any(accepts(promises.spelled(value)) for value in case.invalid):
        return "accepts invalid"
    passes = all(accepts(promises.spelled(value)) for value in case.valid)
    return "pass" if passes else "rejects valid"


def _time_feeding(
    shape: closer.Shape, case: SchemaCase, settings: Settings, outcome: Outcome
) -> None:
    for value in case.valid:
        tokens = _tokens(promises.spelled(value), settings.tokenizer)
        cursor, started = shape.cursor(), time.process_time()
        if all(map(cursor.feed, tokens)):
            outcome.feed_time += time.process_time() - started
            outcome.tokens += len(tokens)


def _check_closing(
    shape: closer.Shape, case: SchemaCase, settings: Settings, outcome: Outcome
) -> None:
    """Close prefixes of the valid instances, and the end of a random walk in each syntax."""
    try:
        validator = promises.judge(case.document)
    except ValueError:  # It takes no malformed note or loosely spelled pattern, as the closer does.
        validator = promises.judge(shape.enforced)
    rng = Random(case.id)
    for document in map(promises.spelled, case.valid):
        count = min(settings.prefixes or len(document), len(document))
        cursor = shape.cursor()
        for start, stop in pairwise([0, *sorted(rng.sample(range(len(document)), count))]):
            if not cursor.feed(document[start:stop]):
                break
            promises.check_closed(cursor.close(), document[:stop], validator)
            outcome.closings += 1
    for cursor in (shape.cursor(), shape.cursor(separators=promises.SEPARATORS)):
        *_, fed = promises.walk(cursor, rng, _WALK_BYTES)
        promises.check_closed(cursor.close(), fed, validator)


def _tokens(document: bytes, tokenizer: Path | None) -> list[bytes]:
    if tokenizer is None:
        return [document[n : n + _BYTES_A_TOKEN] for n in range(0, len(document), _BYTES_A_TOKEN)]
    text = document.decode()
    offsets = load_tokenizer(tokenizer).encode(text, add_special_tokens=False).offsets
    cuts = sorted({0, len(text), *(start for start, _ in offsets)})
    return [text[start:stop].encode() for start, stop in pairwise(cuts)]


@cache
def load_tokenizer(path: Path) -> Any:
    from tokenizers import Tokenizer

    return Tokenizer.from_file(str(path))


def _silence() -> None:
    """The peers' native code warns on standard error of each keyword that it ignores."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
