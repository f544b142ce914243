"""Frames inside an object. Keys come in any order, and none comes twice."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

from rpds import HashTrieSet

from closer import work
from closer.cursor import plans
from closer.cursor.frames import (
    CLOSE_OBJECT,
    Container,
    Finishes,
    Frame,
    Place,
    Separator,
    Slot,
    keep_shorter,
    separated,
)
from closer.cursor.scans import BYTE, Choice, Rope, Scan, unroll
from closer.cursor.string_scans import start_string
from closer.rules import Node, ObjectRule, Options
from closer.strings.language import PLENTY, Language
from closer.strings.spelling import QUOTE, spell, unspell

Thread = tuple[ObjectRule, int]  # A rule, and a bit for each witness that it still lacks.
KeyScans = list[tuple[Language | None, Scan]]  # None stands for the named keys.
Started = dict[tuple[Language, frozenset[str]], Scan | None]  # By the keys that are named.

Keys: TypeAlias = "HashTrieSet[str]"

_NO_KEYS: Keys = HashTrieSet()
# Keys that are not named go in order only among the shortest: to pass a long one takes too long.
_ORDERED_KEYS = 256


def open_object(slot: Slot, rules: Sequence[ObjectRule]) -> Frame:
    return Object(slot, [(rule, rule.witnesses) for rule in rules], _NO_KEYS, "value")


class Object(Container):
    """After the brace (place "value"), a member ("after") or a comma ("gap")."""

    __slots__ = ("_scans", "_words", "outer", "place", "seen", "syntax", "threads")
    outer: Slot

    def __init__(
        self,
        outer: Slot,
        threads: Sequence[Thread],
        seen: Keys,
        place: Place,
        words: tuple[bytes, ...] | None = None,
        scans: KeyScans | None = None,
    ) -> None:
        self.outer = outer
        self.syntax = outer.syntax
        self.threads = threads
        self.seen = seen
        self.place = place
        self._words = words  # The named keys that may come next, once they are known.
        self._scans = scans

    def step(self, byte: int) -> Frame | None:
        syntax = self.syntax
        if byte == CLOSE_OBJECT:
            rules = self._closable()
            return self.outer.filled(rules) if rules else None
        if self.place != "after":
            if byte == QUOTE:
                return Key(self, self._key_scans(), None).step(byte)
        elif byte == syntax.comma[0] and self._key_scans():
            due = Object(self.outer, self.threads, self.seen, "gap", self._words, self._scans)
            return separated(syntax, syntax.comma[1:], due)
        return self if byte in syntax.blanks else None

    def mask(self) -> int:
        onward = self.syntax.comma[0] if self.place == "after" else QUOTE
        closes = bool(self._closable()) << CLOSE_OBJECT
        return self.syntax.blank_mask | closes | bool(self._key_scans()) << onward

    def open_ended(self) -> bool:
        return self.place != "after" and any(language for language, _ in self._key_scans())

    def listed_keys(self) -> tuple[bytes, ...]:
        """The spelling of each named key that may come next, sorted."""
        if self._words is None:
            words = {word for thread in self.threads for word in self._named_keys(thread)}
            self._words = tuple(sorted(words))
        return self._words

    def after(self, key: Any, threads: Sequence[Any]) -> Frame:
        words, rule = self._words, threads[0][0]
        # Usually the keys on offer are the same, less this one.
        if words is None or len(self.threads) > 1 or rule.most is not None:
            words = None
        elif key in rule.named:
            at = bisect_left(words, rule.spelled[key])
            words = words[:at] + words[at + 1 :]
        return Object(self.outer, threads, self.seen.insert(key), "after", words)

    def rest(self, key: Any, thread: Any) -> bytes | None:
        plan = self._plan_after(key, thread)
        return None if plan is None else plans.write(self.syntax, plan, follows=True) + b"}"

    def finishes(self) -> Finishes:
        if self.place == "value":
            return self.as_smallest(rule for rule, _ in self.threads)
        finishes: Finishes = {}
        for thread in self.threads:
            plan = self._plan(thread, self.seen)
            if not plan and self.place == "gap":
                return Key(self, self._key_scans(), None).finishes()
            if plan is not None:
                text = plans.write(self.syntax, plan, follows=self.place == "after")
                keep_shorter(finishes, thread[0], text + b"}")
        return finishes

    def moves(self, last_key: str | None) -> Iterator[Iterable[bytes]]:
        if self._closable():
            yield [b"}"]
        lead = self.syntax.comma if self.place == "after" else b""
        for thread in self.threads:
            for keys in self._keys_in_order(thread, last_key):
                yield (lead + key + self.syntax.colon for key in keys)

    def variety(self) -> int:
        seen, room = self.seen, self.outer.room - 1
        # After a comma, leaving every other key out is no longer one of the ways.
        ways = max(self.syntax.object_variety(rule, seen, room) for rule, _ in self.threads)
        if ways >= PLENTY:
            return ways
        return max(ways - (self.place == "gap"), self.key_variety(self._key_scans()))

    def key_variety(self, scans: KeyScans) -> int:
        """A lower bound on the objects that the keys in `scans` lead to."""
        keys = max((scan.variety() for kind, scan in scans if kind), default=1)
        if keys >= PLENTY:
            return keys
        # An object that must have several of the keys is reached through each.
        shared = max(1 + rule.least + owed.bit_count() for rule, owed in self.threads)
        return max(keys // shared, 1)

    def slot(self, key: str, kinds: Collection[Language | None]) -> Slot | None:
        """Where the value of `key` goes. `kinds` says which scans took the key."""
        found: list[tuple[Node, Thread]] = []
        for thread in self.threads:
            rule = thread[0]
            if key in rule.named:
                found += self._ways(thread, key, rule.named[key] if None in kinds else ())
            else:
                for language, options in rule.others:
                    if language in kinds:
                        found += self._ways(thread, key, options)
                work.spend(len(rule.others) // 8)
        work.spend(3 * len(self.threads))
        return Slot(self.syntax, self, (*self.outer.path, key), found) if found else None

    def _ways(self, thread: Thread, key: str, options: Options) -> list[tuple[Node, Thread]]:
        rule, owed = thread
        ways = [
            (node, (rule, owed & ~hits))
            for hits, node in options
            if self.syntax.fitting(node, self.outer.room - 1)
        ]
        if self._crowded(rule):
            scarce = None
        elif owed and (at_stake := owed & reduce(or_, (hits for hits, _ in options), 0)):
            scarce = at_stake & ~self._abundant(rule)
        else:
            return ways
        # A way is in doubt only if it takes up room, or a key that a witness may need.
        return [
            (node, after)
            for node, after in ways
            if (scarce is not None and not after[1] & scarce)
            or self._plan_after(key, after) is not None
        ]

    def _abundant(self, rule: ObjectRule) -> int:
        """The witnesses that so many keys can be that no one key can use them up."""
        needed = len(self.seen) + len(rule.named) + rule.witnesses.bit_count() + 1
        witnesses = 0
        for language, options in rule.others:
            work.spend(1 + len(options))
            if language.variety(0, 0) > needed:
                for hits, node in options:
                    witnesses |= hits if self.syntax.fitting(node, self.outer.room - 1) else 0
        return witnesses

    def _plan_after(self, key: str, thread: Thread) -> plans.Plan | None:
        return self._plan(thread, self.seen.insert(key))

    def _plan(self, thread: Thread, seen: Keys) -> plans.Plan | None:
        return plans.object_plan(self.syntax, thread[0], seen, thread[1], self.outer.room - 1)

    def _closable(self) -> list[ObjectRule]:
        if self.place == "gap":
            return []
        seen = self.seen
        if len(self.threads) > 1:
            work.spend(len(self.threads))
        return [
            rule
            for rule, owed in self.threads
            if not owed
            and len(seen) >= max(rule.least, len(rule.required))
            and all(map(seen.__contains__, rule.required))
        ]

    def _usable(self, options: Options) -> bool:
        return any(self.syntax.fitting(node, self.outer.room - 1) for _, node in options)

    def _key_scans(self) -> KeyScans:
        if self._scans is None:
            words = self.listed_keys()
            scans: KeyScans = [(None, Choice(words, not self.syntax.generated))] if words else []
            started: Started = {}
            for thread in self.threads:
                if thread[0].others:
                    scans += self._other_keys(thread, started)
            self._scans = scans if len(self.threads) == 1 else list(dict.fromkeys(scans))
        return self._scans

    def _named_keys(self, thread: Thread) -> list[bytes]:
        rule, seen = thread[0], self.seen
        keys = self.syntax.keys(rule, self.outer.room - 1)
        work.spend(1 + len(keys) // 4)
        # One more key can only be a mistake where there is a most.
        if self._crowded(rule):
            keys = [
                k for k in keys if k[1] not in seen and self._ways(thread, k[1], rule.named[k[1]])
            ]
        return [word for word, name in keys if name not in seen]

    def _other_keys(self, thread: Thread, started: Started) -> Iterator[tuple[Language, Scan]]:
        """Threads that take the same keys share a scan, which `started` holds."""
        rule, generated = thread[0], self.syntax.generated
        for language, options in rule.others:
            work.spend(5)
            if (language, rule.names) not in started:
                started[language, rule.names] = start_string(
                    language, generated, rule.names, self.seen
                )
            scan = started[language, rule.names]
            if scan is None or not self._usable(options):
                continue
            if not self._crowded(rule) or self._ways(thread, unspell(scan.ending()), options):
                yield language, scan

    def _crowded(self, rule: ObjectRule) -> bool:
        needed = len(rule.required) + rule.witnesses.bit_count()
        return rule.most is not None and len(self.seen) + needed >= rule.most

    def _keys_in_order(self, thread: Thread, last: str | None) -> Iterator[Iterable[bytes]]:
        """Named keys by spelling and then the others by length, never passing a required one."""
        rule = thread[0]
        floor = b"" if last is None else spell(last)
        among_named = last is None or last in rule.named
        words = self._named_keys(thread)
        missing = [rule.spelled[name] for name in rule.required if name not in self.seen]
        if among_named:
            words = [word for word in words if word > floor]
            if rule.others or len(self.seen) + len(words) >= rule.least:
                ceiling = min(missing, default=b"\xff")
                yield from ([word] for word in words if word <= ceiling)
            floor = b""
        if not missing:
            for _, scan in self._other_keys(thread, {}):
                yield (
                    key
                    for rank, key in enumerate(scan.endings())
                    if rank >= _ORDERED_KEYS or (len(key), key) > (len(floor), floor)
                )


class Key(Frame):
    __slots__ = ("outer", "owner", "scans", "text")
    place: Place = "gap"

    def __init__(self, owner: Object, scans: KeyScans, text: Rope) -> None:
        self.owner = owner
        self.outer = owner.outer
        self.scans = scans
        self.text = text

    def step(self, byte: int) -> Frame | None:
        if len(self.scans) > 1:
            work.spend(3 * len(self.scans))
        scans = []
        for kind, scan in self.scans:
            moved = scan.step(byte)
            if moved is not None:
                scans.append((kind, moved))
        if not scans:
            return None
        text = (self.text, BYTE[byte])
        if byte != QUOTE or not scans[0][1].done():
            return Key(self.owner, scans, text)
        slot = self.owner.slot(unspell(unroll(text)), {kind for kind, _ in scans})
        return slot and Separator(slot.syntax, slot.syntax.colon, slot)

    def run(self, plain: bytes) -> Frame | None:
        if len(self.scans) > 1:
            work.spend(len(self.scans) * (2 + len(plain) // 4))
        scans = [(kind, moved) for kind, scan in self.scans if (moved := scan.run(plain))]
        return Key(self.owner, scans, (self.text, plain)) if scans else None

    def quoted(self) -> bool:
        return True

    def mask(self) -> int:
        mask = 0
        for _, scan in self.scans:
            mask |= scan.mask()
        return mask

    def open_ended(self) -> bool:
        return any(scan.open_ended() for _, scan in self.scans)

    def finishes(self) -> Finishes:
        finishes: Finishes = {}
        text, colon = unroll(self.text), self.owner.syntax.colon
        kinds: dict[bytes, set[Language | None]] = {}
        for kind, scan in self.scans:
            for ending in [scan.ending()] if kind else scan.endings():
                kinds.setdefault(ending, set()).add(kind)
        for ending in kinds:
            slot = self.owner.slot(unspell(text + ending), kinds[ending])
            for rule, rest in (slot.finishes() if slot else {}).items():
                keep_shorter(finishes, rule, ending + colon + rest)
        return finishes

    def moves(self, last_key: str | None) -> Iterator[Iterable[bytes]]:
        return (scan.endings() for _, scan in self.scans)

    def variety(self) -> int:
        return self.owner.key_variety(self.scans)

    def roomy(self, taken: int) -> int:
        return reduce(or_, (scan.roomy(PLENTY) for _, scan in self.scans))
