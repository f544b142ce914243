"""Schema in; out comes a shape, or a refusal."""

from typing import Any, Literal

from closer import work
from closer.algebra.declared_keys import DeclaredKeys
from closer.algebra.expansion import Expansion
from closer.algebra.linking import Linker
from closer.cursor.smallest import solve
from closer.diagnosis import explain
from closer.errors import SchemaError, UnsupportedError
from closer.limits import MAX_DEPTH, MAX_STEPS, Budget
from closer.schema.forms import TYPES
from closer.schema.reader import Reader
from closer.schema.subschema import Subschema
from closer.shape import Shape


def compile(
    schema: Any,
    *,
    extra_keys: bool = True,
    on_unsupported: Literal["error", "report"] = "error",
    root_type: str | None = None,
    free_form_root: bool = False,
    lenient: bool = False,
) -> Shape:
    """Compile a JSON Schema, or a pydantic model, or raise `SchemaError`.

    With `extra_keys=False`, an object that declares `properties` and says nothing of other keys
    takes only the keys that the schema names for it. Empty `properties` takes any key, except at
    the root, where it takes none unless `free_form_root` is set.
    With `on_unsupported="report"`, a keyword that cannot be enforced is listed in `unenforced`
    instead of being refused. `root_type` narrows the document to one JSON type.
    With `lenient`, a malformed keyword that has one meaning, such as `"type": "STRING"`, is read
    that way, and any other counts as one that cannot be enforced.
    """
    if on_unsupported not in ("error", "report"):
        raise ValueError(f'on_unsupported must be "error" or "report", not {on_unsupported!r}')
    if root_type is not None and root_type not in TYPES:
        raise ValueError(f"root_type must be one of {', '.join(TYPES)}, not {root_type!r}")
    if hasattr(schema, "model_json_schema"):
        schema = schema.model_json_schema()
    budget = Budget()
    reader = Reader(schema, budget, report=on_unsupported == "report", forgiving=lenient)
    root = _narrowed(reader, root_type) if root_type else reader.root
    while True:
        try:
            return work.limited(MAX_STEPS, _build, reader, root, budget, extra_keys, free_form_root)
        except UnsupportedError as error:
            if on_unsupported == "error" or not reader.leave_out(error.pointer, error.keyword):
                raise


def _narrowed(reader: Reader, root_type: str) -> Subschema:
    types = reader.root.keywords.get("type", TYPES)
    if types == [root_type]:
        return reader.root
    if root_type not in types and not {"integer", "number"} <= {root_type, *types}:
        reason = f"type is {' or '.join(types)}, not {root_type}; wrap the value or change it"
        raise SchemaError("", "type", reason)
    # References to the root must still mean the schema as it was written.
    return reader.add("", {"type": [root_type], "$ref": reader.root})


def _build(
    reader: Reader, schema: Subschema, budget: Budget, extra_keys: bool, free_form_root: bool
) -> Shape:
    declared = None if extra_keys else DeclaredKeys(reader, budget)
    linker = Linker(Expansion(reader, budget, declared), free_form_root=free_form_root)
    root = linker.link(frozenset({schema.number}))
    nodes = list(linker.nodes.values())
    syntax = solve(nodes, None, budget)
    if syntax.fitting(root, MAX_DEPTH):
        return Shape(nodes, syntax, schema, tuple(sorted(reader.unenforced)))
    if not extra_keys:
        # A schema that only undeclared keys can satisfy has said something of them after all.
        return _build(reader, schema, budget, extra_keys=True, free_form_root=True)
    raise explain(linker, syntax, root)
