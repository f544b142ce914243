"""Reads the subschemas that can apply to a document, and checks their form."""

from collections import deque
from typing import Any

from closer.errors import InexactError, SchemaError, Unenforced, UnsupportedError
from closer.limits import MAX_PATTERN_CHARS, Budget
from closer.schema import drafts, lenient, notes, weakening
from closer.schema.forms import FORMS, brief, is_json, is_names, survey
from closer.schema.references import Location, References, Scope
from closer.schema.subschema import ONE_SCHEMA, SCHEMA_LISTS, SCHEMA_MAPS, Subschema
from closer.strings.ecma import portable, property_names
from closer.strings.formats import FORMATS
from closer.strings.pattern import automaton, split_length

_PROPERTY_STEPS = 20_000  # Looking up a Unicode property goes over every character.
_CASES_STEPS = 2_500  # Under (?i), a range beyond ASCII may go over every letter that has a case.
_DYNAMIC = ("$dynamicRef", "$recursiveRef")
_REFERENCES = ("$ref", *_DYNAMIC)
_CONTENT = ("contentEncoding", "contentMediaType")
# Each is read as a list of branches for allOf.
_CONJUNCTS = ("allOf", *_DYNAMIC, *_CONTENT)
_ASSERTIONS = {
    *FORMS,
    *ONE_SCHEMA,
    *SCHEMA_LISTS,
    *SCHEMA_MAPS,
    *_CONJUNCTS,
    *("additionalItems", "dependencies", "format", "pattern"),
}


