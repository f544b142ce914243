"""The built-in tools: as many as are asked for, the same in every run."""

import random

from loadtest.client.reply import Json

_VERBS = ("create", "update", "archive", "share", "review", "schedule", "export")
_NOUNS = ("ticket", "invoice", "meeting", "release", "order", "report", "alert", "note", "poll")

_SHORT_STRINGS: Json = {
    "title": {"type": "string", "maxLength": 40},
    "owner": {"type": "string", "maxLength": 20},
    "city": {"type": "string"},
    "slug": {"type": "string", "pattern": "^[a-z][a-z0-9-]*$"},
}
_LONG_STRING: Json = {"summary": {"type": "string", "maxLength": 200}}
_OTHERS: Json = {
    "count": {"type": "integer", "minimum": 1, "maximum": 500},
    "amount": {"type": "number"},
    "priority": {"enum": ["low", "normal", "high"]},
    "notify": {"type": "boolean"},
    "labels": {"type": "array", "items": {"type": "string"}, "maxItems": 5},
}


def generate_tools(count: int) -> list[Json]:
    """The first takes three bounded strings. One in ten has a string with a long bound."""
    return [_tool(index) for index in range(count)]


def _tool(index: int) -> Json:
    # The lists' lengths are coprime, so that a lap goes through every pair.
    verb, noun = _VERBS[index % len(_VERBS)], _NOUNS[index % len(_NOUNS)]
    lap = index // (len(_VERBS) * len(_NOUNS))
    chance = random.Random(index)
    if index == 0:
        properties = {key: _SHORT_STRINGS[key] for key in ("title", "owner")} | _LONG_STRING
    else:
        strings = _SHORT_STRINGS if index % 10 else _LONG_STRING
        properties = dict(chance.choice(list(group.items())) for group in (strings, _OTHERS))
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    function = {
        "name": f"{verb}_{noun}{lap or ''}",
        "description": f"{verb.capitalize()} one {noun}.",
        "parameters": parameters | {"additionalProperties": False},
    }
    return {"type": "function", "function": function}
