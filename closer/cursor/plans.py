"""The cheapest members that finish an object or an array. `room` is the members' own."""

from collections.abc import Collection, Iterator
from itertools import count, islice

from closer import work
from closer.cursor.syntax import Sample, Syntax
from closer.rules import ArrayRule, ObjectRule, Options
from closer.strings.language import Language
from closer.strings.spelling import unspell

Plan = list[Sample]
Tally = tuple[int, ...]


def write(syntax: Syntax, plan: Plan, *, follows: bool) -> bytes:
    """A plan's text, without the bracket. `follows` says that a member comes before it."""
    text = syntax.comma.join([member.text for member in plan])
    work.spend(len(plan) // 16 + len(text) // 2048)
    return syntax.comma + text if plan and follows else text


def object_plan(
    syntax: Syntax, rule: ObjectRule, seen: Collection[str], owed: int, room: int
) -> Plan | None:
    """`owed` has a bit for each witness that is still missing."""
    missing = [name for name in rule.required if name not in seen]
    work.spend(3 + len(rule.required) // 4 + 3 * len(missing))
    spare = None if rule.most is None else rule.most - len(seen) - len(missing)
    short = rule.least - len(seen) - len(missing)
    required = [_members(syntax, rule.spelled[name], rule.named[name], room) for name in missing]
    if (spare is not None and spare < 0) or not all(required):
        return None
    if not owed and short <= 0:
        return [ways[0][1] for ways in required]
    optional = _optional_members(syntax, rule, seen, owed, short, room)
    if owed:
        return _with_witnesses(syntax, required, optional, owed, short, spare)
    padding = sorted((ways[0][1] for ways in optional), key=lambda member: len(member.text))
    return [ways[0][1] for ways in required] + padding[:short] if len(padding) >= short else None


def _members(syntax: Syntax, key: bytes, options: Options, room: int) -> list[tuple[int, Sample]]:
    """Each option's hits and smallest member, smallest first."""
    ways = [
        (hits, Sample(key + syntax.colon + value.text, value.height))
        for hits, node in options
        if (value := syntax.best(node, room))
    ]
    return sorted(ways, key=lambda way: len(way[1].text)) if len(ways) > 1 else ways


def _optional_members(
    syntax: Syntax, rule: ObjectRule, seen: Collection[str], owed: int, short: int, room: int
) -> list[list[tuple[int, Sample]]]:
    """Those that could pad an object that is `short` of members, or be a witness it is `owed`."""

    def useful(options: Options) -> bool:
        return any(short > 0 or hits & owed for hits, _ in options)

    required, enough = set(rule.required), max(short, owed.bit_count())
    keys = {
        rule.spelled[name]: options
        for name, options in rule.named.items()
        if name not in seen and name not in required and useful(options)
    }
    for language, options in rule.others:
        for key in _unused_keys(language, rule, seen, enough) if useful(options) else ():
            keys[key] = keys.get(key, ()) + options
    work.spend(len(rule.named) + len(rule.others) + sum(2 + len(ways) for ways in keys.values()))
    return [ways for key, options in keys.items() if (ways := _members(syntax, key, options, room))]


def _unused_keys(
    language: Language, rule: ObjectRule, seen: Collection[str], enough: int
) -> list[bytes]:
    size = enough
    while True:
        work.spend(2 + size // 4)
        keys = _shortest_keys(language, size)
        unused = [key for key, name in keys if name not in rule.named and name not in seen]
        if len(unused) >= enough or len(keys) < size:
            return unused[:enough]
        size *= 2


def _shortest_keys(language: Language, size: int) -> list[tuple[bytes, str]]:
    if size not in language.shortest_keys:
        keys = (b'"%b"' % text for text in language.endings(0, 0, b"", escapes=False))
        language.shortest_keys[size] = [(key, unspell(key)) for key in islice(keys, size)]
    return language.shortest_keys[size]


def _with_witnesses(
    syntax: Syntax,
    required: list[list[tuple[int, Sample]]],
    optional: list[list[tuple[int, Sample]]],
    owed: int,
    short: int,
    spare: int | None,
) -> Plan | None:
    most_added = max(short, owed.bit_count())
    most_added = most_added if spare is None else min(most_added, spare)
    best: dict[tuple[int, int], tuple[int, Plan]] = {(owed, 0): (0, [])}
    for index, ways in enumerate(required + optional):
        skippable = index >= len(required)
        work.spend(1 + len(best) * len(ways) // 2)
        reached = dict(best) if skippable else {}
        for (left, added), (cost, plan) in best.items():
            for hits, member in ways:
                state = (left & ~hits, added + skippable)
                total = cost + len(member.text) + len(syntax.comma)
                if state[1] <= most_added and (state not in reached or total < reached[state][0]):
                    reached[state] = (total, [*plan, member])
        best = reached
    finished = [entry for (left, added), entry in best.items() if not left and added >= short]
    return min(finished, key=lambda entry: entry[0])[1] if finished else None


def tallied(rule: ArrayRule, tally: Tally, hits: int) -> Tally | None:
    """The tally after one more item, unless that is one hit too many."""
    counted = []
    for bit, (so_far, (least, most)) in enumerate(zip(tally, rule.counts, strict=True)):
        so_far += hits >> bit & 1
        if most is not None and so_far > most:
            return None
        counted.append(min(so_far, least) if most is None else so_far)
    return tuple(counted)


def satisfied(rule: ArrayRule, index: int, tally: Tally) -> bool:
    return index >= rule.least and (not tally or _shortfall(rule, tally) == 0)


def array_plan(syntax: Syntax, rule: ArrayRule, index: int, tally: Tally, room: int) -> Plan | None:
    """The items from `index` on. It takes no account of uniqueness."""
    if satisfied(rule, index, tally):
        return []
    if rule.counts:
        return min(
            _counted_plans(syntax, rule, index, tally, room), key=lambda p: p[0], default=(0, None)
        )[1]
    plan: Plan = []
    while index < rule.least:
        work.spend(2)
        options = rule.options(index)
        item = syntax.best(options[0].node, room) if options else None
        if item is None:
            return None
        repeats = rule.least - index if index >= len(rule.items) - 1 else 1
        plan += [item] * repeats
        index += repeats
    return plan


def _counted_plans(
    syntax: Syntax, rule: ArrayRule, index: int, tally: Tally, room: int
) -> Iterator[tuple[int, Plan]]:
    layer: dict[Tally, tuple[int, Plan]] = {tally: (0, [])}
    for position in count(index):
        # Past the tuple and the least length, an item is only worth adding for what it counts as.
        must_count = position >= max(rule.least, len(rule.items) - 1)
        reached: dict[Tally, tuple[int, Plan]] = {}
        for before, (cost, plan) in layer.items():
            if satisfied(rule, position, before):
                yield cost, plan
                continue
            for hits, node in rule.options(position):
                work.spend(5 + len(plan) // 128)
                item, after = syntax.best(node, room), tallied(rule, before, hits)
                if item is None or after is None:
                    continue
                if must_count and _shortfall(rule, after) == _shortfall(rule, before):
                    continue
                total = cost + len(item.text) + len(syntax.comma)
                if after not in reached or total < reached[after][0]:
                    reached[after] = (total, [*plan, item])
        if not reached:
            return
        layer = reached


def _shortfall(rule: ArrayRule, tally: Tally) -> int:
    return sum(max(least - hits, 0) for hits, (least, _) in zip(tally, rule.counts, strict=True))
