"""A grammar whose text depends only on what its rules say, not on the order they were added in."""

import hashlib
import re
from collections.abc import Iterable

from closer.strings.charset import CharSet

# No terminal holds these brackets, since `literal` and `char_class` escape them.
_REFERENCE = re.compile("«[^»]*»")


class Grammar:
    """Expressions are EBNF text in which a rule is named by a digest of its body."""

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self._names: dict[str, str] = {}

    def rule(self, body: str) -> str:
        """A reference to the rule with this body."""
        if _REFERENCE.fullmatch(body):
            return body
        if body not in self._names:
            self.define(reference(body), body)
        return self._names[body]

    def define(self, name: str, body: str) -> None:
        """Give a body to a `reference` that was made ahead of it, as recursion needs."""
        self._bodies[name] = body
        self._names.setdefault(body, name)

    def include(self, other: "Grammar") -> None:
        self._bodies.update(other._bodies)

    def defines(self, name: str) -> bool:
        return name in self._bodies

    def choice(self, alternatives: Iterable[str]) -> str:
        return self.rule(either(alternatives))

    def text(self, root: str) -> str:
        """The rules that `root` reaches, numbered as they are met."""
        numbered: dict[str, str] = {}
        pending = [("root", root)]

        def rename(match: re.Match[str]) -> str:
            if match[0] not in numbered:
                numbered[match[0]] = f"r{len(pending)}"
                pending.append((numbered[match[0]], self._bodies[match[0]]))
            return numbered[match[0]]

        return "".join(f"{name} ::= {_REFERENCE.sub(rename, body)}\n" for name, body in pending)


def reference(identity: str) -> str:
    return f"«{hashlib.blake2b(identity.encode(), digest_size=12).hexdigest()}»"


def either(alternatives: Iterable[str]) -> str:
    return " | ".join(sorted(set(alternatives)))


def sequence(*parts: str) -> str:
    return " ".join(part for part in parts if part not in ("", '""')) or '""'


def literal(text: str) -> str:
    return '"' + "".join(_escape(ord(char), '"\\') for char in text) + '"'


def char_class(chars: CharSet) -> str:
    def member(char: int) -> str:
        return _escape(char, "\\[]^-")

    return "[" + "".join(member(a) + (f"-{member(b)}" if b > a else "") for a, b in chars) + "]"


def _escape(char: int, special: str) -> str:
    if 0x20 <= char < 0x7F:
        return "\\" + chr(char) if chr(char) in special else chr(char)
    return f"\\u{char:04x}" if char <= 0xFFFF else f"\\U{char:08x}"
