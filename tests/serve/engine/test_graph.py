"""How the engine finds its place in a reply that starts again."""

import json

import msgspec

from serve.engine import graph
from serve.matching.guide import Guide, ReplyGrammar, Stage
from serve.matching.outline import ANY_OBJECT
from serve.model.families import HERMES

TOOLS = (("f", msgspec.msgpack.encode(ANY_OBJECT)),)
GRAMMAR = msgspec.msgpack.encode(ReplyGrammar(HERMES, None, (), TOOLS, None, False, 0))
ARGUMENTS = json.dumps({"a": [1.5, 'x\\"y', {"b": None}] * 40})
CALL = HERMES.write_call("f", ARGUMENTS)


def test_each_start_reads_only_what_follows_a_checkpoint(scripted, monkeypatch):
    read, feed = [], graph.feed
    monkeypatch.setattr(graph, "feed", lambda *given: read.append(given[1]) or feed(*given))
    shared = graph.Graphs(scripted.tokenizer).of(GRAMMAR)
    text = shared.codec.pack(CALL)
    first = text.index(ARGUMENTS.encode())
    ends = range(first + 1, first + len(ARGUMENTS))
    for end in ends:
        node = shared.start(Guide(GRAMMAR, Stage.CALLS, 1, written=text[:end]))
        assert text[end] in node.state.legal()
        assert node.opens.tool == "f"
        assert node.opens.read == HERMES.before_arguments.encode() + text[first:end]
    assert sum(map(len, read)) < 64 * len(ends)
