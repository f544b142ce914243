"""Compiles in worker processes, so that a slow or crashing compile hurts nothing else."""

import asyncio
import multiprocessing
import os
import re
import resource
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import psutil

from grammar_service.entry import Entry
from grammar_service.vocabulary import Vocabulary

if TYPE_CHECKING:
    from grammar_service.automata import Automata

Result = TypeVar("Result")

_LOG_PREFIX = re.compile(r"^\[[\d:]+\] \S+:\d+: ")
_LONGEST_REASON = 500  # It may quote the grammar.


class CompileError(Exception):
    def __init__(self, reason: str) -> None:
        super().__init__(reason)
        self.reason = reason


@dataclass(frozen=True)
class Caps:
    workers: int = 2
    seconds: float = 20.0
    memory_bytes: int = 2 * 2**30


class CompilePool:
    def __init__(self, caps: Caps) -> None:
        self._caps = caps
        # Last in, first out: the worker that compiled last has the warmest cache of rules.
        self._idle: asyncio.LifoQueue[_Worker] = asyncio.LifoQueue()
        for _ in range(caps.workers):
            self._idle.put_nowait(_Worker(caps))

    async def start(self) -> None:
        workers = [await self._idle.get() for _ in range(self._caps.workers)]
        for worker in workers:
            await worker.run(os.getpid)
            self._idle.put_nowait(worker)

    async def compile(self, ebnf: str, vocabulary: Vocabulary) -> Entry:
        worker = await self._idle.get()
        try:
            # A worker can die for reasons that are not the schema's, so it gets a second one.
            for _ in range(2):
                started = time.monotonic()
                try:
                    await worker.learn(vocabulary)
                    started = time.monotonic()
                    return await worker.run(_compile, ebnf, vocabulary.fingerprint, self._caps)
                except BrokenProcessPool:
                    worker = _Worker(self._caps)
                except asyncio.CancelledError:
                    worker.kill()
                    worker = _Worker(self._caps)
                    raise
                if time.monotonic() - started >= self._caps.seconds:
                    raise CompileError(f"it ran past the cap of {self._caps.seconds:g} s")
            raise CompileError("it crashed the compiler, or ran past the cap on memory")
        finally:
            self._idle.put_nowait(worker)

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get_nowait().close()


class _Worker:
    def __init__(self, caps: Caps) -> None:
        # XGrammar takes seconds to import. Forking from a server that has it takes none.
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["grammar_service.automata", __name__])
        self._process = ProcessPoolExecutor(1, context, _enter_worker, (caps,))
        self._fingerprints: set[str] = set()

    async def learn(self, vocabulary: Vocabulary) -> None:
        if vocabulary.fingerprint not in self._fingerprints:
            await self.run(_learn, vocabulary)
            self._fingerprints.add(vocabulary.fingerprint)

    async def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        # The first submission blocks until the process has started.
        future = await asyncio.to_thread(self._process.submit, function, *arguments)
        return await asyncio.wrap_future(future)

    def close(self) -> None:
        self._process.shutdown(wait=False)

    def kill(self) -> None:
        """Nothing else stops a compile in native code."""
        for process in list((self._process._processes or {}).values()):
            process.kill()
        self._process.shutdown(wait=False, cancel_futures=True)


# What follows runs in the workers.

_automata: dict[str, "Automata"] = {}


def _enter_worker(caps: Caps) -> None:
    def exit_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent is not None
        parent.join()
        os._exit(0)

    threading.Thread(target=exit_with_parent, daemon=True).start()
    os.nice(10)  # On a shared machine, the engine comes first.
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    limit = psutil.Process().memory_info().vms + caps.memory_bytes
    resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _learn(vocabulary: Vocabulary) -> None:
    from grammar_service.automata import Automata

    _automata[vocabulary.fingerprint] = Automata(vocabulary)


def _compile(ebnf: str, fingerprint: str, caps: Caps) -> Entry:
    signal.setitimer(signal.ITIMER_REAL, caps.seconds)  # Ends the process, even in native code.
    try:
        return _automata[fingerprint].compile(ebnf)
    except (RuntimeError, MemoryError) as error:
        reason = _LOG_PREFIX.sub("", str(error).strip()) or "out of memory"
        raise CompileError(f"XGrammar gave up: {reason[:_LONGEST_REASON]}") from None
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
