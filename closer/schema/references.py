"""Finds what a reference points at, inside the one document. Nothing is ever fetched."""

from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from closer.errors import InexactError, pointer_to

_DATA = ("const", "default", "enum", "examples")
_NAMED_SCHEMAS = ("$defs", "definitions", "properties", "patternProperties", "dependentSchemas")
_NO_BASE = "https://schema.invalid/"

# For each dynamic anchor, the outermost resource on the way here that declares it.
Scope = frozenset[tuple[str, str]]


class Location(NamedTuple):
    contents: Any
    pointer: str
    base: str


class References:
    def __init__(self, document: Any, draft: int) -> None:
        self._draft = draft
        self.root = Location(document, "", self._base_of(document, _NO_BASE))

    def child(self, parent: Location, contents: Any, *path: str | int) -> Location:
        base = self._base_of(contents, parent.base)
        return Location(contents, parent.pointer + pointer_to(*path), base)

    def resolve(self, origin: Location, reference: str) -> Location:
        address, _, fragment = reference.partition("#")
        base = _join(origin.base, address)
        target = self.root if base == self.root.base else self._named.get((base, ""))
        if target is None:
            raise InexactError(
                f"points outside the schema, at {reference!r}, and nothing is fetched; "
                "copy the target under $defs"
            )
        fragment = unquote(fragment)
        found = self._follow(target, fragment) if fragment[:1] in "/" else None
        found = found or self._named.get((base, fragment))
        if found is None:
            raise InexactError(f"points at {reference!r}, which does not exist; define it")
        return found

    def resolve_dynamic(self, origin: Location, reference: str, scope: Scope) -> Location:
        target = self.resolve(origin, reference)
        name = reference.partition("#")[2]
        if name in self._dynamic.get(target.base, ()):
            return self._named[dict(scope).get(name, target.base), name]
        return target

    def enter(self, scope: Scope, location: Location) -> Scope:
        known = dict(scope)
        names = self._dynamic.get(location.base, ())
        return scope | {(name, location.base) for name in names if name not in known}

    def _follow(self, location: Location, pointer: str) -> Location | None:
        for step in pointer.split("/")[1:]:
            step = step.replace("~1", "/").replace("~0", "~")
            contents = location.contents
            if isinstance(contents, dict) and step in contents:
                location = self.child(location, contents[step], step)
            elif isinstance(contents, list) and step in map(str, range(len(contents))):
                location = self.child(location, contents[int(step)], step)
            else:
                return None
        return location

    def _identifier(self, contents: Any) -> str:
        if not isinstance(contents, dict) or (self._draft <= 7 and "$ref" in contents):
            return ""
        identifier = contents.get("id" if self._draft == 4 else "$id")
        return identifier if isinstance(identifier, str) else ""

    def _base_of(self, contents: Any, outer: str) -> str:
        return _join(outer, self._identifier(contents).partition("#")[0])

    @cached_property
    def _named(self) -> dict[tuple[str, str], Location]:
        """Resources and anchors, by address and anchor name."""
        named: dict[tuple[str, str], Location] = {}
        locations = [self.root]
        for location in locations:
            contents = location.contents
            if isinstance(contents, list):
                locations += [self.child(location, item, n) for n, item in enumerate(contents)]
            if not isinstance(contents, dict):
                continue
            fragment = self._identifier(contents).partition("#")[2]
            for name in ("", fragment, contents.get("$anchor"), contents.get("$dynamicAnchor")):
                if isinstance(name, str):
                    named.setdefault((location.base, name), location)
            for keyword, held in contents.items():
                if keyword in _NAMED_SCHEMAS and isinstance(held, dict):
                    locations += [self.child(location, s, keyword, n) for n, s in held.items()]
                elif keyword not in _DATA and isinstance(held, dict | list):
                    locations.append(self.child(location, held, keyword))
        return named

    @cached_property
    def _dynamic(self) -> dict[str, list[str]]:
        """Each resource's dynamic anchors. Draft 2019's recursive anchor is the nameless one."""
        dynamic: dict[str, list[str]] = {}
        for (base, name), (contents, _, _) in self._named.items():
            recursive = not name and contents.get("$recursiveAnchor") is True
            if recursive or (name and contents.get("$dynamicAnchor") == name):
                dynamic.setdefault(base, []).append(name)
        return dynamic


def _join(base: str, address: str) -> str:
    try:
        return urljoin(base, address) if address else base
    except ValueError:  # Not a URL, so it can only be matched letter for letter.
        return address
