"""The served models, as each API lists them."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from serve.config import ServerConfig
from serve.errors import ApiError
from serve.wire.parsing.fields import quoted
from serve.wire.rendering.reply import Json


class Models:
    def __init__(self, config: ServerConfig, context: Callable[[str], int | None]) -> None:
        self._names = config.model_names
        self._context = context
        # vLLM's benchmarks load the tokenizer by this name. A folder is the operator's own affair.
        self._roots = {
            name: model.model
            for model in config.models
            for name in model.names
            if not model.model.startswith(("/", "."))
        }
        self._parents = {name: m.served_names[0] for m in config.models for name in m.adapters}
        self._created = int(time.time())

    def resolve(self, name: str | None) -> str:
        if name and name not in self._names:
            served = " or ".join(map(quoted, self._names))
            message = f"the model {quoted(name)} is not served here; use {served}"
            raise ApiError(message, "model", "model_not_found", status=404)
        return name or self._names[0]

    def describe(self, name: str, anthropic: bool) -> Json:
        name = self.resolve(name)
        if not anthropic:
            return {
                "id": name,
                "object": "model",
                "created": self._created,
                "owned_by": "callseal",
                "root": self._roots.get(name, name),
                "parent": self._parents.get(name),
                "max_model_len": self._context(name),
            }
        return {
            "id": name,
            "type": "model",
            "display_name": name,
            "created_at": datetime.fromtimestamp(self._created, UTC).isoformat(),
            "lifecycle": "active",
            "max_input_tokens": self._context(name),
        }

    def listing(self, anthropic: bool) -> Json:
        page = {"has_more": False, "first_id": self._names[0], "last_id": self._names[-1]}
        described = [self.describe(name, anthropic) for name in self._names]
        return (page if anthropic else {"object": "list"}) | {"data": described}
