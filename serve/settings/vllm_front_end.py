"""The flags of `vllm serve` that are meant for its HTTP server, and what becomes of each here."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from serve.errors import StartupError

Takes = Literal["nothing", "one", "many"]


class Flag(NamedTuple):
    name: str
    takes: Takes
    kind: Literal["mapped", "needless", "refused"]
    says: str
    """The setting that it maps to, or else the reason."""
    default: str | None = None
    """With this value, a flag that is otherwise refused asks for nothing."""


def _flags(kind: Literal["needless", "refused"], reasons: dict[str, str]) -> Iterable[Flag]:
    """A name that takes a value ends in `=`, and then may have its default."""
    for names, reason in reasons.items():
        for name, equals, default in (each.partition("=") for each in names.split()):
            yield Flag(name, "one" if equals else "nothing", kind, reason, default or None)


_MAPPED: dict[str, tuple[Takes, str]] = {
    "--model": ("one", "model"),
    "--host": ("one", "host"),
    "--port": ("one", "port"),
    "--api-key": ("many", "api_key"),
    "--api-server-count": ("one", "ingress_replicas"),
    "--lora-modules": ("many", "adapters"),
    "--chat-template": ("one", "chat_template"),
    "--default-chat-template-kwargs": ("one", "template_defaults"),
    "--allowed-origins": ("one", "cors.origins"),
    "--allowed-methods": ("one", "cors.methods"),
    "--allowed-headers": ("one", "cors.headers"),
    "--allow-credentials": ("nothing", "cors.credentials"),
    "--otlp-traces-endpoint": ("one", "otlp_traces_endpoint"),
}
_NEEDLESS = {
    "--enable-auto-tool-choice": "the model may always choose its tools",
    "--tool-call-parser= --tool-parser-plugin=": (
        "the model's call format is detected, or set with --dialect"
    ),
    "--reasoning-parser= --reasoning-parser-plugin=": "thinking is always told from the answer",
    "--tool-strict-level=": "every call is held to its schema",
    "--exclude-tools-when-tool-choice-none": 'under "none" the prompt never has the tools',
    "--chat-template-content-format=": "the template is given each message as one string",
    "--enable-prompt-tokens-details": "usage always has the cached tokens",
    "--enable-request-id-headers": "every reply has its X-Request-Id",
    "--sse-keep-alive-interval=": "an idle stream is always kept alive",
    "--enable-log-requests --disable-log-requests --enable-log-outputs --enable-log-deltas "
    "--max-log-len= --log-error-stack --uvicorn-log-level= --disable-uvicorn-access-log "
    "--disable-access-log-for-endpoints=": "each request gets one log line, without its text",
    "--disable-log-stats": "the engine's statistics go to /metrics, and never to the log",
    "--stream-interval=": "streams are paced by the load",
    "--max-num-queued-reqs= --max-num-queued-tokens=": "--max-queued bounds the queue",
    "--fingerprint-mode=": "replies have no fingerprint",
    "--disable-fastapi-docs --enable-offline-docs": "there is no /docs page",
    "--trust-request-mm-kwargs": "a request cannot set how images are processed",
    "--enable-flash-late-interaction --cohere-is-reasoning-model": "its route is not served",
    "--data-parallel-supervisor-port= --dp-supervisor-probe-interval-s= "
    "--dp-supervisor-probe-timeout-s= --dp-supervisor-probe-failure-threshold=": (
        "Ray Serve checks the replicas"
    ),
}
_REFUSED = {
    "--ssl-keyfile= --ssl-certfile= --ssl-ca-certs= --ssl-cert-reqs=0 --ssl-ciphers= "
    "--enable-ssl-refresh": "Callseal serves plain HTTP; end TLS in a proxy in front of it",
    "--h11-max-incomplete-event-size=4194304 --h11-max-header-count=256": (
        "limit headers in a proxy in front of Callseal, and bodies with limits.body_bytes"
    ),
    "--middleware=": "the ingress runs no code of yours; do its work in a proxy in front",
    "--root-path=": "the routes start at /; have your proxy strip its prefix, and leave this out",
    "--uds=": "Callseal listens on TCP; give --host and --port",
    "--grpc --grpc-port=": "Callseal serves only HTTP",
    "--headless": "each engine belongs to a replica; raise --replicas, or join a Ray cluster",
    "--tokens-only --enable-scale-out --enable-server-load-tracking "
    "--enable-tokenizer-info-endpoint": "the routes that it adds are not served",
    "--tool-server=": "Callseal runs no tools; the client does",
    "--trust-request-chat-template": "a request cannot bring a template; give --chat-template",
    "--response-role=assistant": "a reply's role is always assistant",
    "--return-tokens-as-token-ids": "a request asks for that with return_tokens_as_token_ids",
    "--enable-force-include-usage": "a stream has usage if its stream_options ask for it",
    "--enable-per-request-metrics": "a request's times are in its log line and its trace",
    "--fingerprint-value=": "replies have no fingerprint",
    "--cohere-format=cmd4": "the prompt is written by the chat template; give --chat-template",
    "--anthropic-disabled-thinking-effort=auto": (
        "disabled thinking gets the least effort that the template knows"
    ),
}
FLAGS = {
    flag.name: flag
    for flag in (
        *(Flag(name, takes, "mapped", setting) for name, (takes, setting) in _MAPPED.items()),
        *_flags("needless", _NEEDLESS),
        *_flags("refused", _REFUSED),
    )
}
OF_THE_ENGINE_TOO = {
    *("--model", "--otlp-traces-endpoint", "--reasoning-parser-plugin", "--stream-interval"),
    *("--enable-log-requests", "--disable-log-stats"),
    *("--max-num-queued-reqs", "--max-num-queued-tokens"),
}
"""The engine's parser takes these, so they may stand in `engine_flags`."""


def find_flag(word: str) -> tuple[Flag, bool] | None:
    """In any spelling that vLLM takes, and whether that is its `--no-` form."""
    name = word.partition("=")[0].partition(".")[0].replace("_", "-")
    name = "--api-server-count" if name == "-asc" else name
    negated = name.startswith("--no-")
    start = name.replace("--no-", "--", 1)
    if not start.startswith("--") or start == "--":
        return None
    flags = [flag for flag in FLAGS.values() if flag.takes == "nothing" or not negated]
    meant = [flag for flag in flags if flag.name == start]
    meant = meant or [flag for flag in flags if flag.name.startswith(start)]
    return (meant[0], negated) if len(meant) == 1 else None


def refusal(flag: Flag) -> str:
    return f"{flag.name} cannot be used: {flag.says}"


def check_engine_flags(words: Sequence[str], place: str) -> None:
    """The engine's parser would refuse the same, but only once a replica is starting."""
    for flag, _ in filter(None, map(find_flag, words)):
        if flag.name in OF_THE_ENGINE_TOO:
            continue
        advice = {
            "mapped": f"{flag.name} is not for the engine; set `{flag.says}` in its place",
            "needless": f"leave {flag.name} out: {flag.says}",
            "refused": refusal(flag),
        }
        raise StartupError(f"{place}: {advice[flag.kind]}")