class Reader:
    """After construction, `root` is the schema and `subschemas` holds all of them by number.

    Number 1 is the schema `true`. With `report`, what cannot be enforced goes to `unenforced`
    instead of being raised. With `forgiving`, a malformed keyword is read as what it must mean,
    or else counts as one that cannot be enforced.
    """

    def __init__(self, schema: Any, budget: Budget, *, report: bool, forgiving: bool) -> None:
        self._dynamic = not survey(schema).isdisjoint(_DYNAMIC)
        self._budget = budget
        self._report = report
        self._forgiving = forgiving
        self._marked: set[Subschema] = set()  # With `"required": true`.
        self.draft = drafts.draft_of(schema)
        self._references = References(schema, self.draft)
        self._known: dict[tuple[str, Scope], Subschema] = {}
        self._unread: deque[tuple[Subschema, Location, Scope]] = deque()
        self._patterns: dict[str, str] = {}
        self._properties: set[str] = set()
        self.subschemas = {1: Subschema(1, "")}
        self._refused: list[tuple[Subschema, str]] = []
        self.unenforced: set[Unenforced] = set()
        self.root = self._subschema(self._references.root, frozenset(), "")
        while self._unread:
            self._read(*self._unread.popleft())
        if self._marked:
            self._require_marked()
        if self._refused:
            self.unenforced = weakening.leave_out(self.subschemas.values(), self._refused)

    def add(self, pointer: str, keywords: dict[str, Any]) -> Subschema:
        subschema = Subschema(len(self.subschemas) + 1, pointer, keywords)
        self.subschemas[subschema.number] = subschema
        return subschema

    def leave_out(self, pointer: str, keyword: str) -> bool:
        """Stop enforcing a keyword. False if there is no such keyword to leave out."""
        subschemas = self.subschemas.values()
        self._budget.spend(5 * len(subschemas), pointer)
        refused = [
            (s, keyword) for s in subschemas if s.pointer == pointer and keyword in s.keywords
        ]
        self.unenforced |= weakening.leave_out(subschemas, refused)
        return bool(refused)

    def _subschema(self, location: Location, scope: Scope, keyword: str) -> Subschema:
        # An empty list is how PHP writes the empty schema. The root is never guessed at.
        passes = self._forgiving and keyword and (self._report or location.contents == [])
        if not passes and not isinstance(location.contents, dict | bool):
            reason = f"a schema is an object or a boolean, not {brief(location.contents)}"
            raise SchemaError(
                location.pointer, keyword, f'{reason}; write one, such as {{"type": "string"}}'
            )
        if self._dynamic:
            scope = self._references.enter(scope, location)
        key = (location.pointer, scope)
        if key not in self._known:
            self._budget.spend(30, location.pointer)
            self._known[key] = self.add(location.pointer, {})
            self._unread.append((self._known[key], location, scope))
        return self._known[key]

    def _read(self, subschema: Subschema, location: Location, scope: Scope) -> None:
        schema = location.contents
        if isinstance(schema, bool):
            subschema.never = not schema
            return
        if not isinstance(schema, dict):
            self._refused += [] if schema == [] else [(subschema, "schema")]
            return
        if self._forgiving:
            if schema.get("required") is True:
                self._marked.add(subschema)
            schema = lenient.respelled(schema)
        if "default" in schema and is_json(schema["default"]):
            subschema.default = (schema["default"],)
        keywords, in_force = subschema.keywords, drafts.in_force(schema, self.draft)
        subschema.notes = notes.key_notes(schema, in_force)
        subschema.samples = notes.samples(schema)
        for keyword, value in sorted(in_force.items()):
            if keyword not in _ASSERTIONS:
                continue
            try:
                held = self._value(keyword, value, location, scope)
            except InexactError as error:
                self._refuse(subschema, keyword, str(error))
                continue
            if keyword in _CONJUNCTS:
                keywords.setdefault("allOf", []).extend(held)
            elif keyword != "format" or held in FORMATS:
                keywords[keyword] = held
        drafts.modernise(keywords)
        subschema.nullable = drafts.apply_nullable(keywords)

    def _refuse(self, subschema: Subschema, keyword: str, reason: str) -> None:
        if not self._report:
            raise UnsupportedError(subschema.pointer, keyword, f"{keyword} {reason}") from None
        self._refused.append((subschema, keyword))

    def _require_marked(self) -> None:
        unclear = lenient.require_marked(self.subschemas.values(), self._marked, self._budget)
        for subschema in sorted(unclear, key=lambda subschema: subschema.number):
            reason = "is true in only one branch; list the key in its object's required"
            self._refuse(subschema, "required", reason)

    def _value(self, keyword: str, value: Any, location: Location, scope: Scope) -> Any:
        def require(fits: bool, wanted: str) -> None:
            if not fits:
                reason = f"is {brief(value)}; make it {wanted}"
                if self._forgiving:
                    raise InexactError(reason)
                raise SchemaError(location.pointer, keyword, f"{keyword} {reason}")

        def child(contents: Any, *path: str | int) -> Subschema:
            place = self._references.child(location, contents, keyword, *path)
            return self._subschema(place, scope, keyword)

        if form := FORMS.get(keyword):
            require(form.fits(value), form.wanted)
            return form.tidy(value)
        if keyword in _CONTENT:
            patterns = drafts.content_patterns(keyword, value)
            return [self.add(f"{location.pointer}/{keyword}", {"pattern": p}) for p in patterns]
        if keyword in (*_REFERENCES, "pattern", "format"):
            require(isinstance(value, str) and is_json(value), "a string")
            if keyword == "$ref":
                return self._subschema(self._references.resolve(location, value), scope, keyword)
            if keyword in _DYNAMIC:
                target = self._references.resolve_dynamic(location, value, scope)
                return [self._subschema(target, scope, keyword)]
            return self._pattern(value, location) if keyword == "pattern" else value
        if keyword in SCHEMA_LISTS or (keyword == "items" and isinstance(value, list)):
            require(isinstance(value, list), "a list of schemas")
            require(bool(value) or keyword not in ("anyOf", "oneOf"), "list at least one schema")
            return [child(item, index) for index, item in enumerate(value)]
        if keyword not in (*SCHEMA_MAPS, "dependencies"):
            return child(value)
        require(isinstance(value, dict) and is_names(list(value)), "an object of schemas")
        if keyword == "patternProperties":
            grouped: dict[str, list[Subschema]] = {}
            for name, item in value.items():
                grouped.setdefault(self._pattern(name, location), []).append(child(item, name))
            return {
                pattern: alike[0]
                if len(alike) == 1
                else self.add(alike[0].pointer, {"allOf": alike})
                for pattern, alike in grouped.items()
            }
        lists = keyword == "dependencies"
        return {
            name: item if lists and is_names(item) else child(item, name)
            for name, item in value.items()
        }

    def _pattern(self, pattern: str, location: Location) -> str:
        if pattern not in self._patterns:
            if len(pattern) > MAX_PATTERN_CHARS:
                raise InexactError(f"is over {MAX_PATTERN_CHARS:,} characters long; use an enum")
            new = property_names(pattern) - self._properties
            self._properties |= new
            self._budget.spend(_PROPERTY_STEPS * len(new), location.pointer)
            if self._forgiving and "(?i" in pattern and (not pattern.isascii() or r"\u" in pattern):
                self._budget.spend(_CASES_STEPS * pattern.count("-"), location.pointer)
            cost = 10 * len(pattern)
            try:
                respelled = portable(pattern, case_flags=self._forgiving)
                cost += 2 * len(respelled) + automaton(split_length(respelled).core).cost
            except InexactError as error:
                cost += error.steps
                raise InexactError(f"{brief(pattern)} {error}") from None
            finally:
                self._budget.spend(cost, location.pointer)
            self._patterns[pattern] = respelled
        return self._patterns[pattern]
