"""Decides what follows an override, and tells the model which rule its value broke."""

import json
from dataclasses import replace

from serve.decode.overrides.breaches import Breach
from serve.decode.overrides.verdict import Verdict
from serve.decode.plan import Plan, Target
from serve.errors import ApiError
from serve.events import Usage
from serve.request import Message, PastCall, Rejection, Request, Sent

_LONGEST_QUOTED = 200
_LONGEST_RULE = 2000
_TO_CALL_AGAIN = "Call again only if an allowed value means the same. Otherwise tell the user."
_TO_ANSWER_AGAIN = "Answer again, and keep to the schema."


class OverriddenError(Exception):
    """Ends an attempt at a reply. Its last document is not delivered."""

    def __init__(self, target: Target, verdict: Verdict) -> None:
        self.target = target
        self.verdict = verdict
        self.spent = Usage()
        """By this attempt and those before it."""

    def may_retry(self, plan: Plan, sent: Sent) -> bool:
        """After a second try, only a reply that needs no further document can go on."""
        if self.target.on_override != "retry" or self.target.eager:
            return False
        if plan.request.prompts:  # With no chat template, there is no way to tell the model.
            return False
        if plan.request.extras.token_ids:  # They would not be what followed the prompt's.
            return False
        return not sent.rejections or bool(sent.calls) or not plan.needs_document

    @property
    def rejection(self) -> Rejection:
        tool, problems = self.target.tool, self._problems
        told = (
            f"Error: the call was not made. {problems} {_TO_CALL_AGAIN}"
            if tool
            else f"That answer was refused. {problems} {_TO_ANSWER_AGAIN}"
        )
        return Rejection(tool, self.verdict.wanted, told)

    @property
    def refusal(self) -> ApiError:
        tool, problems = self.target.tool, self._problems
        what = f'the call to "{tool}"' if tool else "the formatted answer"
        message = (
            f"{what} was not delivered, since its schema forbids what the model meant. {problems} "
            'Widen the schema, or send on_override "force" to get a value that fits it'
        )
        return ApiError(message, "on_override", "value_overridden", status=422)

    @property
    def _problems(self) -> str:
        return " ".join(map(_problem, vetoes(self.target, self.verdict)))


def vetoes(target: Target, verdict: Verdict) -> list[Breach]:
    """In a formatted answer, an enum is a choice among what is offered."""
    if target.on_override == "force":
        return []
    offered = () if target.tool else ("enum", "const")
    return [breach for breach in verdict.breaches if breach.override.keyword not in offered]


def after_rejections(request: Request, sent: Sent) -> Request:
    """The request for the next attempt. Its reply begins with what the client already has."""
    messages = []
    for number, (tool, document, told) in enumerate(sent.rejections):
        if tool is None:
            messages += [Message("assistant", document), Message("user", told)]
        else:
            call = PastCall(f"rejected-{number}", tool, document)
            messages += [
                Message("assistant", "", calls=(call,)),
                Message("tool", told, answers_call=call.id),
            ]
    request = request.adding(*messages)
    in_text = len(sent.rejections) > 1
    return replace(request, tool_choice="none", named_tool=None) if in_text else request


def _problem(breach: Breach) -> str:
    override, rule, _ = breach
    place, wanted = override.pointer or "The value", _shortened(override.wanted, _LONGEST_QUOTED)
    if rule is None:
        return f"{place} takes no value, so leave it out."
    broken = _shortened(json.dumps(rule, ensure_ascii=False), _LONGEST_RULE)
    return f"{place} cannot be {wanted}: the rule is {broken if rule else override.keyword}."


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
