"""Turns a decision's options into a tree of the tokens that tell them apart."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from closer import Cursor, Option
from serve import work
from serve.decode.plan import Plan, Target
from serve.decode.scoring.prefix import ScoringPrefix
from serve.decode.states import document_state
from serve.matching.codec import SPARE
from serve.matching.options import respelled
from serve.matching.states import State
from serve.matching.trie import TokenTrie

_MOST_ENDINGS = 16

Path = tuple[int, ...]


@dataclass
class Node:
    """A place that several options pass through. One scoring pass weighs all its ways on."""

    path: Path
    leaves: dict[int, int] = field(default_factory=dict)
    """For each token that only one option has here, that option's index."""
    children: dict[int, "Node"] = field(default_factory=dict)

    def walk(self) -> Iterator["Node"]:
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending += node.children.values()

    def leads_to(self, option: int) -> bool:
        return any(option in node.leaves.values() for node in self.walk())


def document_tree(
    trie: TokenTrie,
    plan: Plan,
    prefix: ScoringPrefix,
    target: Target,
    before: bytes,
    cursor: Cursor,
    options: Sequence[Option],
) -> Node:
    """For a decision that follows `before` in the document that `prefix` leads up to."""
    if target.syntax:
        before, options, state = respelled(target.syntax, target.separators, before, options)
    else:
        state = document_state(plan, target, cursor, prefix.calls)
    return grow_tree(trie, prefix.before_document(target).plus(before), state, options)


def opening_tree(prefix: ScoringPrefix) -> Node:
    """Its one option is that a call opens, straight after any thinking."""
    dialect, codec = prefix.dialect, prefix.jump.codec
    # The last marker decides it, unless it is a header's. A token may run on from what follows.
    opener = codec.pack(dialect.opener)
    opener = opener if dialect.before_answer else _through_markers(opener) or opener
    spaces = {b"", dialect.before_calls.encode()} if opener else ()
    paths = [codec.encode(space + opener) for space in spaces]
    if not _through_markers(opener):
        whole = codec.encode(codec.pack(dialect.opening(0)))[:-1]  # The name may take the last.
        paths = [path if path == whole[: len(path)] else path[:-1] or path for path in paths]
    for opening in map(codec.pack, dialect.bare_openings):
        bare = codec.encode(opening)  # The last token may run on into the name.
        paths.append(codec.encode(_through_markers(opening)) or bare[:-1] or bare)
    root = Node(prefix.thought)
    for *steps, last in paths:
        node = root
        for token in steps:
            node = node.children.setdefault(token, Node((*node.path, token)))
        node.leaves[last] = 0
    return root


def _through_markers(packed: bytes) -> bytes:
    return b"".join(SPARE.split(packed)[:-1])


def grow_tree(
    trie: TokenTrie, prefix: ScoringPrefix, state: State | None, options: Sequence[Option]
) -> Node:
    """The root stands at the last token edge before the options' own text.

    `state` is where they begin, or None if no text of theirs can end inside a token."""
    work.charge(len(prefix.text) // 2)
    prefix = prefix.shortened()
    fixed, prefix = prefix.fixed, replace(prefix, fixed=())
    texts = [(n, text) for n, option in enumerate(options) for text in option.texts]
    paths = [
        (n, path)
        for n, text in texts
        for path in _spellings(trie, prefix, state, text, [t for m, t in texts if m != n])
    ]
    # An opening quote belongs to the syntax, unless it is what tells an option from the others.
    lead = b'"' if all(text.startswith(b'"') for _, text in texts) else b""
    columns = zip(prefix.tokens(lead), *(path[:-1] for _, path in paths), strict=False)
    root = Node(tuple(column[0] for column in takewhile(lambda c: len(set(c)) == 1, columns)))
    pending = [(root, paths)]
    while pending:
        node, passing = pending.pop()
        by_token: dict[int, list[tuple[int, Path]]] = defaultdict(list)
        for option, path in passing:
            if len(path) > len(node.path):
                by_token[path[len(node.path)]].append((option, path))
        for token, group in by_token.items():
            if len({option for option, _ in group}) == 1:
                node.leaves[token] = group[0][0]
            else:
                node.children[token] = Node((*node.path, token))
                pending.append((node.children[token], group))
    for node in root.walk():
        node.path = fixed + node.path
    return root


def _spellings(
    trie: TokenTrie, prefix: ScoringPrefix, state: State | None, text: bytes, rivals: list[bytes]
) -> list[Path]:
    """The usual tokens. The last one depends on what follows (`"` or `",`), so all are given."""
    work.charge(30 + len(rivals) // 8 + len(prefix.text + text) // 2)
    usual = prefix.tokens(text)
    for byte in text:
        state = state and state.step(byte)
    last = prefix.tokenizer.vocabulary.tokens[usual[-1]]
    if state is None or not last:
        return [usual]
    taken = {rival[len(text)] for rival in rivals if rival.startswith(text) and rival != text}
    longer = trie.extensions(last, state, taken, _MOST_ENDINGS)
    paths = [usual, *((*usual[:-1], token) for token in longer)]
    if taken:  # Such as 1 beside 1.5: only the token after it tells them apart.
        after = trie.extensions(b"", state, taken, _MOST_ENDINGS)
        stops = prefix.tokenizer.vocabulary.stop_ids if state.can_end else ()
        paths += [(*usual, token) for token in (*after, *stops)]
    return paths
