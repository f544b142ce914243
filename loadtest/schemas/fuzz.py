"""Fuzzes the closer: `python -m loadtest.schemas.fuzz --seconds 3600`."""

import json
import signal
import time
from itertools import count
from random import Random

import typer

import closer
from loadtest.schemas import promises
from loadtest.schemas.generator import random_schema, random_value
from loadtest.schemas.promises import BrokenPromiseError

# The closer takes less than a validator does for these, and for their negations.
_STRICTER_FORMATS = ("email", "hostname")
_SECONDS_A_SCHEMA = 30


def check_seed(seed: int) -> bool:
    """Check every promise on one random schema. False if it was refused."""
    rng = Random(seed)
    schema = random_schema(rng)
    validator = promises.judge(schema)
    stricter = any(f'"format": "{name}"' in json.dumps(schema) for name in _STRICTER_FORMATS)
    values = [random_value(rng) for _ in range(60)]
    try:
        shape = closer.compile(schema)
    except closer.SchemaError as error:
        fitting = list(filter(validator.is_valid, values))
        if fitting and "no call can fit" in error.reason and not stricter:
            raise BrokenPromiseError(f"refused ({error}), but {fitting[0]!r} is valid") from None
        return False
    enforced = promises.judge(shape.enforced)
    generating = closer.compile(schema, extra_keys=False)
    for start in (shape.cursor(), generating.cursor(separators=promises.SEPARATORS)):
        for _ in range(3):
            cursor = start.copy()
            for fed in promises.walk(cursor, rng, 40):
                promises.check_position(cursor, fed, validator)
                promises.check_decision(cursor, fed)
                if rng.random() < 0.1:
                    promises.check_every_byte(cursor, fed)
            values.append(json.loads(cursor.close().text))
    for value in values:
        verdicts = [promises.accepts(shape, promises.spelled(value)), enforced.is_valid(value)]
        valid = validator.is_valid(value)
        if verdicts != [valid, valid] and not (stricter and valid and verdicts[1]):
            raise BrokenPromiseError(f"the cursor and `enforced` say {verdicts} of {value!r}")
    return True


def fuzz(seconds: float = 60, first_seed: int = 0) -> None:
    """Check random schemas for this much CPU time, and print each seed that fails."""
    compiled = failed = 0
    signal.signal(signal.SIGVTALRM, _too_slow)
    for seed in count(first_seed):
        if time.process_time() >= seconds:
            break
        signal.setitimer(signal.ITIMER_VIRTUAL, _SECONDS_A_SCHEMA)
        try:
            compiled += check_seed(seed)
        except Exception as error:
            failed += 1
            print(
                f"seed {seed}: {error!r}\n  {json.dumps(random_schema(Random(seed)))}", flush=True
            )
    print(f"{seed - first_seed} schemas, {compiled} compiled and walked, {failed} failed")
    raise typer.Exit(bool(failed))


def _too_slow(*_: object) -> None:
    raise TimeoutError(f"over {_SECONDS_A_SCHEMA} s")


if __name__ == "__main__":
    typer.run(fuzz)
