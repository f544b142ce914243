"""A call that is written byte by byte, with no engine."""

from serve.config import TruncationPolicy
from serve.decode.plan import plan_reply
from serve.decode.states import call_start
from serve.decode.streamer import ToolCallStreamer
from serve.events import Arguments, CallOpened
from serve.matching.codec import SPARE_BYTES
from serve.request import Message, Request, Tool

_MARKERS = [
    *(f"<{end}{tag}>" for tag in ("tool_call", "arg_key", "arg_value") for end in ("", "/")),
    "｜DSML｜",
    '<|"|>',
    "<tool_call|>",
    "]<]minimax[>[",
    "<|close|>",
    "<|sep|>",
]


def pack(text):
    data = text.encode()
    for spare, marker in zip(SPARE_BYTES, _MARKERS, strict=True):
        data = data.replace(marker.encode(), bytes((spare,)))
    return data


class Call:
    def __init__(self, dialect, schema, *other_tools):
        tools = (Tool("f", parameters=schema), *other_tools)
        request = Request((Message("user", ""),), tools, "required", parallel_calls=False)
        self.plan = plan_reply(request, dialect, TruncationPolicy(default="close"), pack)
        self.events = []
        start = call_start(self.plan)
        self.streamer = ToolCallStreamer(start, 0, self.events.append, b"")

    def takes(self, data):
        return self.streamer.match(data)[0] == len(data)

    @property
    def name(self):
        return next(event.name for event in self.events if isinstance(event, CallOpened))

    @property
    def text(self):
        return "".join(event.text for event in self.events if isinstance(event, Arguments))


def one(value_schema):
    return {"type": "object", "properties": {"v": value_schema}, "required": ["v"]}
