"""The variables that a request sets in the chat template."""

from collections.abc import Mapping
from typing import Any, get_args

from serve.errors import ApiError, StartupError
from serve.model.habits import ASK
from serve.model.template import Template
from serve.request import ReasoningEffort, Request

_EFFORTS: tuple[str, ...] = get_args(ReasoningEffort)
_USUAL_EFFORTS = ("low", "medium", "high")
_SWITCHES = ("enable_thinking", "thinking")  # Each family reads one of these.


class TemplateOptions:
    def __init__(self, template: Template, defaults: Mapping[str, Any]) -> None:
        if reserved := sorted(template.reserved.intersection(defaults)):
            raise StartupError(f"template_defaults: {reserved[0]!r} is set by the server")
        self._reserved = template.reserved
        self._defaults = defaults
        # A template that checks nothing would tell the model a level that it never learnt.
        named = [e for e in _EFFORTS if f"'{e}'" in template.source.replace('"', "'")]
        self._efforts = [
            effort
            for effort in _EFFORTS
            if effort in (*_USUAL_EFFORTS, *named)
            and template.probe([ASK], [], reasoning_effort=effort)
        ]

    def of(self, request: Request) -> dict[str, Any]:
        given = request.template_options
        if reserved := sorted(self._reserved.intersection(given)):
            raise ApiError(
                f"chat_template_kwargs: {reserved[0]!r} is set by the server; leave it out",
                "chat_template_kwargs",
            )
        options: dict[str, Any] = {}
        if effort := request.reasoning_effort:
            options = dict.fromkeys(_SWITCHES, effort != "none")
            if self._efforts:
                options["reasoning_effort"] = self._nearest(effort)
        for switch in given.keys() & _SWITCHES:
            options |= dict.fromkeys(_SWITCHES, given[switch])
        return {**self._defaults, **options, **given}

    def _nearest(self, effort: str) -> str:
        def distance(known: str) -> tuple[bool, int]:
            turns_off = known == "none" and effort != "none"
            return turns_off, abs(_EFFORTS.index(known) - _EFFORTS.index(effort))

        return min(self._efforts, key=distance)
