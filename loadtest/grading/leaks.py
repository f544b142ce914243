"""Finds a tool call that reached the client as text."""

import re
from collections.abc import Sequence

from loadtest.client.reply import Json
from loadtest.grading.validity import name_of

_MARKERS = (
    "<tool_call>",
    "</tool_call>",
    "<tool_calls>",
    "<function_call>",
    "<function=",
    "<|tool_call",
    "<|python_tag|>",
    "<｜tool▁call",
    "<minimax:tool_call>",
    "[TOOL_CALLS]",
    "<|channel|>commentary",
)
_CALL_IN_JSON = '{"name":"'


def leaks_protocol(content: str, tools: Sequence[Json], *, cut: bool = False) -> bool:
    """Whether `content` holds a call's markup. If it was `cut`, the start of some is enough."""
    if any(marker in content for marker in _MARKERS):
        return True
    names = [name_of(tool) for tool in tools]
    offered = "|".join(map(re.escape, names))
    as_json = rf"""["'](name|function|tool)["']\s*:\s*["']({offered})["']"""
    as_harmony = rf"\bto=functions\.({offered})"
    as_python = rf"\A\s*\[?({offered})\("
    if re.search(f"{as_json}|{as_harmony}|{as_python}", content):
        return True
    if not cut:
        return False
    calls = [f'{bracket}{_CALL_IN_JSON}{name}"' for name in names for bracket in ("", "[")]
    start = "".join(content.split())
    return bool(start) and any(whole.startswith(start) for whole in (*_MARKERS, *calls))
