"""Past each stated limit comes a refusal that names it, within a small amount of memory."""

import json
import subprocess
import sys

CAPPED = """
import json, resource, sys
import closer
resource.setrlimit(resource.RLIMIT_AS, (600 * 2**20,) * 2)
for line in sys.stdin:
    try:
        closer.compile(json.loads(line))
        print("compiled")
    except closer.SchemaError as error:
        print(error.reason)
"""


def chain(link, length):
    links = {str(n + 1): link({"$ref": f"#/$defs/{n}"}) for n in range(length)}
    return {"$ref": f"#/$defs/{length}", "$defs": {"0": {"type": "integer"}, **links}}


def nested(levels):
    return {"items": nested(levels - 1)} if levels else {}


def doubled(inner):
    return {"type": "object", "properties": {"a": inner, "b": inner}, "required": ["a", "b"]}


def either_key(n):
    return {"anyOf": [{"required": [f"a{n}"]}, {"required": [f"b{n}"]}]}


BOMBS = [
    ({"enum": list(range(300_000))}, "200,000 JSON values"),
    ({"properties": {"a" * 10**6: {"allOf": [{}] * 10_000}}}, "32,000,000 characters"),
    (nested(250), "200 levels"),
    (chain(lambda inner: inner, 100), "over 64 deep"),
    (chain(doubled, 40), "65,536 bytes"),
    (chain(lambda inner: {"type": "array", "items": inner, "minItems": 1}, 65), "over 64 deep"),
    ({"minLength": 10**9}, "65,536 bytes"),
    ({"minItems": 10**9}, "65,536 bytes"),
    ({"minProperties": 10**9}, "65,536 bytes"),
    ({"allOf": [either_key(n) for n in range(30)]}, "1,024 alternatives"),
    ({"allOf": [{"contains": {"multipleOf": n}} for n in (2, 3, 5, 7, 11, 13, 17)]}, "over 6"),
    ({"patternProperties": {c: {"type": "null"} for c in "abcdefghijklmnop"}}, "1,000,000 steps"),
    ({"pattern": "a[ab]{30}$"}, "too large an automaton"),
    ({"pattern": "(x{1000}){1000}"}, "too large an automaton"),
    ({"pattern": r"\p{L}" * 3000}, "too many Unicode properties"),
    ({"pattern": "".join(rf"\p{{Og{'_' * n}ham}}" for n in range(51))}, "1,000,000 steps"),
    ({"pattern": "a" * 30_000}, "20,000 characters"),
    (chain(lambda inner: {"allOf": [inner, inner]}, 30), "compiled"),
]


def test_bombs_are_refused_under_a_memory_cap():
    schemas = "\n".join(json.dumps(schema) for schema, _ in BOMBS)
    output = subprocess.check_output([sys.executable, "-c", CAPPED], input=schemas, text=True)
    for reason, (_, limit) in zip(output.splitlines(), BOMBS, strict=True):
        assert limit in reason
