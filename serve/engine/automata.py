"""The automata that the engine has loaded."""

from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from cachetools import LRUCache
from vllm.logger import init_logger

from grammar_service.automata import Automata
from grammar_service.entry import Entry
from grammar_service.vocabulary import Vocabulary

logger = init_logger("vllm.callseal")

_LOADED_BYTES = 512 * 2**20
_LEAST_LOADED_BYTES = 2**18  # XGrammar leaves its allocator's overhead out of its count.


class LoadedAutomata:
    """Loading takes tens of milliseconds, so it is done off the engine's thread."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._automata = Automata(vocabulary)
        self._loaded: LRUCache[str, Any] = LRUCache(_LOADED_BYTES, _size)
        self._loader = ThreadPoolExecutor(max_workers=1, thread_name_prefix="automaton-loader")
        self._loading: dict[str, Future[Any]] = {}

    def load(self, key: str, payload: bytes) -> None:
        if key not in self._loaded and key not in self._loading:
            self._loading[key] = self._loader.submit(self._automata.load, Entry(key, payload))

    def is_loading(self, key: str) -> bool:
        return key in self._loading

    def get(self, key: str) -> Any:
        return self._loaded.get(key)

    def collect(self) -> None:
        for key in [key for key, loading in self._loading.items() if loading.done()]:
            try:
                self._loaded[key] = self._loading.pop(key).result()
            except Exception:
                logger.exception("Could not load an automaton; the cursor alone will check.")


def _size(automaton: Any) -> int:
    return int(max(automaton.memory_size_bytes, _LEAST_LOADED_BYTES))
