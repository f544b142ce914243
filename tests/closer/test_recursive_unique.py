import json

import jsonschema_rs

import closer


def test_unique_arrays_that_must_contain_their_own_kind_close():
    inner = {"type": "array", "contains": {"$ref": "#"}, "minContains": 3}
    schema = {"contains": inner, "uniqueItems": True}
    cursor = closer.compile(schema).cursor()
    for byte in b"[[[[[[0, 1":
        assert cursor.feed(bytes([byte]))
        jsonschema_rs.validate(schema, json.loads(cursor.close().text))
