"""Options that several benchmarks take together. This module loads without the bench extra."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field, is_dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

from loadtest import options
from loadtest.errors import BenchError

if TYPE_CHECKING:
    from loadtest.accuracy.settings import Settings
    from loadtest.command import Files
    from loadtest.endpoint import Target


def benchmark(command: Callable[..., None]) -> Callable[..., None]:
    """Gives Typer an option for each field of a group, and the command the whole group."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: each.annotation for name, each in parameters.items() if is_dataclass(each.annotation)
    }
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    @wraps(command)
    def run(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{option: given.pop(option) for option in members[name]})
        with options.plain_errors():
            command(**given)

    flat = [
        option.replace(kind=option.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for option in members.get(name, {name: parameter}).values()
    ]
    run.__signature__ = inspect.Signature(flat)  # type: ignore[attr-defined]
    run.__annotations__ = {option.name: option.annotation for option in flat}
    return run


@dataclass(frozen=True, kw_only=True)
class OptionalServer:
    url: options.OptionalUrl = None
    model: options.Model = None
    api_key: options.ApiKey = None
    timeout: options.Timeout = 600

    def target(self) -> "Target":
        from loadtest.endpoint import Target

        return Target(
            url=self.url or "", model=self.model, timeout=self.timeout, api_key=self.api_key
        )


@dataclass(frozen=True, kw_only=True)
class Server(OptionalServer):
    url: options.Url = field()  # A bare annotation would inherit the default.


@dataclass(frozen=True, kw_only=True)
class ServerOrSaved(OptionalServer):
    saved: options.Saved = None

    def check(self) -> None:
        if bool(self.url) == bool(self.saved):
            raise BenchError("give either --url, to measure, or --from, to report a saved run")


@dataclass(frozen=True, kw_only=True)
class Sending:
    temperature: options.Temperature = 0
    seed: options.Seed = None
    strict: options.Strict = False
    extra_body: options.ExtraBody = "{}"
    concurrency: options.Concurrency = 1

    def settings(self, **more: Any) -> "Settings":
        from loadtest.accuracy.settings import Settings

        extra_body = options.parse_extra_body(self.extra_body)
        return Settings.model_validate(vars(self) | {"extra_body": extra_body} | more)


@dataclass(frozen=True, kw_only=True)
class Results:
    json: options.JsonFile = None
    html: options.HtmlFile = None

    def files(self) -> "Files":
        from loadtest.command import Files

        return Files(**{name: value for name, value in vars(self).items() if value})


@dataclass(frozen=True, kw_only=True)
class LabelledResults(Results):
    label: options.Label = None


@dataclass(frozen=True, kw_only=True)
class ComparedResults(LabelledResults):
    against: options.Against = None
