"""What has gone to the client, so that another replica or attempt can go on from there."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from serve.events import (
    Arguments,
    CallOpened,
    Event,
    Finished,
    Overridden,
    Reasoning,
    Started,
    Text,
)
from serve.request import Rejection, Request, Sent


@dataclass
class _Choice:
    reasoning: list[str] = field(default_factory=list)
    text: list[str] = field(default_factory=list)
    calls: list[tuple[str, list[str]]] = field(default_factory=list)
    finished: bool = False
    rejections: list[Rejection] = field(default_factory=list)

    @classmethod
    def of(cls, sent: Sent) -> "_Choice":
        calls = [(name, [arguments]) for name, arguments in sent.calls]
        return cls([sent.reasoning], [sent.text], calls, sent.finished, list(sent.rejections))

    def sent(self) -> Sent:
        calls = tuple((name, "".join(pieces)) for name, pieces in self.calls)
        texts = "".join(self.reasoning), "".join(self.text)
        return Sent(*texts, calls, self.finished, tuple(self.rejections))


class Progress:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._choices = [_Choice.of(request.sent_of(choice)) for choice in range(request.choices)]
        self.has_output = False

    def note(self, events: Iterable[Event]) -> None:
        for event in events:
            self.has_output |= not isinstance(event, Started)
            match event:
                case Arguments():
                    self._choices[event.choice].calls[event.call][1].append(event.text)
                case Text():
                    self._choices[event.choice].text.append(event.text)
                case Reasoning():
                    self._choices[event.choice].reasoning.append(event.text)
                case CallOpened():
                    self._choices[event.choice].calls.append((event.name, []))
                case Overridden(rejection=Rejection() as rejection):
                    self._choices[event.choice].rejections.append(rejection)
                case Finished():
                    self._choices[event.choice].finished = True

    def sent_of(self, choice: int) -> Sent:
        return self._choices[choice].sent()

    def remainder(self) -> Request | None:
        """None if the reply cannot be resumed: text alone does not tell which tokens were sent."""
        request = self._request
        if not self.has_output:
            return request
        if request.records or request.extras.token_ids or request.sampling.top_logprobs is not None:
            return None
        return replace(request, sent=tuple(choice.sent() for choice in self._choices))
