"""The variables that a request sets in the chat template."""

from collections.abc import Mapping
from itertools import groupby
from typing import Any, get_args

from serve.errors import ApiError, StartupError
from serve.model.capabilities import ASK
from serve.model.template import SWITCHES, Template
from serve.request import ReasoningEffort, Request

_EFFORTS: tuple[str, ...] = get_args(ReasoningEffort)
_USUAL_EFFORTS = ("low", "medium", "high")
_EFFORT_VARIABLES = ("reasoning_effort", "thinking_effort")
_MODES = {True: "enabled", False: "disabled"}  # MiniMax M3 has these in place of a switch.
_NO_LEVEL = "unheard"


class TemplateOptions:
    def __init__(self, template: Template, defaults: Mapping[str, Any]) -> None:
        if reserved := sorted(template.reserved.intersection(defaults)):
            raise StartupError(f"template_defaults: {reserved[0]!r} is set by the server")
        self._reserved = template.reserved
        self._defaults = defaults
        on, off = (template.probe([ASK], [], thinking_mode=mode) for mode in _MODES.values())
        self._has_modes = bool(on and off) and on != off
        levels = ((variable, _levels(template, variable)) for variable in _EFFORT_VARIABLES)
        self._variable, self.efforts = next((each for each in levels if each[1]), ("", []))

    def of(self, request: Request) -> dict[str, Any]:
        given = request.template_options
        if reserved := sorted(self._reserved.intersection(given)):
            raise ApiError(
                f"chat_template_kwargs: {reserved[0]!r} is set by the server; leave it out",
                "chat_template_kwargs",
            )
        options: dict[str, Any] = {}
        if effort := request.reasoning_effort:
            options = dict.fromkeys(SWITCHES, effort != "none")
            if self.efforts:
                options[self._variable] = self._nearest(effort)
        for switch in given.keys() & SWITCHES:
            options |= dict.fromkeys(SWITCHES, given[switch])
        options = {**self._defaults, **options, **given}
        for switch in options.keys() & SWITCHES if self._has_modes else ():
            options["thinking_mode"] = given.get("thinking_mode", _MODES[bool(options[switch])])
        return options

    def _nearest(self, effort: str) -> str:
        def distance(known: str) -> tuple[bool, int]:
            turns_off = known == "none" and effort != "none"
            return turns_off, abs(_EFFORTS.index(known) - _EFFORTS.index(effort))

        return min(self.efforts, key=distance)


def _levels(template: Template, variable: str) -> list[str]:
    """The efforts that mean to the template what they say. Empty if it reads none."""

    def prompt(effort: str) -> str:
        return template.probe([ASK], [], **dict.fromkeys(SWITCHES, True), **{variable: effort})

    prompts = {effort: prompt(effort) for effort in (*_EFFORTS, _NO_LEVEL)}
    if len(set(prompts.values())) == 1:
        return []
    named = {effort for effort in _EFFORTS if f"'{effort}'" in template.source.replace('"', "'")}
    # A template that checks nothing would tell the model a level that it never learnt.
    repeats = _NO_LEVEL in prompts[_NO_LEVEL].lower()
    taken = [e for e in _EFFORTS if prompts[e] and (not repeats or e in (*_USUAL_EFFORTS, *named))]
    # Unknown levels get its default, which may lie on the far side of a level that it knows.
    runs = [list(run) for _, run in groupby(taken, prompts.get)]
    runs.sort(key=lambda run: (not named.isdisjoint(run), len(run)))
    best = {prompts[run[0]]: run for run in runs}
    return [effort for effort in taken if effort in best[prompts[effort]]]
