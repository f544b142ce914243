"""Asks the unconstrained model for the probabilities in a tree of options."""

import heapq
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from serve import work
from serve.decode.engine import MOST_SCORED
from serve.decode.scoring.branches import Node
from serve.decode.session import Session
from serve.events import LEAST_LOGPROB

_PASS_TOKENS = 10  # The tree that a pass weighs takes as much work as so many tokens may.


@dataclass(frozen=True)
class Scores:
    logprobs: dict[int, float]
    """By option index. An option is here only if all of its tokens were weighed."""
    passes: int
    best: int | None
    """The likeliest option, if no unscored one could be likelier."""


async def score(
    session: Session, root: Node, passes: int, room: int, only_best: bool = False
) -> Scores:
    """Takes the likeliest places first, so that what a limit leaves out is what matters least.

    `room` is how many tokens the context has left for the reply."""
    found: dict[int, list[float]] = defaultdict(list)
    frontier = [(0.0, root.path, root)]
    used = 0
    passes = passes if session.gives_logprobs else 0
    while frontier and not (only_best and _best(found, frontier) is not None):
        cost, path, node = frontier[0]
        batches = list(_batches(node))
        if used + len(batches) > passes or len(path) >= room:
            break
        heapq.heappop(frontier)
        for tokens in batches:
            used += 1
            work.earn(_PASS_TOKENS)
            given = await session.score(path, tokens)
            logprobs = {token: max(logprob, LEAST_LOGPROB) for token, logprob in given.items()}
            for token in tokens:
                if child := node.children.get(token):
                    heapq.heappush(frontier, (cost - logprobs[token], child.path, child))
                else:
                    found[node.leaves[token]].append(logprobs[token] - cost)
    unfinished = {n for *_, top in frontier for node in top.walk() for n in node.leaves.values()}
    whole = {n: _total(parts) for n, parts in found.items() if n not in unfinished}
    return Scores(whole, used, _best(found, frontier))


def _best(
    found: dict[int, list[float]], frontier: list[tuple[float, tuple[int, ...], Node]]
) -> int | None:
    best = max(found, key=lambda option: _total(found[option]), default=None)
    unexplored = -frontier[0][0] if frontier else -math.inf
    return best if best is not None and _total(found[best]) >= unexplored else None


def _total(logprobs: list[float]) -> float:
    return float(np.logaddexp.reduce(logprobs))


def _batches(node: Node) -> Iterator[tuple[int, ...]]:
    tokens = (*node.leaves, *node.children)
    return (tokens[start : start + MOST_SCORED] for start in range(0, len(tokens), MOST_SCORED))
