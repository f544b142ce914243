"""Lets `callseal serve` take a command line that was written for `vllm serve`.

The words are respelt before they are parsed. Flags that nothing here knows are the engine's."""

import difflib
import json
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

import typer
import yaml
from typer.core import TyperCommand

from serve.errors import StartupError
from serve.settings.checks import KEYS
from serve.settings.vllm_front_end import FLAGS, Flag, find_flag, refusal

_RENAMED = {"--api-server-count": "--ingress-replicas"}
_WITHOUT_NO_FORM = {"aggregate-engine-logging", "data-parallel-multi-port-external-lb"}
_ONLY_IN_OUR_FILES = {"version", *KEYS} - {
    *(name[2:].replace("-", "_") for name in FLAGS),
    "tensor_parallel_size",
}


class ServeCommand(TyperCommand):
    ignore_unknown_options = True

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own = {name for each in self.params for name in each.opts if name.startswith("--")}
        return super().parse_args(ctx, _respelt(_with_vllms_file(args), own))


def _respelt(words: Sequence[str], own: Collection[str]) -> list[str]:
    """Mapped flags move to the front, since they may have stood after `--`."""
    model: list[str] = []
    mapped: list[str] = []
    rest: list[str] = []
    has_model_flag = any(word.partition("=")[0] == "--model" for word in words)
    left = deque(words)
    while left:
        word = left.popleft()
        name = word.partition("=")[0]
        if name in ("-h", "--help"):
            return ["--help"]
        if (name in own and name not in FLAGS) or not (found := find_flag(word)):
            if "--" not in rest:
                _refuse_near_miss(name, own)
            rest.append(word)
            continue
        flag, negated = found
        # In `--api-key KEY MODEL`, the last word is no second key.
        has_model = has_model_flag or _has_argument(rest)
        values = _take_values(flag, word, left, has_model or flag.name != "--api-key")
        if flag.kind == "refused" and not negated and values != [flag.default]:
            raise StartupError(refusal(flag))
        if flag.kind != "mapped":
            typer.echo(f"{name} has no effect: {flag.says}.", err=True)
        elif flag.name == "--model":
            model = values
        elif not negated:
            mapped += _as_our_flags(flag, name, values)
    if model and rest and not rest[0].startswith("-"):
        raise StartupError(f"both {rest[0]} and --model {model[0]} name the model; keep one")
    return [*model, *mapped, *rest]


def _has_argument(words: list[str]) -> bool:
    """Whether one of them is neither a flag nor the value of one."""
    return any(
        not word.startswith("-") and (not before.startswith("-") or "=" in before)
        for before, word in pairwise(["", *words])
    )


def _take_values(flag: Flag, word: str, left: deque[str], greedy: bool) -> list[str]:
    if flag.takes == "nothing":
        if "=" in word:
            raise StartupError(f"{flag.name} takes no value")
        return []
    if "=" in word:
        return [word.partition("=")[2]]
    if not left or left[0].startswith("--"):
        raise StartupError(f"{flag.name} needs a value")
    values = [left.popleft()]
    while flag.takes == "many" and greedy and left and not left[0].startswith("-"):
        values.append(left.popleft())
    return values


def _as_our_flags(flag: Flag, spelling: str, values: list[str]) -> list[str]:
    if key := spelling.partition(".")[2]:  # vLLM's way to give one key of a JSON object.
        return [f"--set={flag.says}.{key}={values[0]}"]
    if flag.name == "--api-key":
        return [f"--api-key={values[0]}", *(f"--more-api-keys={key}" for key in values[1:])]
    name = _RENAMED.get(flag.name, flag.name)
    return [f"{name}={value}" for value in values] or [name]


def _refuse_near_miss(name: str, own: Collection[str]) -> None:
    """A misspelt flag of ours would pass for the engine's, and be refused much later."""
    ours_alone = set(own) - {"--tensor-parallel-size"}
    close = difflib.get_close_matches(name, ours_alone, n=1, cutoff=0.85)
    if name.startswith("--") and name not in own and close:
        raise StartupError(f"there is no flag {name}; did you mean {close[0]}?")


def _with_vllms_file(words: list[str]) -> list[str]:
    """The flags in a `--config` file of vLLM's go before the others, which therefore win."""
    for index, word in enumerate(takewhile(lambda word: word != "--", words)):
        name, equals, path = word.partition("=")
        end = index + (1 if equals else 2)
        if name == "--config" and (flags := _read_vllms_file(path or words[:end][-1])):
            rest = words[:index] + words[end:]
            model = list(takewhile(lambda word: not word.startswith("-"), rest[:1]))
            if model:
                flags.pop("model", None)
            return [*model, *_as_words(flags), *rest[len(model) :]]
    return words


def _read_vllms_file(path: str) -> dict[str, Any] | None:
    """It is known by a key with a dash. Any other file is read as ours, and judged there."""
    try:
        document = yaml.safe_load(Path(path).read_bytes())
    except (OSError, yaml.YAMLError, ValueError, KeyError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    flags = {str(key): value for key, value in document.items()}
    is_ours = any(key.replace("-", "_") in _ONLY_IN_OUR_FILES for key in flags)
    return flags if not is_ours and any("-" in key for key in flags) else None


def _as_words(flags: dict[str, Any]) -> Iterator[str]:
    for key, value in flags.items():
        found = find_flag(f"--{key}")
        takes_json = found and found[0].takes == "one" and isinstance(value, list)
        if isinstance(value, bool):
            if value or key.replace("_", "-") not in _WITHOUT_NO_FORM:
                yield f"--{key}" if value else f"--no-{key}"
        elif isinstance(value, dict) or takes_json:
            yield f"--{key}={json.dumps(value, default=str)}"
        elif isinstance(value, list) and value:
            yield f"--{key}"
            yield from (json.dumps(each) if isinstance(each, dict) else str(each) for each in value)
        elif value != []:
            yield f"--{key}={value}"
