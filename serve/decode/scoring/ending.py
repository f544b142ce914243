"""Ends a cut reply with the tool, enum values and booleans that the model finds likeliest."""

import json
from collections.abc import Sequence

import closer
from closer import rules
from serve import work
from serve.decode.document import Closing, PartialDocument
from serve.decode.plan import Plan, Target
from serve.decode.scoring.branches import Node, document_tree, grow_tree
from serve.decode.scoring.prefix import ScoringPrefix
from serve.decode.scoring.scorer import score
from serve.decode.session import Session
from serve.decode.states import framing_of
from serve.matching.trie import TokenTrie

MAX_CLOSING_PASSES = 16
MAX_OPTIONS = 1024
_SEARCHED_BYTES = 2048
_REPLANNED_BYTES = 2**16  # Each choice has the rest of the closing planned again.
_INDEX_DIGITS = 20


class Ending:
    def __init__(self, plan: Plan, trie: TokenTrie, session: Session, room: int) -> None:
        self._plan = plan
        self._trie = trie
        self._session = session
        self._room = room
        self.passes = 0
        self._tools: dict[bytes, tuple[Target, bytes] | None] = {}

    async def likeliest_tool(
        self, prefix: ScoringPrefix, begun: bytes
    ) -> tuple[Target, bytes] | None:
        """The tool, and what follows `begun` in its name and lead. None if that is unknown."""
        if begun not in self._tools:
            plan, ahead = self._plan, prefix.before_name()
            names = [option for option in tool_options(plan) if option.texts[0].startswith(begun)]
            root = grow_tree(self._trie, ahead, None, names)
            self._tools[begun] = None
            if best := await self._likeliest(root, names, begun):
                name = next(option.value for option in names if best in option.texts)
                self._tools[begun] = plan.tool_named(str(name)), best[len(begun) :]
        return self._tools[begun]

    async def choose_values(self, prefix: ScoringPrefix, document: PartialDocument) -> None:
        """Walks the shortest ending, and takes the model's way wherever it lists values."""
        closing, schema = document.cut(), document.target.schema
        cursor, written = document.since_last_branch()
        at = len(document.text) - len(written)
        replanned = 0
        while self.passes < MAX_CLOSING_PASSES and replanned < _REPLANNED_BYTES:
            found = _next_open(schema.shape, closing, cursor, at, document.text)
            if found is None:
                return
            at, pointer, options = found
            before = closing.document[:at]
            place = (prefix, document.target, before, cursor.copy())
            root = document_tree(self._trie, self._plan, *place, options)
            best = await self._likeliest(root, options, bytes(document.text[at:]))
            step = best or closing.document[at : at + 1]
            cursor.feed(step)
            at += len(step)
            if best:
                closing = document.choose(before + best, cursor, pointer)
                replanned += len(closing.closed.suffix)

    async def _likeliest(
        self, root: Node, options: Sequence[closer.Option], begun: bytes
    ) -> bytes | None:
        while len(root.children) == 1 and not root.leaves:  # What all share decides nothing.
            (root,) = root.children.values()
        left = MAX_CLOSING_PASSES - self.passes
        scores = await score(self._session, root, left, self._room, only_best=True)
        self.passes += scores.passes
        if scores.best is None:
            return None
        return next(text for text in options[scores.best].texts if text.startswith(begun))


def tool_options(plan: Plan, call: int = 0) -> list[closer.Option]:
    def endings(tool: Target) -> list[bytes]:
        if after := plan.after_name(call):
            return [after]
        return [
            bytes((byte,))
            for byte in framing_of(plan).arguments_start(f"{tool.tool}", call).legal()
        ]

    return [
        closer.Option(tool.tool, tuple(f"{tool.tool}".encode() + end for end in endings(tool)))
        for tool in plan.tools
    ]


def _next_open(
    shape: closer.Shape, closing: Closing, cursor: closer.Cursor, start: int, kept: bytearray
) -> tuple[int, str, list[closer.Option]] | None:
    """Moves the cursor on to the next value that the model may choose, if there is one near."""
    text = closing.document
    for at in range(start, min(len(text), len(kept) + _SEARCHED_BYTES)):
        free = text[at] not in b"]}" and not closing.inside_default(at)
        if free and (decision := cursor.decision()) and len(decision.options) <= MAX_OPTIONS:
            work.charge(3 * len(decision.options))
            options = _listed_values(decision, bytes(kept[at:]))
            if any(o.value is None for o in options) and _shuns_null(shape, decision.pointer):
                options = [option for option in options if option.value is not None]
            if len(options) > 1:
                return at, decision.pointer, options
        cursor.feed(text[at : at + 1])
    return None


def _listed_values(decision: closer.Decision, begun: bytes) -> list[closer.Option]:
    """The options that `begun` leaves open, if they are values rather than keys or types."""
    if decision.kind == "key" or not all(map(_spells_its_value, decision.options)):
        return []
    return [o for o in decision.options if any(text.startswith(begun) for text in o.texts)]


def _shuns_null(shape: closer.Shape, pointer: str) -> bool:
    """Whether a `null` there may rest on `nullable`, which JSON Schema validators do not know."""
    nodes = {shape.root}
    for step in pointer.split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        nodes = {o.node for node in nodes for rule in node.rules for o in _members(rule, key)}
    return any(node.shuns_null for node in nodes)


def _members(rule: rules.Rule, key: str) -> rules.Options:
    if isinstance(rule, rules.ObjectRule):
        others = (options for language, options in rule.others if language.matches(key))
        return rule.named[key] if key in rule.named else next(others, ())
    is_index = key.isascii() and key.isdigit() and len(key) < _INDEX_DIGITS
    return rule.options(int(key)) if isinstance(rule, rules.ArrayRule) and is_index else ()


def _spells_its_value(option: closer.Option) -> bool:
    try:
        return bool(json.loads(option.texts[0]) == option.value)
    except ValueError:
        return False
