"""Finds each rule's smallest value, and so which rules any value fits at all."""

from collections import deque

from closer.cursor import plans
from closer.cursor.frames import OPEN_ARRAY, OPEN_OBJECT, Slot
from closer.cursor.number_scans import AnyNumeral, start_number
from closer.cursor.objects import open_object
from closer.cursor.scans import Choice, Scan
from closer.cursor.string_scans import start_string
from closer.cursor.syntax import Sample, Syntax
from closer.cursor.unique import UniqueArray, open_array
from closer.errors import SchemaError, WorkLimitError
from closer.limits import MAX_DEPTH, MAX_SMALLEST_BYTES, Budget
from closer.rules import (
    ArrayRule,
    Node,
    NumberRule,
    ObjectRule,
    Rule,
    ScalarRule,
    StringRule,
    WordRule,
    children,
)


class _TooLargeError(Exception):
    def __init__(
        self, keyword: str, limit: str = f"over {MAX_SMALLEST_BYTES:,} bytes long"
    ) -> None:
        self.keyword = keyword
        self.limit = limit


def solve(nodes: list[Node], separators: tuple[str, str] | None, budget: Budget | None) -> Syntax:
    """The syntax for `nodes`, which come parents first. A `budget` also turns the limits on."""
    syntax = Syntax(separators, {OPEN_OBJECT: open_object, OPEN_ARRAY: open_array})
    syntax.has_defaults = any(node.defaults for node in nodes)
    homes: dict[Rule, list[Node]] = {}
    for node in reversed(nodes):
        for rule in node.rules:
            homes.setdefault(rule, []).append(node)
    users: dict[Node, list[Rule]] = {}
    for rule in homes:
        for child in dict.fromkeys(children(rule)):
            users.setdefault(child, []).append(rule)
    # How many distinct items there are can change with any rule below, however far.
    unique = [rule for rule in homes if isinstance(rule, ArrayRule) and rule.unique]
    too_large: dict[Rule, _TooLargeError] = {}
    queue, waiting, changed = deque(homes), set(homes), False
    while queue:
        rule = queue.popleft()
        waiting.remove(rule)
        try:
            sample = _smallest(syntax, rule, budget, homes[rule][0].pointer)
        except _TooLargeError as error:
            too_large[rule], sample = error, None
        except WorkLimitError as error:
            raise error.at(homes[rule][-1].pointer) from None
        known = syntax.smallest.get(rule)
        woken: list[Rule] = []
        if sample and (known is None or len(sample.text) < len(known.text)):
            syntax.record(rule, sample)
            woken, changed = [user for node in homes[rule] for user in users.get(node, ())], True
        if changed and not queue and not woken:
            woken, changed = [*unique], False
        queue.extend(user for user in dict.fromkeys(woken) if user not in waiting)
        waiting.update(woken)
    for rule, excess in too_large.items():
        if rule not in syntax.smallest:
            reason = f"the smallest value is {excess.limit}; require less of it"
            raise SchemaError(homes[rule][-1].pointer, excess.keyword, reason)
    return syntax


def _smallest(syntax: Syntax, rule: Rule, budget: Budget | None, pointer: str) -> Sample | None:
    if not isinstance(rule, ObjectRule | ArrayRule):
        scan = _start(rule, syntax.generated)
        if scan is None:
            return None
        if isinstance(rule, StringRule) and rule.language.cost(0, 0) > MAX_SMALLEST_BYTES:
            raise _TooLargeError("minLength")
        syntax.scans[rule] = scan
        return Sample(scan.ending(), 0)
    keyword = "minItems" if isinstance(rule, ArrayRule) else "required"
    if rule.least > MAX_SMALLEST_BYTES // (2 if isinstance(rule, ArrayRule) else 5):
        raise _TooLargeError("minItems" if isinstance(rule, ArrayRule) else "minProperties")
    if budget:
        budget.spend(_effort(rule), pointer)
    plan = _plan(syntax, rule)
    if plan is None:
        return None
    # Spacing may make a generated value longer than the limit, which is on the compact one.
    if budget and sum(len(member.text) + 1 for member in plan) >= MAX_SMALLEST_BYTES:
        raise _TooLargeError(keyword)
    height = 1 + max((member.height for member in plan), default=0)
    if height > MAX_DEPTH:
        raise _TooLargeError(keyword, f"nested over {MAX_DEPTH} deep")
    text = plans.write(syntax, plan, follows=False)
    return Sample(b"[%b]" % text if isinstance(rule, ArrayRule) else b"{%b}" % text, height)


def _plan(syntax: Syntax, rule: ObjectRule | ArrayRule) -> plans.Plan | None:
    if isinstance(rule, ObjectRule):
        return plans.object_plan(syntax, rule, (), rule.witnesses, MAX_DEPTH)
    tally = (0,) * len(rule.counts)
    plan = plans.array_plan(syntax, rule, 0, tally, MAX_DEPTH)
    if plan is None or len(plan) < 2 or not rule.unique:
        return plan
    slot = Slot(syntax, None, (), [(Node(""), None)])
    return UniqueArray(slot, []).plan((rule, tally), 0)


def _effort(rule: ObjectRule | ArrayRule) -> int:
    if isinstance(rule, ArrayRule):
        per_item = 150 if rule.unique else 10 << len(rule.counts) if rule.counts else 0
        return 15 + len(rule.items) + rule.least // 4 + rule.least * per_item
    padding = max(rule.least - len(rule.required), 0) * (1 + len(rule.others))
    searched = len(rule.named) + padding if rule.witnesses or padding else 0
    return (
        15
        + (4 + len(rule.required) // 8) * len(rule.required)
        + (15 * searched << rule.witnesses.bit_count())
    )


def _start(rule: ScalarRule, generated: bool) -> Scan | None:
    """The scan before a scalar's first byte, unless no value fits the rule."""
    if isinstance(rule, WordRule):
        return Choice(rule.words, not generated)
    if isinstance(rule, StringRule):
        return start_string(rule.language, generated, rule.excluded)
    if isinstance(rule, NumberRule):
        return start_number(rule.range, generated)
    if generated:
        return Choice(rule.words, False)
    scans = [scan for point in rule.points if (scan := start_number(point, False))]
    return AnyNumeral(scans) if scans else None
