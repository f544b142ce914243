"""What an ingress and a replica say to each other. The ingress numbers its calls."""

from typing import Any, Literal, NamedTuple

from serve.request import Request

Method = Literal["stream", "complete", "warm", "count_tokens", "tokenize"]


class Call(NamedTuple):
    number: int
    method: Method
    request: Request
    max_running: int
    """The ingress says it, so that changing it does not reload the model."""


class Cancel(NamedTuple):
    number: int


class Backlog(NamedTuple):
    """Whether requests are queued in the ingress."""

    waiting: bool


class Update(NamedTuple):
    """The replica's only message. It has the news of many calls."""

    output: dict[int, list[Any]]
    ended: list[int]
    declined: list[int]
    others: int
    """Places that other ingresses hold, or that are kept for them."""
    draining: bool
    context: int
