"""Every dialect on the real engine, with a random model: what holds here is the server's doing."""

import asyncio
import json

import jsonschema_rs
import pytest

from tests.support.chat import (
    WEATHER,
    answer_format,
    assert_executable,
    calls_of,
    chosen_tokens,
    essence,
    join_stream,
    named,
    tool,
    user,
)
from tests.support.families import FAMILIES, build_family_model, family_tokenizer, read_back
from tests.support.families.derived import DERIVED
from tests.support.families.vocabulary import build_sentencepiece_model, build_tiktoken_model

pytestmark = pytest.mark.stack

BUDGETS = [1, 2, 3, 5, 8, 16, 64]
HELLO = user("Hello.")
BOOK = tool(
    "trips.book-seat",
    {
        "code": {"type": "string", "pattern": "^[0-9]{2,4}$"},
        "name": {"type": "string", "minLength": 2, "maxLength": 12},
        "seats": {"type": "array", "items": {"enum": [7, "aisle"]}, "maxItems": 2},
        "price": {"type": "number", "minimum": -1.5, "maximum": 99.25, "multipleOf": 0.25},
        "bags": {"type": "integer", "minimum": 0, "maximum": 3},
        "paid": {"type": "boolean"},
        "meal": {"enum": ["fish", "végé"], "type": "string"},
    },
    ["code", "name", "seats", "price", "bags", "paid"],
)
# A cut can take back a key that the model chose, but not its tokens. Here there is none to choose.
SPELL = tool("spell", {"word": {"type": "string", "pattern": "^[a-z]{90}$"}}, ["word"])
PING = tool("ping", {})
VERDICT = {"type": "object", "properties": {"why": {"type": "string"}}, "required": ["why"]}
OWN_VOCABULARIES = {"mistral-v3": build_sentencepiece_model, "kimi-k2": build_tiktoken_model}
RENAMED = ["deepseek-v3.2", "deepseek-v4.1"]  # They are deepseek-v4 but for the names of tags.
SYNTAXES = [name for name in FAMILIES if name not in RENAMED]


@pytest.fixture(scope="module")
async def engines(tmp_path_factory):
    from tests.support.families.server import FamilyServer, watch_budgets

    started = {}

    async def engine(build):
        if build not in started:
            model, store = build(tmp_path_factory.mktemp("model")), tmp_path_factory.mktemp("store")
            started[build] = FamilyServer(model, store, "--trust-remote-code")
            await started[build].engine.start()
        return started[build]

    with pytest.MonkeyPatch.context() as patch:
        watch_budgets(patch)
        patch.setenv("VLLM_CPU_KVCACHE_SPACE", "1")
        yield engine
    for server in started.values():
        server.close()


@pytest.fixture(scope="module", params=sorted(SYNTAXES, key=OWN_VOCABULARIES.__contains__))
async def server(request, engines):
    name = request.param
    shared = await engines(OWN_VOCABULARIES.get(name, build_family_model))
    hf = shared.engine.hf_tokenizer if name in OWN_VOCABULARIES else family_tokenizer(name)
    served = shared.for_family(name, hf)
    assert served.prompter.dialect.name == name
    return served


async def calling(server, tools, **body):
    """A reply whose calls fit their schemas, and are what vLLM's parser reads in its tokens."""
    body = {"messages": HELLO, "tools": tools, "tool_choice": "required"} | body
    reply, tokens = await server.with_tokens(**body)
    (choice,) = reply["choices"]
    assert_executable(choice, tools)
    raw = server.raw_text(tokens)
    assert read_back(server.family, raw, tools) == calls_of(choice), raw
    return reply


def favouring(server, *texts):
    """A `logit_bias` that leaves the model only these texts' tokens, where they are legal."""
    tokens = [token for text in texts for token in server.tokenizer.encode_markup(text)]
    return dict.fromkeys(map(str, tokens), 100)


def writing(server, tag):
    """A `logit_bias` that has the model write a tag in free text."""
    if tag not in server.tokenizer.control_ids and not server.prompter.dialect.before_answer:
        pytest.skip("no bias spells a tag of several tokens; the scripted model writes those")
    return favouring(server, tag)


async def test_every_budget_gives_an_executable_call(server):
    async def rung(budget, tool_choice):
        body = {"tool_choice": tool_choice, "max_tokens": budget, "temperature": 0}
        reply = await server.buffered(messages=HELLO, tools=[WEATHER, BOOK], **body)
        (choice,) = reply["choices"]
        assert_executable(choice, [WEATHER, BOOK])
        assert chosen_tokens(reply) <= budget
        assert ("closure" in choice) == (choice["finish_reason"] == "length")
        assert reply["usage"]["completion_tokens_details"]["forced_tokens"] > 0

    choices = ("required", named(WEATHER), named(BOOK))
    await asyncio.gather(*(rung(budget, choice) for budget in BUDGETS for choice in choices))


