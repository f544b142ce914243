"""What differs between drafts, and how the older spellings read in 2020-12."""

import re
from typing import Any

from closer.errors import InexactError, SchemaError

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
    keywords = {name: value for name, value in schema.items() if _INTRODUCED.get(name, 0) <= draft}
    if draft not in (6, 7):
        keywords.pop("contentEncoding", None)
        keywords.pop("contentMediaType", None)
    return keywords


def content_patterns(keyword: str, value: Any) -> list[str]:
    """Validators of drafts 6 and 7 check encoded content. Later drafts made it a note."""
    if keyword == "contentMediaType":
        if value == "application/json":
            raise InexactError("asks for JSON inside a string; describe it with `type` instead")
    elif value in ("base64", "base64url"):
        digit = "[A-Za-z0-9+/]" if value == "base64" else r"[A-Za-z0-9_\-]"
        return [f"^(?:{digit}{{4}})*(?:{digit}[AQgw]==|{digit}{{2}}[AEIMQUYcgkosw048]=)?$"]
    elif value == "base16":
        return ["^(?:[0-9A-Fa-f]{2})*$"]
    elif value in ("base32", "base32hex"):
        raise InexactError(f"{value} is not checked; write it as a pattern")
    return []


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


def apply_nullable(keywords: dict[str, Any]) -> bool:
    """OpenAPI 3.0.3: `nullable` widens the `type` beside it, and nothing else. True if it did."""
    widens = keywords.pop("nullable", False) and "null" not in keywords.get("type", ["null"])
    if widens:
        keywords["type"] = [*keywords["type"], "null"]
    return bool(widens)
