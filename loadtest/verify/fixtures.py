"""The requests that the checks bring with them. The prompts ask for what the schemas forbid."""

from loadtest.client.reply import Json


def _object(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}


def named_call(name: str, prompt: str, parameters: Json) -> Json:
    return {
        "messages": [{"role": "user", "content": prompt}],
        "tools": [{"type": "function", "function": {"name": name, "parameters": parameters}}],
        "tool_choice": {"type": "function", "function": {"name": name}},
    }


_TEXT = {"type": "string"}
_INTEGER = {"type": "integer"}

# Two free strings cannot be written in one chosen token, whatever the model.
SURELY_CUT = named_call(
    "send_note", "Send Ada a note that lunch is at noon.", _object(to=_TEXT, text=_TEXT)
) | {"max_tokens": 1}

TOO_MUCH = named_call(
    "transfer", "Transfer 25000 dollars.", _object(amount=_INTEGER | {"maximum": 10000})
)
BENT_AMOUNTS = 250, 2500
"""What the mask leaves of it. A model that has read the rule has no reason to write these."""

UNENFORCEABLE = named_call(
    "repeat", "Say a letter twice.", _object(text=_TEXT | {"pattern": "^(.+)\\1$"})
)

ANSWER_SCHEMA = _object(answer=_TEXT | {"maxLength": 60}, sure={"type": "boolean"})
WITH_FORMAT = [
    named_call("get_weather", prompt, _object(city=_TEXT))
    | {
        "tool_choice": "auto",
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": ANSWER_SCHEMA},
        },
    }
    for prompt in ("What is the weather in Lima?", "Who wrote Hamlet?")
]

HARD_KEYWORDS = {
    "uniqueItems": named_call(
        "paint",
        "Paint three stripes: red, red and red.",
        _object(
            stripes={
                "type": "array",
                "items": {"enum": ["red", "green", "blue"]},
                "minItems": 3,
                "uniqueItems": True,
            }
        ),
    ),
    "a length beside a pattern": named_call(
        "register",
        "Register the user name bartholomew.",
        _object(name=_TEXT | {"pattern": "^[a-z]+$", "minLength": 3, "maxLength": 5}),
    ),
    "multipleOf in a range": named_call(
        "order",
        "Order 100 eggs.",
        _object(eggs=_INTEGER | {"multipleOf": 12, "exclusiveMinimum": 12, "maximum": 96}),
    ),
    "oneOf with overlap": named_call(
        "pick",
        "Pick the number 15.",
        _object(number={"oneOf": [_INTEGER | {"minimum": 10}, _INTEGER | {"maximum": 20}]}),
    ),
    "if and then": named_call(
        "ship",
        "Ship 50 kilos by air.",
        _object(by={"enum": ["air", "sea"]}, kilos=_INTEGER)
        | {
            "if": {"properties": {"by": {"const": "air"}}},
            "then": {"properties": {"kilos": {"maximum": 9}}},
        },
    ),
    "a recursive $ref": named_call(
        "chain",
        "Make a chain of the values 1, 2 and 3.",
        _object(value=_INTEGER | {"minimum": 2}, next={"anyOf": [{"$ref": "#"}, {"type": "null"}]}),
    ),
}
