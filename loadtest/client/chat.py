"""Chat completions: the form in which the benchmarks write requests and read replies."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from loadtest.client.reply import Json


@dataclass(frozen=True)
class Api:
    path: str
    reply_name: str
    request: Callable[[Json], Json]
    """From the body of a chat request."""
    chunks: Callable[[Iterable[Json]], Iterator[Json]]
    """Chat chunks, from a stream's events or from a buffered reply as the only event."""
    headers: dict[str, str] = field(default_factory=dict)


CHAT = Api("chat/completions", "a chat completion", dict, iter)


class FailedReply(Exception):
    """Ends one request."""

    def __init__(self, message: str, code: str | None = None) -> None:
        super().__init__(message)
        self.code = code


def text_chunk(text: str) -> Json:
    return {"choices": [{"delta": {"content": text}}]}


def call_chunk(index: int, name: str | None = None, arguments: str | None = None) -> Json:
    call = {"index": index, "function": {"name": name, "arguments": arguments}}
    return {"choices": [{"delta": {"tool_calls": [call]}}]}


def last_chunk(ending: Json, *, cut: bool, usage: Json) -> Json:
    choice = {name: ending.get(name) for name in ("closure", "overrides")}
    choice["finish_reason"] = "length" if cut else "stop"
    return {"choices": [choice], "usage": usage}


def text_of(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def without(body: Json, *names: str) -> Json:
    return {name: value for name, value in body.items() if name not in names}
