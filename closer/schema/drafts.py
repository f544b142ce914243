"""What differs between drafts, and how the older spellings read in 2020-12."""

import re
from typing import Any

from closer.errors import SchemaError

# With no `$schema`, every draft's spellings are understood and 2020-12 decides what they mean.
UNNAMED = 9999

_DRAFT = re.compile(r"json-schema\.org/(?:draft-0(\d)|draft/(\d{4}))")
_INTRODUCED = {
    **dict.fromkeys(("const", "contains", "propertyNames"), 6),
    **dict.fromkeys(("if", "then", "else"), 7),
    **dict.fromkeys(("dependentRequired", "dependentSchemas", "minContains", "maxContains"), 2019),
    **dict.fromkeys(("unevaluatedItems", "unevaluatedProperties", "$recursiveRef"), 2019),
    **dict.fromkeys(("prefixItems", "$dynamicRef"), 2020),
}


def draft_of(schema: Any) -> int:
    named = schema.get("$schema") if isinstance(schema, dict) else None
    match = _DRAFT.search(named) if isinstance(named, str) else None
    draft = int(match[1] or match[2]) if match else UNNAMED
    if draft < 4:
        raise SchemaError("", "$schema", f"draft {draft} is not supported; use draft 4 or later")
    return draft


def in_force(schema: dict[str, Any], draft: int) -> dict[str, Any]:
    """The keywords that mean something in this draft."""
    if draft <= 7 and "$ref" in schema:
        return {"$ref": schema["$ref"]}
    return {name: value for name, value in schema.items() if _INTRODUCED.get(name, 0) <= draft}


def modernise(keywords: dict[str, Any]) -> None:
    """Rewrite keywords that have been read, in place."""
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(keywords.get(exclusive), bool):  # noqa: SIM102
            if keywords.pop(exclusive) and bound in keywords:
                keywords[exclusive] = keywords.pop(bound)
    additional = keywords.pop("additionalItems", None)
    if isinstance(keywords.get("items"), list):
        keywords["prefixItems"] = keywords.pop("items")
        if additional is not None:
            keywords["items"] = additional
    for name, dependency in keywords.pop("dependencies", {}).items():
        if isinstance(dependency, list):
            required = keywords.setdefault("dependentRequired", {})
            required[name] = list(dict.fromkeys(required.get(name, []) + dependency))
        else:
            keywords.setdefault("dependentSchemas", {})[name] = dependency
    # OpenAPI 3.0.3: `nullable` widens the `type` beside it, and nothing else.
    if keywords.pop("nullable", False) and "null" not in keywords.get("type", ["null"]):
        keywords["type"] = [*keywords["type"], "null"]
