import pytest

from loadtest.client.reply import Piece
from loadtest.ttft.milestones import first_argument, first_free_byte

STRING = {"type": "string"}
INTEGER = {"type": "integer"}


def an_object(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)}


def streamed(text):
    """A character a second, so that a time is also an offset."""
    return [Piece(second, character) for second, character in enumerate(text)]


@pytest.mark.parametrize(
    ("schema", "before", "rest"),
    [
        (an_object(city=STRING), '{"city": "', 'Oslo"}'),
        (an_object(city=STRING), '{\n  "city" :\t"', ' Oslo"\n}'),
        (an_object(city=STRING), '{"city":"', '"}'),
        (an_object(city=STRING), '{"city":"', '東京"}'),
        (an_object(days=INTEGER), '{"days":  ', "-3}"),
        (an_object(a=STRING, b=STRING), '{"b": "', 'x", "a": "y"}'),
        (an_object(unit={"enum": ["c", "f"]}, n=INTEGER), '{"unit": "f", "n": ', "3}"),
        (an_object(n={"enum": [1, 2]}, city=STRING), '{"n": 2 , "city": "', 'x"}'),
        (an_object(on={"type": "boolean"}, n=INTEGER), '{"on": true, "n": ', "3}"),
        (an_object(tags={"type": "array", "items": STRING}), '{"tags": ["', 'x"]}'),
        (an_object(tags={"type": "array", "items": STRING}, n=INTEGER), '{"tags": [], "n": ', "1}"),
        (an_object(id={"type": "string", "pattern": "^ID-[0-9]+$"}), '{"id": "ID-', '7"}'),
        (an_object(**{'a "b" 1': STRING}), r'{"a \"b\" 1": "', 'x"}'),
        (an_object(city=STRING), '{"', 'town": "Oslo"}'),
    ],
)
def test_ttft_ends_at_the_first_byte_that_only_the_model_could_write(schema, before, rest):
    assert first_free_byte(streamed(before + rest), schema, ()) == len(before)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (an_object(city=STRING), '{"city": "'),
        (an_object(unit={"enum": ["c", "f"]}), '{"unit": "c"}'),
        (an_object(city=STRING), "{ \n \n "),
    ],
)
def test_a_reply_without_a_free_value_has_no_ttft(schema, text):
    assert first_free_byte(streamed(text), schema, ()) is None


@pytest.mark.parametrize(
    ("filled", "counts"), [({"/a~1b/0"}, False), ({"/a~1b"}, False), ({"/z", "/a~1b/1"}, True)]
)
@pytest.mark.parametrize(("item", "text"), [(STRING, '""'), (INTEGER, "0")])
def test_a_value_that_the_server_filled_in_is_not_the_models(item, text, filled, counts):
    schema = an_object(**{"a/b": {"type": "array", "items": item}})
    pieces = streamed(f'{{"a/b": [{text}, {text}]}}')
    assert (first_free_byte(pieces, schema, filled) is not None) == counts


@pytest.mark.parametrize(
    ("through", "rest"),
    [('{"a": "x,\\"y"', ', "b": 1}'), ('{"a": 125,', ' "b": 1}'), (' { "a": {"b": [1]}', "}")],
)
def test_the_first_argument_arrives_when_its_value_is_known_to_be_whole(through, rest):
    assert first_argument(streamed(through + rest)) == len(through) - 1


@pytest.mark.parametrize("text", ["", "{}", '{"a": "x', '{"a": 12', "Hello"])
def test_an_unfinished_first_argument_never_arrives(text):
    assert first_argument(streamed(text)) is None
