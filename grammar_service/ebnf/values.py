"""Grammar rules for a shape's nodes.

The cursor masks keys exactly, so objects only count theirs here. That is enough to know whether a
comma or a brace may follow a value, which the token that ends the value often decides.
"""

from collections.abc import Iterator

from closer import Shape
from closer.cursor.syntax import Syntax
from closer.numbers.numerals import numerals
from closer.rules import (
    ArrayRule,
    ListedNumberRule,
    Node,
    NumberRule,
    ObjectRule,
    Options,
    Rule,
    StringRule,
    WordRule,
)
from closer.strings import charset
from closer.strings.language import Language
from grammar_service.ebnf import numbers, strings
from grammar_service.ebnf.grammar import Grammar, char_class, either, literal, reference, sequence

_MAX_COUNTED_ITEMS = 8
_MAX_KEY_COUNTS = 24


def to_ebnf(
    shape: Shape,
    *,
    separators: tuple[str, str] = (", ", ": "),
    lead: str = "",
    tail: str = "",
    runs_on: bool = False,
) -> str:
    """XGrammar EBNF for `lead`, a document and `tail`; and with `runs_on`, any ASCII after that.

    The text is the same for a schema however it is spelled, so it can serve as a cache key.
    """
    writer = _Writer(shape.syntax(separators), shape.root, tail)
    onward = char_class(((1, 0x7F),)) + "*" if runs_on else ""
    root = sequence(literal(lead), writer.node(shape.root), literal(tail), onward)
    return writer.grammar.text(root)


class _Writer:
    def __init__(self, syntax: Syntax, root: Node, tail: str) -> None:
        self.grammar = Grammar()
        self._syntax = syntax
        self._comma, self._colon = syntax.comma.decode(), syntax.colon.decode()
        self._followers = char_class(charset.of(self._comma[0] + self._colon[0] + "]}" + tail[:1]))
        self._written: dict[Rule, str] = {}
        self._write_members_first(root)

    def node(self, *nodes: Node) -> str:
        """An expression for a value that fits any of `nodes`, or "" if none can."""
        rules = [self._written[rule] for node in nodes for rule in self._live(node)]
        return self.grammar.choice(rules) if rules else ""

    def _live(self, node: Node) -> list[Rule]:
        return [rule for rule in node.rules if rule in self._syntax.smallest]

    def _write_members_first(self, root: Node) -> None:
        """Depth first, with a stack of its own: references can chain a long way."""
        stack: list[tuple[Rule | None, Iterator[Rule]]] = [(None, iter(self._live(root)))]
        unfinished: set[Rule] = set()
        loops = 0
        while stack:
            rule, members = stack[-1]
            member = next(members, None)
            if member is None:
                stack.pop()
                if rule is not None:
                    unfinished.remove(rule)
                    self._write(rule)
            elif member not in self._written and member in unfinished:
                loops += 1
                self._written[member] = reference(f"loop {loops}")
            elif member not in self._written:
                unfinished.add(member)
                stack.append((member, self._members(member)))

    def _members(self, rule: Rule) -> Iterator[Rule]:
        groups: list[Options] = []
        if isinstance(rule, ObjectRule):
            groups = [rule.named[name] for name in sorted(rule.named)]
            groups += [options for _, options in rule.others]
        elif isinstance(rule, ArrayRule):
            groups = list(rule.items)
        return (member for options in groups for _, node in options for member in self._live(node))

    def _write(self, rule: Rule) -> None:
        match rule:
            case WordRule() | ListedNumberRule():
                body = either(literal(word.decode()) for word in rule.words)
            case StringRule():
                body = self._string(rule.language)
            case NumberRule():
                body = numbers.number(self.grammar, numerals(rule.range, True))
            case ObjectRule():
                body = self._object(rule)
            case ArrayRule():
                body = self._array(rule)
        if rule in self._written:
            self.grammar.define(self._written[rule], body)
        else:
            self._written[rule] = self.grammar.rule(body)

    def _string(self, language: Language) -> str:
        return strings.string(self.grammar, language, self._followers)

    def _value(self, options: Options) -> str:
        return self.node(*(node for _, node in options))

    def _object(self, rule: ObjectRule) -> str:
        required: list[str] = []
        optional: list[str] = []
        for name, options in rule.named.items():
            if value := self._value(options):
                key = literal(rule.spelled[name].decode() + self._colon)
                (required if name in rule.required else optional).append(f"{key} {value}")
        others = [
            f"{self._string(language)} {literal(self._colon)} {value}"
            for language, options in rule.others
            if (value := self._value(options))
        ]
        if len(required) >= _MAX_KEY_COUNTS:
            required, optional = [], required + optional
        counted = not others and (len(required) + 1) * (len(optional) + 1) <= _MAX_KEY_COUNTS
        must = self.grammar.choice(required) if required else ""
        may = self.grammar.choice(optional + others) if optional or others else ""
        comma = literal(self._comma)
        filler = f"({comma} {may})*" if may and not counted else ""
        # rest[m, o] follows a member, with m required and o counted optional keys still to come.
        rest: dict[tuple[int, int], str] = {}
        members: list[str] = []
        for missing in range(len(required) + 1):
            for spare in range(len(optional) + 1 if counted else 1):
                members = [f"{must} {rest[missing - 1, spare]}"] if missing else []
                members += [f"{may} {rest[missing, spare - 1]}"] if spare else []
                ends = [] if missing else ['"}"']
                onward = self.grammar.choice([*ends, *(f"{comma} {member}" for member in members)])
                rest[missing, spare] = self.grammar.rule(sequence(filler, onward))
        if filler:
            members.append(f"{may} {rest[len(required), 0]}")
        if not required and (not rule.least or not members):
            members.append('"}"')
        return f'"{{" {self.grammar.choice(members)}'

    def _array(self, rule: ArrayRule) -> str:
        comma = literal(self._comma)
        most = rule.most if rule.most is not None and rule.most <= _MAX_COUNTED_ITEMS else None
        least = min(rule.least, _MAX_COUNTED_ITEMS)
        counted = most if most is not None else max(least, len(rule.items) - 1, 1)
        repeated = self._value(rule.options(counted))
        rest = self.grammar.rule(sequence(f"({comma} {repeated})*" if repeated else "", '"]"'))
        for index in reversed(range(counted)):
            item = self._value(rule.options(index))
            more = [sequence(comma if index else "", item, rest)] if item else []
            rest = self.grammar.choice([*more, *['"]"'] * (index >= least or not more)])
        return f'"[" {rest}'
