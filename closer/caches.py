"""Caches that outlive a shape, and yet hold a bounded amount of memory."""

import weakref
from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any, TypeVar, cast

_Function = TypeVar("_Function", bound=Callable[..., Any])


def weak_cache(entries: int) -> Callable[[_Function], _Function]:
    """For small results of a first argument that may be large, and is not kept alive."""

    def decorate(function: _Function) -> _Function:
        @lru_cache(entries)
        def recall(owner: weakref.ref[Any], *arguments: Hashable) -> Any:
            return function(owner(), *arguments)

        @wraps(function)
        def call(owner: Any, *arguments: Hashable) -> Any:
            return recall(weakref.ref(owner), *arguments)

        return cast(_Function, call)

    return decorate
