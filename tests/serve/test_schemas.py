import pytest

from serve.schemas import shape_of


@pytest.mark.parametrize("properties", [{}, [], None])
@pytest.mark.parametrize("is_tool", [True, False])
def test_empty_properties_means_no_arguments_but_any_answer(properties, is_tool):
    shape = shape_of({"type": "object", "properties": properties}, is_tool, "error")
    assert shape.cursor().feed(b'{"shelf": "top"}') != is_tool
