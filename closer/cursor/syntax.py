"""One way of writing a shape's documents, and each rule's smallest value when written so."""

from collections.abc import Callable, Container, Mapping
from functools import cached_property
from typing import Any, NamedTuple

from closer import work
from closer.cursor.scans import Scan
from closer.rules import ArrayRule, Node, ObjectRule, Rule, restricts
from closer.strings.language import PLENTY

WHITESPACE = b" \t\n\r"
_VARIETY_LEVELS = 16
_VARIETY_ITEMS = 16


class Sample(NamedTuple):
    text: bytes
    height: int  # How many containers deep it goes.


class Syntax:
    """With `separators`, the generation syntax; without, all of JSON.

    `smallest` and `scans` hold only the rules that some value fits. `room` is always the number
    of containers that may still be opened: a rule is on offer where its smallest value has room,
    so the depth limit cannot lead to a dead end. `containers` maps a bracket to the frame it opens.
    `runners_up` holds the first few values of some rules in some room, for unique arrays, and
    `listings` the options of the decisions among some nodes' listed values.
    """

    def __init__(
        self, separators: tuple[str, str] | None, containers: Mapping[int, Callable[..., Any]]
    ) -> None:
        comma, colon = separators or (",", ":")
        if (comma.strip(" \t\n\r"), colon.strip(" \t\n\r")) != (",", ":"):
            raise ValueError(f"separators must be a comma and a colon with spacing: {separators!r}")
        self.generated = separators is not None
        self.comma, self.colon = comma.encode(), colon.encode()
        self.blanks = b"" if self.generated else WHITESPACE
        self.blank_mask = sum(1 << byte for byte in self.blanks)
        self.containers = containers
        self.smallest: dict[Rule, Sample] = {}
        self.scans: dict[Rule, Scan] = {}
        self.has_defaults = False
        self.listings: dict[tuple[tuple[Node, ...], int], Any] = {}
        self.runners_up: dict[tuple[tuple[Rule, ...], int], dict[str, Sample]] = {}
        self._fitting: dict[tuple[Node, int], tuple[Rule, ...]] = {}
        self._keys: dict[tuple[ObjectRule, int], list[tuple[bytes, str]]] = {}
        self._varieties: dict[tuple[Rule, int], int] = {}

    def record(self, rule: Rule, sample: Sample) -> None:
        self.smallest[rule] = sample
        self.runners_up.clear()
        self._fitting.clear()
        self._keys.clear()
        self._varieties.clear()

    @cached_property
    def restricted(self) -> frozenset[Rule]:
        """The rules that ask more than a type, or have a key or an item that no value fits."""

        def has_unusable_member(rule: Rule) -> bool:
            members = (
                rule.named.values() if isinstance(rule, ObjectRule) else getattr(rule, "items", ())
            )
            return not all(
                any(member in self.smallest for _, node in options for member in node.rules)
                for options in members
            )

        return frozenset(r for r in self.smallest if restricts(r) or has_unusable_member(r))

    def fitting(self, node: Node, room: int) -> tuple[Rule, ...]:
        """The node's rules that are on offer, smallest value first."""
        rules = self._fitting.get((node, room))
        if rules is None:
            work.spend(1 + len(node.rules) // 2)
            smallest = self.smallest
            live = [r for r in node.rules if r in smallest and smallest[r].height <= room]
            live.sort(key=lambda rule: (len(smallest[rule].text), smallest[rule].height))
            rules = self._fitting[node, room] = tuple(live)
        return rules

    def best(self, node: Node, room: int) -> Sample | None:
        rules = self.fitting(node, room)
        return self.smallest[rules[0]] if rules else None

    def keys(self, rule: ObjectRule, room: int) -> list[tuple[bytes, str]]:
        """The spelling and name of each named key that can have a value, sorted."""
        keys = self._keys.get((rule, room))
        if keys is None:
            keys = self._keys[rule, room] = sorted(
                (rule.spelled[name], name)
                for name, options in rule.named.items()
                if any(self.fitting(node, room) for _, node in options)
            )
        return keys

    def variety(self, node: Node, room: int) -> int:
        """A quick lower bound on the number of values that fit a node."""
        room, most = min(room, _VARIETY_LEVELS), 0
        work.spend(1 + len(node.rules) // 4)
        for rule in self.fitting(node, room):
            if (rule, room) not in self._varieties:
                self._varieties[rule, room] = self._rule_variety(rule, room)
            most = max(most, self._varieties[rule, room])
        return most

    def object_variety(self, rule: ObjectRule, seen: Container[str], room: int) -> int:
        """The same, for the ways to finish an object. `room` is its members'."""
        work.spend(2 + len(rule.others) + len(rule.named))
        if rule.most is not None or rule.witnesses:
            return 1
        for language, options in rule.others:
            if options and language.variety(0, 0) >= PLENTY and self.fitting(options[0].node, room):
                return PLENTY
        most = 1
        for _, name in self.keys(rule, room):
            if name not in seen and most < PLENTY:
                omissible = not rule.least and name not in rule.required
                most *= self.variety(rule.named[name][0].node, room) + omissible or 1
        return min(most, PLENTY)

    def array_variety(self, rule: ArrayRule, index: int, room: int) -> int:
        """The same, for the ways to finish an array that holds `index` items."""
        if rule.counts or len(rule.items) > 1 or not rule.items[0]:
            return 1
        values = self.variety(rule.items[0][0].node, room)
        longest = index + _VARIETY_ITEMS if rule.most is None else rule.most
        ways = most = 1
        for position in range(index, min(longest, index + _VARIETY_ITEMS)):
            ways *= max(values - position if rule.unique else values, 0)
            # Arrays of different lengths differ, once they are long enough.
            most = most + ways if position >= rule.least else max(most, ways)
            if not ways or most >= PLENTY:
                break
        endless = values and rule.most is None and not rule.unique
        return PLENTY if endless else min(most, PLENTY)

    def _rule_variety(self, rule: Rule, room: int) -> int:
        if isinstance(rule, ObjectRule):
            return self.object_variety(rule, (), room - 1)
        if isinstance(rule, ArrayRule):
            return self.array_variety(rule, 0, room - 1)
        return self.scans[rule].variety()
