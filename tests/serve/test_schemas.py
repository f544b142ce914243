import gc
import tracemalloc
import weakref

import psutil
import pytest

from closer.strings.dfa import CACHED_BYTES as AUTOMATA_BYTES
from closer.strings.pattern import automaton
from serve import schemas
from serve.deploy.tuning import collect_garbage_less_often, shorten_pauses
from serve.request import Request
from serve.schemas import shape_of


@pytest.mark.parametrize("properties", [{}, [], None])
@pytest.mark.parametrize("is_tool", [True, False])
def test_empty_properties_means_no_arguments_but_any_answer(properties, is_tool):
    shape = shape_of({"type": "object", "properties": properties}, is_tool, "error")
    assert shape.cursor().feed(b'{"shelf": "top"}') != is_tool


HEAVY = {
    "states": lambda n: {"type": "string", "pattern": f"^[ab]*a[ab]{{7}}{n}$"},
    "letters": lambda n: {"type": "string", "pattern": rf"^\p{{L}}{{1,4}}{n}$"},
    "values": lambda n: {"enum": [f"{n} {k}" for k in range(300)]},
    "keys": lambda n: {"properties": {f"{n} {k}": {"maximum": n + k} for k in range(50)}},
    "alternatives": lambda n: {"oneOf": [{"required": [f"{n} {k}"]} for k in range(5)]},
}


def checked(schema):
    return schemas.check_schemas(Request((), answer_schema=schema), (", ", ": "))[None]


@pytest.mark.parametrize("kind", HEAVY)
def test_the_cache_counts_the_memory_that_its_schemas_hold(kind):
    checked(HEAVY[kind](0))
    tracemalloc.start()
    try:
        kept = [checked(HEAVY[kind](number)) for number in range(1, 4)]
        gc.collect()
        held = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert held <= sum(each.size for each in kept)
    assert schemas.COMPILED.currsize == sum(each.size for each in schemas.COMPILED.values())


def test_nothing_else_keeps_the_automaton_of_a_schema_that_has_left_the_caches():
    shape = checked(HEAVY["states"](99)).shape
    cursor = shape.cursor()
    assert cursor.feed(b'"ab') and cursor.legal_bytes() and cursor.close().repairs
    dfa = weakref.ref(shape.root.rules[0].language.dfa)
    del shape, cursor
    schemas.COMPILED.clear()
    automaton.cache_clear()
    gc.collect()
    assert dfa() is None


def test_a_schema_is_weighed_again_once_its_cursors_have_worked():
    schema = checked({"enum": list(range(5000))})
    before = schema.size
    assert schema.shape.cursor(separators=(", ", ": ")).decision()
    assert not schema.is_due_for_weighing(1)
    assert schema.is_due_for_weighing(10**6)
    schema.weigh()
    assert schema.size > before + 5000 * 100


@pytest.mark.soak
def test_5000_heavy_schemas_leave_memory_within_the_caches():
    collect_garbage_less_often()
    shorten_pauses()
    process, kinds, weighed = psutil.Process(), list(HEAVY.values()), 0
    before, most = process.memory_info().rss, 0
    for number in range(5000):
        schema = checked(kinds[number % len(kinds)](number))
        schema.verify(schema.shape.cursor(separators=(", ", ": ")).close().text.encode())
        weighed += schema.size
        most = max(most, process.memory_info().rss - before)
    print(f"the schemas weighed {weighed >> 20} MiB, and memory grew by {most >> 20} MiB at most")
    assert weighed > 10 * schemas.CACHED_BYTES
    assert most < schemas.CACHED_BYTES + 2 * AUTOMATA_BYTES
