"""What the characters of a key or a string in another syntax are in JSON."""

import json

ESCAPED = {byte: json.dumps(chr(byte))[1:-1].encode() for byte in (*range(0x20), *b'"\\')}
"""The characters that JSON must escape."""

PYTHON_ESCAPES = {
    **{byte: b"\\%c" % byte for byte in b'\\"bfnrtu'},
    ord("'"): b"'",
    ord("a"): ESCAPED[0x07],
    ord("v"): ESCAPED[0x0B],
    ord("x"): b"\\u00",
}
"""By the byte after the backslash. Hexadecimal digits follow as they are."""

KEEP_BACKSLASH = bytes(range(0x20, 0x7F)).translate(None, bytes(PYTHON_ESCAPES) + b"01234567NU")
"""Python reads `\\d` as both characters. Octal, named and eight-digit escapes are masked."""

BEGINS_NO_KEY = b" \t\r\n,'\")]}"
"""Where any bare key may begin, a model that writes one of these means something else."""
