"""The guarantee, as one check that every model must pass."""

import pytest

from tests.support.apis import ask
from tests.support.chat import (
    CLOSE,
    WEATHER,
    assert_executable,
    chosen_tokens,
    essence,
    named,
    user,
)

every_budget = pytest.mark.parametrize("budget", [1, 2, 3, 5, 8, 16, 64])
required_and_named = pytest.mark.parametrize(
    "tool_choice", ["required", named(WEATHER)], ids=["required", "named"]
)


def check_rung(stack, budget, tool_choice):
    body = {
        "messages": user("What is the weather in Paris, in celsius?"),
        "tools": [WEATHER],
        "tool_choice": tool_choice,
        "max_tokens": budget,
        "temperature": 0,
        "extra_body": CLOSE,
    }
    buffered, streamed = stack.buffered(**body), stack.streamed(**body)
    (choice,) = buffered["choices"]
    assert_executable(choice, [WEATHER])
    assert essence(streamed) == essence(buffered)
    assert chosen_tokens(buffered) <= budget
    assert ("closure" in choice) == (choice["finish_reason"] == "length")
    return choice


async def check_api_rung(http, api, messages, budget, tool_choice):
    body = {"tools": [WEATHER], "tool_choice": tool_choice, "max_tokens": budget, "temperature": 0}
    outcome = await ask(http, api, messages=messages, **body, **CLOSE)
    outcome.assert_executable([WEATHER])
    assert outcome.chosen_tokens <= budget
    assert (outcome.closure is not None) == outcome.cut
    return outcome
