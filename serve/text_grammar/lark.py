"""Reads a grammar in llguidance's dialect of Lark.

The `lark` package would not do: it lacks the dialect's counts and names, reads regular expressions
as Python's, and opens the files that a grammar imports.
"""

import json
import re
from typing import NamedTuple

from closer import SchemaError, work
from serve.text_grammar.expressions import (
    Expression,
    choice,
    one_of,
    reference,
    refusal,
    repeat,
    sequence,
)
from serve.text_grammar.recursion import substitute
from serve.text_grammar.rust_regex import RegexReader, in_any_case_of

_COMMENT = r"(?://|\#)[^\n]*+"
_TOKEN = re.compile(
    rf"""(?P<space>[ \t\r\f]+|{_COMMENT}|\\[ ]*\r?\n|\n(?:\s|{_COMMENT})*+(?=\|))
    |(?P<end>\n(?:\s|{_COMMENT})*+)
    |(?P<name>_*[A-Za-z](?:\w|-(?!>))*)
    |(?P<string>"(?:\\.|[^"\\\n])*+"(?:i\b)?)
    |(?P<regex>/(?:\\.|[^/\\])++/(?:[imsux]+\b)?)
    |(?P<number>-?[0-9]{{1,9}})
    |(?P<sign>%\w+|->|\.\.|[\s\S])""",
    re.VERBOSE | re.ASCII,
)
_INT = "[0-9]+"
_DECIMAL = r"([0-9]+\.[0-9]*|\.[0-9]+)"
_EXPONENT = "[eE][+-]?[0-9]+"
_FLOAT = f"({_INT}{_EXPONENT}|{_DECIMAL}({_EXPONENT})?)"
_NUMBER = rf"([0-9]+(\.[0-9]*)?|\.[0-9]+)({_EXPONENT})?"
_COMMON = {
    "DIGIT": "[0-9]",
    "HEXDIGIT": "[0-9A-Fa-f]",
    "INT": _INT,
    "SIGNED_INT": f"[+-]?{_INT}",
    "DECIMAL": _DECIMAL,
    "_EXP": _EXPONENT,
    "FLOAT": _FLOAT,
    "SIGNED_FLOAT": f"[+-]?{_FLOAT}",
    "NUMBER": _NUMBER,
    "SIGNED_NUMBER": f"[+-]?{_NUMBER}",
    "ESCAPED_STRING": r'"([^"\\\n]|\\.)*"',
    "LCASE_LETTER": "[a-z]",
    "UCASE_LETTER": "[A-Z]",
    "LETTER": "[A-Za-z]",
    "WORD": "[A-Za-z]+",
    "CNAME": "[A-Za-z_][A-Za-z0-9_]*",
    "WS_INLINE": r"[ \t]+",
    "WS": r"[ \t\f\r\n]+",
    "CR": r"\r",
    "LF": r"\n",
    "NEWLINE": r"(\r?\n)+",
    "SH_COMMENT": "#.*",
    "CPP_COMMENT": "//.*",
    "C_COMMENT": r"/\*([^*]|\*+[^*/])*\*+/",
    "SQL_COMMENT": "--.*",
}
_QUANTIFIERS = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_IGNORED = "%ignore"


class _Token(NamedTuple):
    kind: str
    text: str
    line: int


def read_lark(source: str) -> dict[str, Expression]:
    """The rules by name, with their terminals written out. The whole text is the rule ``""``."""
    return _Reader(source).read()


def _is_terminal(name: str) -> bool:
    return name == _IGNORED or name.lstrip("_")[0].isupper()


def _tokens(source: str) -> list[_Token]:
    tokens, line = [], 1
    for match in _TOKEN.finditer(source):
        work.spend(3)
        if match[0] in ('"', "/"):
            raise refusal(f"a {match[0]} is never closed; close it", f"line {line}")
        if match.lastgroup != "space":
            tokens.append(_Token(match.lastgroup or "", match[0], line))
        line += match[0].count("\n")
    return [*tokens, _Token("end", "\n", line)]


