"""Writes subschemas back as one plain JSON Schema, for an independent validator."""

from copy import deepcopy
from typing import Any

from closer.schema.subschema import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, Subschema

DRAFT = "https://json-schema.org/draft/2020-12/schema"


def render(root: Subschema) -> dict[str, Any]:
    """The same assertions in the same places, with the targets of references under `$defs`."""
    names: dict[Subschema, str] = {}
    targets: list[Subschema] = []

    def refer(target: Subschema) -> str:
        if target is root:
            return "#"
        if target not in names:
            names[target] = str(len(names))
            targets.append(target)
        return f"#/$defs/{names[target]}"

    def nested(child: Subschema, parent: Subschema) -> Any:
        # A dynamic reference was read as one more branch of allOf, and may lead anywhere.
        inside = child.pointer.startswith(parent.pointer + "/") and child.number > parent.number
        return write(child) if inside else {"$ref": refer(child)}

    def write(subschema: Subschema) -> Any:
        if subschema.never:
            return False
        schema: dict[str, Any] = {}
        for keyword, held in subschema.keywords.items():
            if keyword == "$ref":
                schema[keyword] = refer(held)
            elif keyword in ONE_SCHEMA:
                schema[keyword] = nested(held, subschema)
            elif keyword in SCHEMA_MAPS:
                schema[keyword] = {name: nested(child, subschema) for name, child in held.items()}
            elif keyword not in SCHEMA_LISTS:
                schema[keyword] = (
                    held[0] if keyword == "type" and len(held) == 1 else deepcopy(held)
                )
            elif held:
                schema[keyword] = [nested(child, subschema) for child in held]
        return schema

    schema = {"$schema": DRAFT, **write(root)}
    definitions = {names[target]: write(target) for target in targets}
    return {**schema, "$defs": definitions} if definitions else schema
