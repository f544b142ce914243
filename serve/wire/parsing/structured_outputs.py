"""vLLM's `structured_outputs`: a schema, or a grammar for an answer that is not JSON."""

import json
import re
from typing import Annotated, Any, ClassVar, Self

import pydantic_core
from pydantic import BeforeValidator, Field, model_validator

from serve.request import Schema, TextGrammar
from serve.wire.parsing.fields import Exact, Items, Refused
from serve.wire.parsing.tools import SchemaField

FIXED_LAYOUT = Refused("the white space in JSON is fixed, so that it costs no decode step")
NO_TAGS = Refused("send tools; the server knows the model's call syntax")

_LONGEST_GRAMMAR = 2**20
_EBNF_RULE = re.compile(r"^[ \t]*[\w.-]+\s*::=", re.MULTILINE)


def _parsed(schema: Any) -> Any:
    if not isinstance(schema, str):
        return schema
    if schema.count("[") + schema.count("{") > 2**16:
        raise ValueError("is too large to be sent as a string")
    return pydantic_core.from_json(schema, allow_inf_nan=False)


class Constraint(Exact):
    json_: Annotated[SchemaField, BeforeValidator(_parsed)] | None = Field(
        default=None, alias="json"
    )
    json_object: bool = False
    choice: Annotated[Items[str], Field(min_length=1)] | None = None
    regex: str | None = None
    grammar: str | None = None

    inert = frozenset({"disable_any_whitespace", "disable_additional_properties"})
    refused: ClassVar = {"whitespace_pattern": FIXED_LAYOUT, "structural_tag": NO_TAGS}

    @model_validator(mode="after")
    def _is_one(self) -> Self:
        kinds = (self.json_, self.json_object or None, self.choice, self.regex, self.grammar)
        if sum(kind is not None for kind in kinds) > 1:
            raise ValueError("send only one of json, json_object, choice, regex and grammar")
        grammar = self.to_grammar()
        if grammar and len(grammar.definition) > _LONGEST_GRAMMAR:
            raise ValueError(f"the grammar is longer than {_LONGEST_GRAMMAR:,} characters")
        if grammar and grammar.syntax == "lark" and "%json" in grammar.definition:
            raise ValueError("a schema inside a grammar would be enforced only in part")
        return self

    def to_schema(self) -> Schema | None:
        return {"type": "object"} if self.json_object else self.json_

    def to_grammar(self) -> TextGrammar | None:
        if self.choice:
            literals = (json.dumps(text, ensure_ascii=False) for text in self.choice)
            return TextGrammar("ebnf", f"root ::= {' | '.join(literals)}")
        if self.grammar is not None:
            return TextGrammar("ebnf" if _EBNF_RULE.search(self.grammar) else "lark", self.grammar)
        return None if self.regex is None else TextGrammar("regex", self.regex)
