import pytest

from loadtest.grading.leaks import leaks_protocol

TOOLS = [{"function": {"name": "math.add"}}]


@pytest.mark.parametrize(
    "text",
    [
        'Sure. <tool_call>\n{"na',
        "[TOOL_CALLS]math.add",
        '```json\n{"name": "math.add", "arguments": {}}\n```',
        "{'arguments': {}, 'name': 'math.add'}",
        "[math.add(a=1)]",
        "commentary to=functions.math.add json{",
    ],
)
def test_a_call_in_the_text_is_a_leak(text):
    assert leaks_protocol(text, TOOLS)


@pytest.mark.parametrize("cut", [False, True])
@pytest.mark.parametrize(
    "text", ["", " \n", "I could use math.add(a, b).", '{"name": "Ada"}', "mathXadd(1)", "to"]
)
def test_prose_and_other_json_are_not(text, cut):
    assert not leaks_protocol(text, TOOLS, cut=cut)


@pytest.mark.parametrize("text", ["<tool", "[", '[\n  {"', '{"name": "ma'])
def test_the_start_of_a_call_is_a_leak_only_if_the_reply_was_cut(text):
    assert leaks_protocol(text, TOOLS, cut=True)
    assert not leaks_protocol(text, TOOLS)
