import json

import jsonschema_rs
import pytest

import closer
from closer.limits import MAX_DEPTH
from loadtest.schemas.promises import SEPARATORS, accepts, judge

WEATHER = {
    "type": "object",
    "properties": {
        "city": {"type": "string"},
        "unit": {"enum": ["celsius", "fahrenheit"], "default": "fahrenheit"},
        "days": {"type": "integer", "minimum": 1, "maximum": 14},
    },
    "required": ["city", "unit"],
}


def generating(schema, text=""):
    cursor = closer.compile(schema, extra_keys=False).cursor(separators=SEPARATORS)
    assert cursor.feed(text.encode())
    return cursor


def test_a_refused_feed_changes_nothing_and_a_copy_is_independent():
    cursor = generating(WEATHER, '{"city": "a"')
    copy = cursor.copy()
    assert not cursor.feed(b', "city"')
    assert copy.feed(b', "days": 3')
    assert cursor.close().text == '{"city": "a", "unit": "celsius"}'
    assert copy.close().text == '{"city": "a", "days": 3, "unit": "celsius"}'


def test_the_library_cursor_takes_any_spelling_and_the_generation_cursor_one():
    shape = closer.compile(WEATHER, extra_keys=False)
    usual = '{"city": "a", "unit": "celsius", "days": 2}'
    respellings = [(": ", ":"), ("{", " {\n"), ("cit", r"\u0063it"), ("cel", r"\u0063el")]
    for old, new in [*respellings, ("2", "2.0"), ("2", "20e-1")]:
        document = usual.replace(old, new).encode()
        assert accepts(shape, document)
        assert not shape.cursor(separators=SEPARATORS).feed(document)


@pytest.mark.parametrize(
    ("text", "forced", "open_ended", "place"),
    [
        ("", '{"', False, "gap"),
        ("{", '"', False, "value"),
        ('{"c', 'ity": "', False, "gap"),
        ('{"city": ', '"', True, "gap"),
        ('{"city": "a', "", True, "value"),
        ('{"city": "a"', ', "', False, "after"),
        ('{"days": 1', "", True, "value"),
        ('{"days": 2', ', "', False, "value"),
        ('{"days": 2, "city": "a", "unit": "f', 'ahrenheit"}', False, "value"),
        ('{"city": "a", "unit": "celsius"}', "", False, "after"),
    ],
)
def test_what_comes_next(text, forced, open_ended, place):
    cursor = generating(WEATHER, text)
    assert (cursor.forced().decode(), cursor.open_ended, cursor.place) == (
        forced,
        open_ended,
        place,
    )


def test_legal_bytes_keep_a_number_in_range():
    assert generating(WEATHER, '{"days": 1').legal_bytes() == b",01234"


@pytest.mark.parametrize(
    ("schema", "text", "repairs"),
    [
        (WEATHER, '{"city": "Par', [("/city", "cut"), ("/unit", "filled"), ("", "cut")]),
        (WEATHER, "", [("", "filled")]),
        (WEATHER, '{"city": "a", "unit": "c', [("", "cut")]),
        (WEATHER, '{"city": "a", "days": 2, "unit": "c', []),
        (WEATHER, '{"city": "a", "unit": "celsius", "days": 1', [("/days", "cut"), ("", "cut")]),
        (WEATHER, '{"city": "a", "unit": "celsius", "days": 2', []),
        (WEATHER, '{"city": "a", "unit": "celsius", ', [("/days", "filled"), ("", "cut")]),
        ({"properties": {"a/b": WEATHER}}, '{"a/b": ', [("/a~1b", "filled"), ("", "cut")]),
        ({"const": {"a": [1, 2], "b": 3}}, '{"', []),
        ({"items": {"const": 1}, "minItems": 2}, "[", [("", "cut")]),
        ({"minItems": 2, "maxItems": 2}, "[[1]", [("/1", "filled"), ("", "cut")]),
        ({"items": {"enum": ["ab", "ac"]}, "uniqueItems": True}, '["ab", "a', []),
    ],
)
def test_repairs(schema, text, repairs):
    assert list(generating(schema, text).close().repairs) == repairs


def test_defaults_are_used_where_they_are_valid():
    schema = {
        "properties": {
            "a": {"$ref": "#/$defs/weather"},
            "b": {"type": "integer", "minimum": 3, "default": 1},
            "c": {
                "items": {"enum": [1, 2, 3], "default": 3},
                "uniqueItems": True,
                "minItems": 2,
                "type": "array",
            },
        },
        "required": ["a", "b", "c"],
        "$defs": {"weather": WEATHER},
    }
    assert json.loads(generating(schema, "{").close(defaults=True).text) == {
        "a": {"city": "", "unit": "fahrenheit"},
        "b": 3,
        "c": [3, 1],
    }


def test_a_default_is_not_used_where_it_would_never_finish_the_array():
    schema = {"items": {"default": 0}, "contains": {"type": "null"}}
    assert generating(schema, "[").close(defaults=True).text == "[null]"


