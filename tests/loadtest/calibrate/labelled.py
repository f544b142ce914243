"""Labelled decisions whose true calibration is known."""

import json
import math
import random
from pathlib import Path

from loadtest.calibrate.decisions import Decision


def record(probabilities, kind="tool", **more):
    """As the server writes one, with a probed mass of a half."""
    options = [
        {"value": value, "logprob": math.log(p / 2), "posterior": p}
        for value, p in probabilities.items()
    ]
    chosen = max(probabilities, key=probabilities.get)
    head = {"call": 0, "pointer": None, "kind": kind, "chosen": chosen, "probed_mass": 0.5}
    return head | {"options": options} | more


def repeated(confidence, right, wrong, **more):
    labels = ["a"] * right + ["b"] * wrong
    return [record({"a": confidence, "b": 1 - confidence}, label=x, **more) for x in labels]


def overconfident(count, temperature, seed=0, **more):
    """Labels follow the posteriors at `temperature`."""
    draw = random.Random(seed)
    lines = []
    for _ in range(count):
        truth = [math.exp(draw.gauss(0, 1.5)) for _ in range(draw.randint(2, 5))]
        names = list("abcde"[: len(truth)])
        said = [weight**temperature for weight in truth]
        posteriors = {name: weight / sum(said) for name, weight in zip(names, said, strict=True)}
        lines.append(record(posteriors, label=draw.choices(names, truth)[0], **more))
    return lines


def parsed(lines):
    return [Decision.model_validate({"case": n} | line) for n, line in enumerate(lines)]


def write(lines, name="in.jsonl"):
    Path(name).write_text("".join(json.dumps(line) + "\n" for line in lines))
    return name


def choice(records, tool=None, arguments=None):
    function = {"name": tool, "arguments": json.dumps(arguments or {})}
    calls = [{"id": "1", "type": "function", "function": function}] if tool else None
    message = {"role": "assistant", "content": None, "tool_calls": calls}
    return {"index": 0, "message": message, "finish_reason": "stop", "choice_logprobs": records}