async def test_vllms_parser_reads_a_whole_call_back(server):
    book = BOOK
    if server.prompter.dialect.before_arguments == "(":  # It takes only Python's own names.
        book = {**BOOK, "function": BOOK["function"] | {"name": "book_seat"}}

    async def whole(offered, seed):
        body = {"tool_choice": named(offered), "max_tokens": 128, "temperature": 1, "seed": seed}
        reply = await calling(server, [book, PING], **body)
        assert reply["choices"][0]["finish_reason"] == "tool_calls"

    await asyncio.gather(whole(PING, 0), *(whole(book, seed) for seed in range(4)))


async def test_vllms_parser_reads_a_closed_call_back(server):
    body = {"tool_choice": named(SPELL), "temperature": 0}
    for reply in await asyncio.gather(
        *(calling(server, [SPELL], max_tokens=budget, **body) for budget in (1, 2, 3, 5))
    ):
        assert reply["choices"][0]["finish_reason"] == "length"


async def test_a_stream_gives_the_same_call(server):
    body = {"tools": [BOOK], "tool_choice": named(BOOK), "max_tokens": 12, "temperature": 0}
    streamed = join_stream(await server.chunks(messages=HELLO, **body))
    assert essence(streamed) == essence(await server.buffered(messages=HELLO, **body))


async def test_a_model_that_goes_on_calling_gets_as_many_calls_as_its_family_can_write(server):
    dialect = server.prompter.dialect
    stops = dict.fromkeys(map(str, server.tokenizer.vocabulary.stop_ids), -100)
    ends = dict.fromkeys(favouring(server, dialect.after_calls), -100)
    if dialect.after_calls.startswith("]"):  # A token such as `}]` ends the list too.
        spellings = enumerate(server.tokenizer.vocabulary.tokens)
        ends |= {str(token): -100 for token, text in spellings if text and text.endswith(b"]")}
    onward = favouring(server, dialect.between_calls.strip())
    bias = onward | stops | ends
    if dialect.between_calls == dialect.after_calls[:1] == "\n":  # Both begin alike.
        bias |= favouring(server, dialect.opening(1))
    body = {"messages": HELLO, "tools": [PING], "tool_choice": "required", "max_tokens": 4}
    reply, tokens = await server.with_tokens(**body, temperature=0, logit_bias=bias)
    calls = calls_of(reply["choices"][0])
    assert (len(calls) > 1) == dialect.parallel
    assert calls == [("ping", {})] * len(calls)
    # The budget may end between two calls or in the framing of one more, which is not delivered.
    raw = server.raw_text(tokens)
    raw = raw[: raw.rindex(dialect.ending)] + dialect.ending + dialect.after_calls
    assert read_back(server.family, raw, [PING]) == calls, raw


async def test_a_call_that_the_model_opens_after_a_result_is_closed(server):
    past = {"id": "toolu_01", "type": "function", "function": {"name": "ping", "arguments": "{}"}}
    messages = [
        *HELLO,
        {"role": "assistant", "content": None, "tool_calls": [past]},
        {"role": "tool", "tool_call_id": "toolu_01", "content": "Pong."},
    ]
    opener = writing(server, server.prompter.dialect.opener)
    body = {"tool_choice": "auto", "reasoning_effort": "none", "max_tokens": 3, "temperature": 0}
    reply = await calling(server, [SPELL], messages=messages, logit_bias=opener, **body)
    if server.family == "kimi-k2":
        assert reply["choices"][0]["message"]["tool_calls"][0]["id"] == "functions.spell:1"


async def test_each_decision_has_a_record(server):
    fields = {"room": {"type": "string", "enum": ["attic", "cellar"]}, "on": {"type": "boolean"}}
    tools = [tool(name, fields, fields) for name in ("lamp", "fan")]
    body = {"choice_logprobs": True, "parallel_tool_calls": False, "max_tokens": 64}
    (choice,) = (await calling(server, tools, temperature=0, **body))["choices"]
    ((name, arguments),) = calls_of(choice)
    records = {record["kind"]: record for record in choice["choice_logprobs"]}
    for kind, chosen in (("tool", name), ("enum", arguments["room"]), ("boolean", arguments["on"])):
        assert records[kind]["chosen"] == chosen
        assert len(records[kind]["options"]) == 2
        assert sum(o["posterior"] for o in records[kind]["options"]) == pytest.approx(1, abs=1e-3)


async def test_a_formatted_answer_fits_at_any_budget(server):
    async def answer(budget):
        body = {"response_format": answer_format(VERDICT), "max_tokens": budget, "temperature": 0}
        (choice,) = (await server.buffered(messages=HELLO, **body))["choices"]
        jsonschema_rs.validate(VERDICT, json.loads(choice["message"]["content"]))

    await asyncio.gather(*map(answer, (1, 5, 16)))


async def test_thinking_ends_in_time_for_a_required_call(server):
    if (thinking := server.prompter.thinking) is None:
        pytest.skip("this family does not reason")
    budget = server.config.reasoning.reserve + 8
    lamp = tool("lamp", {"on": {"type": "boolean"}}, ["on"])
    body = {"reasoning_effort": "high", "max_tokens": budget, "tool_choice": named(lamp)}
    bias = writing(server, thinking.opener)
    reply = await calling(server, [lamp], temperature=0, logit_bias=bias, **body)
    assert 0 < reply["usage"]["completion_tokens_details"]["reasoning_tokens"] <= 8
    assert not reply["choices"][0]["message"]["content"]
    assert reply["choices"][0]["finish_reason"] == "tool_calls"


