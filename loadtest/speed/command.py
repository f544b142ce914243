"""`callseal bench speed`."""

import json
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, Json
from typer import Argument, Option

from loadtest.errors import BenchError
from loadtest.grading.cases import all_cases, read_case_files, with_calls
from loadtest.harness import options
from loadtest.harness.command import OptionalServer, benchmark
from loadtest.harness.files import Files
from loadtest.speed.peers import callseal_server, stock_servers, take_count
from loadtest.speed.run import Launch, bench_launched, bench_running
from loadtest.speed.settings import Load, Peer, Scenario, Settings

Clients = Annotated[int, Field(ge=1, le=4096)]
WrittenLoad = Annotated[Load, BeforeValidator(lambda text: text.split(":"))]

_LAUNCH = "Starting the servers"
_SIZES = "Scenarios"
_SCENARIOS = ",".join(each for each in Scenario if each != Scenario.RECITAL)
_LOADS = "short:1,short:32,code:1,code:16,chat:16,edit:1"
_PEERS = "xgrammar,llguidance,ngram"
_RECITAL_PEERS = "xgrammar,ngram"
_NGRAM = {
    "method": "ngram",
    "num_speculative_tokens": 8,
    "prompt_lookup_max": 4,
    "prompt_lookup_min": 1,
}


def _size(text: str) -> Any:
    return Option(min=1, max=10**6, help=text, rich_help_panel=_SIZES)


def _launching(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel=_LAUNCH)


@benchmark()
def speed(
    server: OptionalServer,
    files: Files,
    engine_flags: Annotated[
        list[str] | None,
        Argument(metavar="[-- VLLM_FLAGS]", help="With --launch: passed to every engine."),
    ] = None,
    launch: Annotated[
        str | None, _launching("MODEL", "Start Callseal and each peer in turn, and measure them.")
    ] = None,
    peers: Annotated[
        str | None,
        _launching(
            "PEER,...",
            f"Of {', '.join(Peer)}; or none. Default: {_PEERS}; with recital, {_RECITAL_PEERS}.",
        ),
    ] = None,
    only_peers: Annotated[
        bool, Option("--only-peers", help="Leave Callseal out.", rich_help_panel=_LAUNCH)
    ] = False,
    serve_flags: Annotated[str, _launching("FLAGS", "For callseal serve: '--jump off'.")] = "",
    tool_parser: Annotated[str, _launching("NAME", "The peers' --tool-call-parser.")] = "hermes",
    speculative_config: Annotated[str, _launching("JSON", "The ngram peer's.")] = json.dumps(
        _NGRAM
    ),
    logs: Annotated[
        Path | None, _launching("FOLDER", "For each server's log. Default: a new temporary one.")
    ] = None,
    start_timeout: Annotated[float, _launching("SECONDS", "For one server to start.")] = 900,
    scenarios: Annotated[
        str,
        Option(
            metavar="NAME,...",
            help="Which to run. There is also recital, for the model of `bench reciter`.",
            rich_help_panel=_SIZES,
        ),
    ] = _SCENARIOS,
    loads: Annotated[
        str, Option(metavar="KIND:CLIENTS,...", help="recital: its rows.", rich_help_panel=_SIZES)
    ] = _LOADS,
    concurrency: Annotated[
        str, Option(metavar="N,...", help="calls: clients at once.", rich_help_panel=_SIZES)
    ] = "1,8,32",
    requests: Annotated[int, _size("calls, overload: the fewest requests at a concurrency.")] = 32,
    rounds: Annotated[
        int, _size("calls, overload: the fewest requests for each client. recital: rounds.")
    ] = 3,
    max_num_seqs: Annotated[
        int | None,
        Option(
            min=1,
            max=1024,
            help="overload: the engine's slots. --launch sets them; its default is the highest "
            "--concurrency or --loads.",
            rich_help_panel=_SIZES,
        ),
    ] = None,
    chat_requests: Annotated[int, _size("chat: requests.")] = 8,
    chat_tokens: Annotated[int, _size("chat: tokens in a reply.")] = 64,
    overhead_requests: Annotated[int, _size("overhead: calls at each prompt length.")] = 9,
    long_prompts: Annotated[int, _size("long: long prompts, each with two calls beside it.")] = 4,
    long_tokens: Annotated[int, _size("long: tokens in a long prompt.")] = 2000,
    cases: options.Cases = None,
    limit: Annotated[int, Option(min=1, help="Go round each file's first N cases.")] = 32,
    max_tokens: options.MaxTokens = 128,
    tool_choice: Annotated[Literal["required", "auto"], Option()] = "required",
    stream: Annotated[bool, Option("--stream", help="Stream in calls and overhead too.")] = False,
) -> None:
    """Measure time per call and calls per second, alone and under load, beside stock vLLM."""
    if bool(server.url) == bool(launch):
        raise BenchError("give either --url, a running server, or --launch, a model to serve")
    if server.url and engine_flags:
        raise BenchError(f"engine flags such as {engine_flags[0]!r} need --launch")
    clients = options.parse_list("--concurrency", concurrency, Clients)
    slots, flags = take_count(engine_flags or [], "--max-num-seqs")
    if slots and max_num_seqs and slots != max_num_seqs:
        raise BenchError(f"--max-num-seqs is both {max_num_seqs} and {slots}; give it once")
    wanted = options.parse_list("--scenarios", scenarios, Scenario)
    rows: list[Load] = []
    if Scenario.RECITAL in wanted:
        rows = options.parse_list("--loads", loads, WrittenLoad)
    busiest = max([*clients, *(row.clients for row in rows)])
    settings = Settings(
        scenarios=wanted,
        concurrency=clients,
        requests=requests,
        rounds=rounds,
        max_tokens=max_tokens,
        tool_choice=tool_choice,
        stream=stream,
        chat_requests=chat_requests,
        chat_tokens=chat_tokens,
        max_num_seqs=slots or max_num_seqs or (busiest if launch else None),
        overhead_requests=overhead_requests,
        long_prompts=long_prompts,
        long_tokens=long_tokens,
        loads=rows,
    )
    files.check(*cases or ())
    chosen = all_cases(with_calls(read_case_files(cases, limit)))
    if not launch:
        bench_running(server.target(), chosen, settings, files)
        return

    if peers is None:
        peers = _RECITAL_PEERS if rows else _PEERS
    stock = [] if peers == "none" else options.parse_list("--peers", peers, Peer)
    if only_peers and not stock:
        raise BenchError("--only-peers with --peers none leaves nothing to measure")
    options.parse("--speculative-config", speculative_config, Json[dict[str, Any]])
    flags += ["--max-num-seqs", str(settings.max_num_seqs)]
    label = files.label or "callseal"
    ours = [] if only_peers else [callseal_server(label, launch, _words(serve_flags), flags)]
    servers = [*ours, *stock_servers(stock, launch, tool_parser, speculative_config, flags)]
    bench_launched(
        Launch(launch, servers, logs, start_timeout, server.timeout), chosen, settings, files
    )


def _words(serve_flags: str) -> list[str]:
    try:
        return shlex.split(serve_flags)
    except ValueError as error:
        raise BenchError(f"--serve-flags {serve_flags!r}: {error}") from None
