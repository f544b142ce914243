"""Makes a tool new to every grammar cache, without changing its length or the model's task."""

import itertools
import random
from typing import Any

from loadtest.client.reply import Json
from loadtest.grading.validity import parameters_of

_REVISIONS = range(10**11, 10**12)
_LONG_BOUND = 128


def familiar(tool: Json, position: int) -> Json:
    """The tool as warm requests carry it: as long as a new one, but always the same."""
    return _with_revision(tool, parameters_of(tool), _REVISIONS[position])


class CacheBuster:
    def __init__(self, keep_bounds: bool) -> None:
        self._keep_bounds = keep_bounds
        # Unseeded, because a server's store may outlive many runs.
        self._chance = random.Random()
        self._shifts = itertools.count(self._chance.randrange(10**6))

    def renew(self, tool: Json) -> Json:
        parameters = parameters_of(tool)
        if not self._keep_bounds:
            parameters = self._shift_bounds(parameters)
        return _with_revision(tool, parameters, self._chance.choice(_REVISIONS))

    def _shift_bounds(self, node: Any) -> Any:
        """XGrammar also caches rules. Short bounds share theirs, but each long one has its own."""
        if isinstance(node, list):
            return [self._shift_bounds(item) for item in node]
        if not isinstance(node, dict):
            return node
        shifted = {key: self._shift_bounds(value) for key, value in node.items()}
        bound = node.get("maxLength")
        if isinstance(bound, int) and bound > _LONG_BOUND:
            as_many_digits = range(bound, 10 ** len(str(bound)))
            larger = as_many_digits[1:] or as_many_digits
            shifted["maxLength"] = larger[next(self._shifts) % len(larger)]
        return shifted


def _with_revision(tool: Json, parameters: Json, revision: int) -> Json:
    """An enum's value is part of any grammar. As the last, optional key it is seldom reached."""
    properties = parameters.get("properties", {}) | {"revision_id": {"enum": [str(revision)]}}
    function = tool["function"] | {"parameters": parameters | {"properties": properties}}
    return {"type": "function", "function": function}