def string_endings(dialect):
    syntax = dialect.argument_syntax()
    return [quote.closer.decode() for quote in syntax.top.strings] if syntax else []


def closing_tags(dialect):
    after_value = "".join(string_endings(dialect)) or '"}'
    return f"a{after_value}{dialect.ending}{dialect.after_calls}b"


async def test_a_string_that_holds_the_closing_tag_arrives_unchanged(server):
    dialect = server.prompter.dialect
    text = closing_tags(dialect)
    echo = tool("echo", {"text": {"const": text}, "done": {"type": "boolean"}}, ["text", "done"])
    body = {"tools": [echo], "tool_choice": named(echo), "max_tokens": 8, "temperature": 0}
    (choice,) = (await server.buffered(messages=HELLO, **body))["choices"]
    assert calls_of(choice)[0][1]["text"] == text


async def test_a_closing_tag_that_the_model_spells_out_is_text(server):
    dialect = server.prompter.dialect
    endings = (ending for ending in string_endings(dialect) if len(ending) > 1)
    tag = next(endings, dialect.closer or dialect.opener).strip()
    text = {
        "type": "string",
        "pattern": "^(" + "".join(f"\\u{ord(c):04x}" for c in tag) + "|x){3}$",
    }
    echo = tool("echo", {"text": text}, ["text"])
    body = {"messages": HELLO, "tools": [echo], "tool_choice": named(echo), "max_tokens": 40}
    shy = dict.fromkeys(favouring(server, tag), -100) if tag in server.tokenizer.control_ids else {}
    shy |= dict.fromkeys(favouring(server, "x", "xx", "xxx"), -2)
    strings = []
    for reply, tokens in await asyncio.gather(
        *(server.with_tokens(**body, temperature=1, seed=n, logit_bias=shy) for n in range(6))
    ):
        assert_executable(choice := reply["choices"][0], [echo])
        strings.append(calls_of(choice)[0][1]["text"])
        assert strings[-1] in server.raw_text(tokens)
    assert any(tag in string for string in strings), strings


@pytest.mark.parametrize("name", RENAMED)
async def test_vllms_parser_reads_tags_of_other_names_back(engines, name):
    server = (await engines(build_family_model)).for_family(name, family_tokenizer(name))
    body = {"temperature": 1, "seed": 0}
    await asyncio.gather(
        calling(server, [BOOK], tool_choice=named(BOOK), max_tokens=128, **body),
        calling(server, [SPELL], tool_choice=named(SPELL), max_tokens=2, **body),
    )


@pytest.mark.parametrize("name", ["lfm2", "llama4"])
@pytest.mark.filterwarnings("ignore:invalid escape sequence")
async def test_python_reads_quotes_and_escapes_as_they_were_delivered(engines, name):
    server = (await engines(build_family_model)).for_family(name, family_tokenizer(name))
    text = {"type": "string", "pattern": r"""^['"\\\n\td)\],]{6}$"""}
    echo = tool("echo", {"text": text}, ["text"])
    body = {"tool_choice": named(echo), "max_tokens": 40, "temperature": 1}
    replies = await asyncio.gather(*(calling(server, [echo], seed=n, **body) for n in range(6)))
    strings = "".join(calls_of(reply["choices"][0])[0][1]["text"] for reply in replies)
    assert set(strings) >= set("'\"\\")


async def test_a_free_string_never_holds_a_tag_that_the_syntax_cannot_escape(engines):
    name = "qwen3-coder"
    server = (await engines(build_family_model)).for_family(name, family_tokenizer(name))
    echo = tool("echo", {"text": {"type": "string"}}, ["text"])
    body = {"messages": HELLO, "tools": [echo], "tool_choice": named(echo), "max_tokens": 100}
    bias = favouring(server, "</parameter>")
    replies = await asyncio.gather(
        *(server.buffered(**body, temperature=2, seed=n, logit_bias=bias) for n in range(8))
    )
    choices = [reply["choices"][0] for reply in replies]
    assert not any("</parameter>" in calls_of(choice)[0][1]["text"] for choice in choices)
    assert any(choice["finish_reason"] == "tool_calls" for choice in choices)


@pytest.mark.parametrize("name", DERIVED)
async def test_a_derived_dialect_gives_calls_at_every_budget(engines, name):
    server = (await engines(build_family_model)).for_family(name, family_tokenizer(name))
    body = {"messages": HELLO, "tool_choice": named(BOOK), "reasoning_effort": "none"}
    cut = (server.buffered(**body, tools=[BOOK], max_tokens=n, temperature=0) for n in BUDGETS)
    for reply in await asyncio.gather(*cut):
        assert_executable(reply["choices"][0], [BOOK])
    if DERIVED[name].parser:
        body |= {"max_tokens": 128, "temperature": 1}
        await asyncio.gather(*(calling(server, [BOOK], seed=seed, **body) for seed in range(2)))