def requiring(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


DAY = {"type": "string", "format": "date", "nullable": True}


@pytest.mark.parametrize("defaults", [False, True])
@pytest.mark.parametrize(
    "value",
    [
        DAY,
        DAY | {"default": None},
        {"allOf": [DAY]},
        {"anyOf": [DAY, {"const": "never"}]},
        {"type": "boolean", "nullable": True, "const": False},
        {"type": "string", "nullable": True, "enum": ["pending", None]},
        {"type": "integer", "nullable": True, "minimum": 123456},
        {"type": "array", "items": DAY, "minItems": 2, "nullable": True},
        {"type": "array", "items": DAY, "minItems": 3, "uniqueItems": True},
        requiring(start=DAY, inner=requiring(end=DAY) | {"nullable": True}) | {"nullable": True},
    ],
)
def test_closing_invents_no_null_that_only_nullable_allows(value, defaults):
    schema = requiring(a=value, b=value)
    for cursor in (generating(schema), closer.compile(schema).cursor()):
        closed = cursor.close(defaults=defaults)
        jsonschema_rs.validate(schema, json.loads(closed.text), validate_formats=True)


def test_a_null_that_was_begun_or_that_the_type_lists_is_kept():
    assert generating(requiring(a=DAY), '{"a": n').close().text == '{"a": null}'
    listed = DAY | {"type": ["string", "null"]}
    assert generating(requiring(a=listed)).close().text == '{"a": null}'
    closed = generating(requiring(a=DAY), '{"a": ').close(defaults=True)
    assert (closed.repairs[0], closed.defaults) == (("/a", "filled"), ())


def test_null_stays_where_nothing_else_ends_the_value():
    chain = requiring(next={"$ref": "#"}) | {"nullable": True}
    assert generating(chain, "{").close().text == '{"next": {"next": null}}'
    needs_null = {"type": "array", "items": DAY, "contains": {"type": "null"}}
    assert generating(needs_null).close().text == "[null]"


@pytest.mark.parametrize(
    ("options", "takes_keys"),
    [
        ({"type": "object", "properties": {}}, True),
        ({"type": "object", "properties": {}, "required": ["size"]}, True),
        ({"anyOf": [{"properties": {}}, {"type": "null"}]}, True),
        ({"properties": {}, "additionalProperties": False}, False),
        ({"allOf": [{"properties": {}}, {"properties": {"size": {}}}]}, False),
    ],
)
def test_a_nested_object_with_empty_properties_is_free_form(options, takes_keys):
    cursor = generating(requiring(options=options), '{"options": {')
    assert cursor.feed(b'"shelf": "top"') == takes_keys


def test_empty_properties_at_the_root_means_no_keys():
    empty = {"type": "object", "properties": {}}
    assert generating(empty).forced() == b"{}"
    assert generating({"$ref": "#/$defs/none", "$defs": {"none": empty}}).forced() == b"{}"
    either = {"anyOf": [empty, requiring(options=empty)]}
    assert not generating(either).feed(b'{"shelf"')
    assert generating(either).feed(b'{"options": {"shelf": 1}}')


@pytest.mark.parametrize(
    ("schema", "takes_others"),
    [
        ({"properties": {"a": {}}}, False),
        ({"allOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]}, False),
        ({"type": "object"}, True),
        ({"properties": {"a": {}}, "additionalProperties": True}, True),
        ({"properties": {"a": {}}, "minProperties": 2}, True),
        ({"if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["a"]}}, True),
    ],
)
def test_generation_keeps_to_declared_keys(schema, takes_others):
    assert generating(schema, '{"a": 1').feed(b', "z": 1}') == takes_others


def test_generation_merges_declared_and_required_keys():
    schema = {"properties": {"a": {}}, "required": ["c"], "anyOf": [{"properties": {"b": {}}}]}
    assert generating(schema, '{"b": 1, "c": 1, "a": 1}').complete


@pytest.mark.parametrize(
    ("schema", "legal", "illegal"),
    [
        ({"type": "integer"}, ["9" * 20, "-1"], ["9" * 21, "-0", "1e", "1."]),
        ({"type": "number"}, ["200e9", "6.674e-11", "0." + "1" * 20], ["1e100", "0." + "1" * 21]),
        ({"minimum": 0, "maximum": 1}, ["1e-5", "1.0"], ["2", "1.1", "0.5e", "-"]),
        ({"exclusiveMaximum": 1}, ["0.999"], ["0." + "9" * 17]),  # It would be read as 1.0.
        ({"type": "integer", "minimum": 10**30}, ["1" + "0" * 30], ["1" * 32]),
    ],
)
def test_generated_numbers(schema, legal, illegal):
    assert all(generating(schema, text).complete for text in legal)
    assert not any(generating(schema).feed(text.encode()) for text in illegal)


def test_among_equally_short_numbers_the_least_is_filled():
    assert generating({"type": "integer", "minimum": 1200}).close().text == "1200"


def test_the_depth_limit_is_never_a_dead_end():
    pair = {"type": "object", "properties": {"x": {"const": [[]]}, "n": {"$ref": "#"}}}
    schema = {**pair, "required": ["x"]}
    cursor = generating(schema, "{")
    while cursor.feed(b'"n": {'):
        pass
    closed = cursor.close()
    assert closed.text.count("{") == MAX_DEPTH - 2
    assert judge(schema).is_valid(json.loads(closed.text))


def test_a_unique_array_ends_when_its_values_run_out():
    schema = {"items": {"type": "integer", "minimum": 1, "maximum": 12}, "uniqueItems": True}
    cursor = generating(schema, "[1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, ")
    assert cursor.forced() == b"11]"


def test_bounded_unique_arrays_nest():
    schema = {"type": "array", "items": {"$ref": "#"}, "uniqueItems": True, "maxItems": 2}
    cursor = generating(schema, "[[], " * 20 + "[[]]")
    assert cursor.forced() == b"]" * 20


def test_unique_arrays_nest():
    children = {"type": "array", "items": {"$ref": "#"}, "uniqueItems": True}
    schema = {"type": "object", "properties": {"c": children}}
    cursor = generating(schema, '{"c": [{"c": []}, ' * 20)
    assert not cursor.feed(b'{"c": []}')
    assert cursor.close().suffix == b"{}" + b"]}" * 20