class _Reader:
    def __init__(self, source: str) -> None:
        self._ahead = _tokens(source)[::-1]
        self._properties: set[str] = set()
        self._definitions: dict[str, Expression] = {}
        self._imported: dict[str, str] = {}
        self._ignored: list[Expression] = []
        self._used: dict[str, int] = {}
        self._terminals: dict[str, Expression | None] = {}
        self._in_terminal = False

    def read(self) -> dict[str, Expression]:
        while self._ahead:
            if self._ahead[-1].kind != "end":
                self._statement()
            self._expect("end", "the end of the line")
        if "start" not in self._definitions:
            raise refusal("the grammar has no rule named start; add one")
        for name, line in self._used.items():
            if name not in self._definitions:
                raise refusal(f"{name[:60]} is not defined; define or import it", f"line {line}")
        self._definitions[_IGNORED] = repeat(choice(*self._ignored))
        self._definitions[""] = sequence(reference(_IGNORED), reference("start"))
        rules = (name for name in self._definitions if not name or not _is_terminal(name))
        return {name: self._written_out(name) for name in rules}

    def _written_out(self, name: str) -> Expression:
        body = self._definitions[name]
        terminals = filter(_is_terminal, sorted(body.rules))
        return substitute(body, {name: self._terminal(name) for name in terminals})

    def _terminal(self, name: str) -> Expression:
        if name not in self._terminals:
            self._terminals[name] = None
            self._terminals[name] = self._written_out(name)
        if (terminal := self._terminals[name]) is None:
            raise refusal(f"the terminal {name[:60]} refers to itself; make it a rule")
        return terminal

    def _refusal(self, reason: str) -> SchemaError:
        return refusal(reason, f"line {self._ahead[-1].line}")

    def _take(self, *wanted: str) -> str:
        """The next token, if it is one of these signs or of one of these kinds."""
        work.spend(1)
        token = self._ahead[-1]
        found = (token.text if token.kind == "sign" else token.kind) in wanted
        return self._ahead.pop().text if found else ""

    def _expect(self, wanted: str, described: str = "") -> str:
        if text := self._take(wanted):
            return text
        token = self._ahead[-1]
        found = "the end of the line" if token.kind == "end" else repr(token.text[:40])
        raise self._refusal(f"expected {described or wanted}, but found {found}; correct it")

    def _statement(self) -> None:
        if self._take("%import"):
            self._import()
        elif self._take("%ignore"):
            self._in_terminal = True
            self._ignored.append(self._alternatives())
        else:
            self._refuse_extension()
            self._take("!")
            self._take("?")
            name = self._expect("name", "a rule or a terminal")
            self._in_terminal = _is_terminal(name)
            if self._take("{", "[") or (self._in_terminal and self._take(".")):
                raise self._refusal(
                    "templates, options and priorities of terminals are not supported; remove them"
                )
            if self._take("."):  # A rule's priority only picks among the parses of one text.
                self._expect("number", "a priority")
            self._expect(":")
            self._define(name, self._alternatives())

    def _define(self, name: str, body: Expression) -> None:
        if name in self._definitions:
            raise self._refusal(f"{name[:60]} is defined twice; join the two with |")
        self._definitions[name] = body

    def _import(self) -> None:
        if self._take("name") != "common":
            raise self._refusal("only common can be imported; write the rules out")
        if self._take("("):
            names = [self._expect("name", "a terminal")]
            while self._take(","):
                names.append(self._expect("name", "a terminal"))
            self._expect(")")
            aliases = names
        else:
            self._expect(".")
            names = [self._expect("name", "a terminal")]
            aliases = [self._expect("name", "a terminal")] if self._take("->") else names
        for name, alias in zip(names, aliases, strict=True):
            if name not in _COMMON:
                raise self._refusal(f"common has no {name[:60]}; it has {', '.join(_COMMON)}")
            if not _is_terminal(alias):
                raise self._refusal(f"{alias[:60]} names a terminal; write it in capitals")
            if self._imported.get(alias) != name:
                self._imported[alias] = name
                self._define(alias, RegexReader(_COMMON[name], self._properties).read())

    def _alternatives(self) -> Expression:
        branches = [self._branch()]
        while self._take("|"):
            branches.append(self._branch())
        return choice(*branches)

    def _branch(self) -> Expression:
        parts = []
        while part := self._atom():
            counts = self._quantifier()
            parts.append(repeat(part, *counts) if counts else part)
        self._refuse_extension()
        if self._take("->"):
            self._expect("name", "an alias")
        return sequence(*parts)

    def _refuse_extension(self) -> None:
        token = self._ahead[-1]
        if token.kind == "sign" and token.text[0] in "%<@&~":
            raise self._refusal(
                f"{token.text[:40]} is not supported; use rules, terminals, %ignore and %import"
            )

    def _quantifier(self) -> tuple[int, int | None] | None:
        if sign := self._take(*_QUANTIFIERS):
            return _QUANTIFIERS[sign]
        if self._take("~"):
            least = self._expect("number", "a count")
            most = self._expect("number", "a count") if self._take("..") else least
        elif self._take("{"):
            least = self._take("number")
            most = self._take("number") if self._take(",") else least or self._expect("a count")
            self._expect("}")
        else:
            return None
        if not 0 <= int(least or 0) <= int(most or least or 0):
            raise self._refusal(f"{least or 0} to {most} is not a count; correct it")
        return int(least or 0), int(most) if most else None

    def _atom(self) -> Expression | None:
        if bracket := self._take("(", "["):
            body = self._alternatives()
            self._expect(")" if bracket == "(" else "]")
            return body if bracket == "(" else repeat(body, 0, 1)
        line = self._ahead[-1].line
        if name := self._take("name"):
            self._used.setdefault(name, line)
            terminal = reference(name)
            if not _is_terminal(name):
                if self._in_terminal:
                    raise self._refusal(f"a terminal uses the rule {name[:60]}; make both rules")
                return terminal
        elif text := self._take("regex"):
            source, _, flags = text[1:].rpartition("/")
            terminal = RegexReader(source, self._properties, f"line {line}").read(flags)
        elif text := self._take("string"):
            terminal = self._range(text) if self._take("..") else self._string(text)
        else:
            return None
        return terminal if self._in_terminal else sequence(terminal, reference(_IGNORED))

    def _range(self, first: str) -> Expression:
        last = self._expect("string", "the end of the range")
        low, high = self._decoded(first), self._decoded(last)
        if len(low) != 1 or len(high) != 1 or low > high or "i" in (first[-1], last[-1]):
            raise self._refusal('a range goes from one character to a later one, as "a".."z" does')
        return one_of(((ord(low), ord(high)),))

    def _string(self, text: str) -> Expression:
        chars = [((code, code),) for code in map(ord, self._decoded(text))]
        return sequence(*map(one_of, map(in_any_case_of, chars) if text[-1] == "i" else chars))

    def _decoded(self, text: str) -> str:
        """Strings have JSON's escapes, and `\\xNN`."""
        respelled = re.sub(r"\\.", lambda m: r"\u00" if m[0] == r"\x" else m[0], text.rstrip("i"))
        try:
            return str(json.loads(respelled, strict=False))
        except ValueError:
            raise self._refusal(f"{text[:40]} has an unknown escape; double its \\") from None
