"""Are these the right calls? The rule is the Berkeley Function Calling Leaderboard's."""

import json
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from loadtest.client.reply import Call
from loadtest.grading.cases import Accepted, ExpectedCall

_IGNORED_IN_STRINGS = re.compile(r"[ ,./\-_*^]")
_MAY_BE_LEFT_OUT = ""


def are_correct(calls: Sequence[Call], expected: Sequence[ExpectedCall]) -> bool:
    """Whether the calls pair off with the expected ones, in any order."""
    return len(calls) == len(expected) and are_among(calls, expected)


def are_among(calls: Sequence[Call], expected: Sequence[ExpectedCall]) -> bool:
    """Whether each call can be given an expected one of its own."""
    fits = [[i for i, wanted in enumerate(expected) if _is_right(call, wanted)] for call in calls]
    holder: dict[int, int] = {}

    # Bipartite matching: a greedy pairing could give away the only label that a later call fits.
    def place(call: int, tried: set[int]) -> bool:
        for label in fits[call]:
            if label not in tried:
                tried.add(label)
                if label not in holder or place(holder[label], tried):
                    holder[label] = call
                    return True
        return False

    return all(place(call, set()) for call in range(len(calls)))


def are_right_tools(calls: Sequence[Call], expected: Sequence[ExpectedCall]) -> bool:
    """Whether each expected tool is called as often as expected, whatever the arguments."""
    return sorted(call.name for call in calls) == sorted(n for call in expected for n in call)


def is_right_answer(answer: Any, accepted: Accepted) -> bool:
    """Whether an object has an accepted value under each labelled key. Other keys are free."""
    return isinstance(answer, dict) and _is_accepted(
        {key: value for key, value in answer.items() if key in accepted}, accepted
    )


def _is_right(call: Call, expected: ExpectedCall) -> bool:
    try:
        arguments = json.loads(call.arguments)
    except (ValueError, RecursionError):
        return False
    return call.name in expected and _is_accepted(arguments, expected[call.name])


def _is_accepted(given: Any, accepted: Accepted) -> bool:
    if not isinstance(given, dict) or not given.keys() <= accepted.keys():
        return False
    return all(
        any(_equals(given[key], value) for value in values)
        if key in given
        else _MAY_BE_LEFT_OUT in values
        for key, values in accepted.items()
    )


def _equals(given: Any, label: Any) -> bool:
    match label:
        case str():
            return isinstance(given, str) and _plain(given) == _plain(label)
        case list():
            same_length = isinstance(given, list) and len(given) == len(label)
            return same_length and all(map(_equals, given, label))
        case dict():
            # A nested object lists accepted values for its keys too, or gives the only one.
            accepted = {k: v if isinstance(v, list) else [v] for k, v in label.items()}
            return _is_accepted(given, accepted)
        case _:
            return bool(given == label) and isinstance(given, bool) == isinstance(label, bool)


def _plain(text: str) -> str:
    return _IGNORED_IN_STRINGS.sub("", unicodedata.normalize("NFC", text)).lower()
