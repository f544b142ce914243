"""What the grammar service and its clients count. The deployment decides where it goes."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Metric:
    name: str
    help: str
    label: tuple[str, str] | None = None
    histogram: bool = False
    gauge: bool = False
    model: str | None = None

    @property
    def labels(self) -> dict[str, str]:
        model = {} if self.model is None else {"model": self.model}
        return model | dict([self.label] if self.label else [])


Meter = Callable[[Metric, float], None]


def _hits(tier: str) -> Metric:
    return Metric("callseal_grammar_hits", "Automata found without compiling.", ("tier", tier))


def _bytes(direction: str) -> Metric:
    text = "Compressed bytes written to and read from the store."
    return Metric("callseal_grammar_store_bytes", text, ("direction", direction))


COMPILES = Metric("callseal_grammar_compiles", "Compiles of a tool's or a format's automaton.")
FAILURES = Metric("callseal_grammar_compile_failures", "Compiles that ran past a cap or crashed.")
COMPILE_TIME = Metric(
    "callseal_grammar_compile_seconds", "Time to compile, with any queueing.", histogram=True
)
WAIT_TIME = Metric(
    "callseal_grammar_wait_seconds", "How long replies stalled for an automaton.", histogram=True
)
REPLICA_HITS = _hits("replica")
STORE_HITS = _hits("store")
IN_FLIGHT_HITS = _hits("in_flight")
BYTES_WRITTEN = _bytes("written")
BYTES_READ = _bytes("read")
STORE_ERRORS = Metric("callseal_grammar_store_errors", "Store operations that got no answer.")
BAD_ENTRIES = Metric("callseal_grammar_bad_entries", "Stored entries that were corrupt or foreign.")

ALL = [value for value in list(globals().values()) if isinstance(value, Metric)]
