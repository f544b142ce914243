"""Tells a value that was only respelled from one that says something else."""

import re
import unicodedata
from contextlib import suppress
from datetime import datetime
from decimal import Decimal
from typing import Any

import dateutil.parser

_NUMERAL = re.compile(r"[-+]?(?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]*)\.?[0-9]*(?:[eE][-+]?[0-9]{1,3})?")
_BETWEEN_WORDS = re.compile(r"[\s_\-./:,]+")
_INSIDE_A_NAME = re.compile(r"(?<=\w)[\s_\-]+(?=\w)|[\s()']")
_DATE_OR_TIME = re.compile(r"[0-9]{1,4}([-/.])[0-9]{1,2}\1[0-9]{1,4}\b|[0-9]{1,2}:[0-9]{2}")
_LONGEST_DATE = 64


def means_the_same(wanted: Any, written: Any) -> bool:
    """Quotes, letter case, the signs between words and the layout of a date may differ."""
    if isinstance(wanted, list) and len(wanted) == 1 and not isinstance(written, list):
        return means_the_same(wanted[0], written)
    if isinstance(wanted, list | dict) or isinstance(written, list | dict):
        return bool(wanted == written)
    if (number := as_number(wanted)) is not None and (other := as_number(written)) is not None:
        return number == other
    one, two = _folded(wanted), _folded(written)
    return (
        _BETWEEN_WORDS.split(one) == _BETWEEN_WORDS.split(two)
        or _INSIDE_A_NAME.sub("", one) == _INSIDE_A_NAME.sub("", two)
        or _same_moment(f"{wanted}", f"{written}")
    )


def as_number(value: Any) -> Decimal | None:
    with suppress(ArithmeticError):
        if _NUMERAL.fullmatch(text := f"{value}".strip()):
            return Decimal(text.replace(",", ""))
    return None


def _folded(value: Any) -> str:
    letters = unicodedata.normalize("NFKD", f"{value}".casefold())
    return "".join(c for c in letters if not unicodedata.combining(c)).strip().removesuffix(".")


def _same_moment(wanted: str, written: str) -> bool:
    """The written one may add what the wanted one left open, such as a year or a time zone."""
    is_date = _DATE_OR_TIME.match(written) and re.search("[0-9]", wanted)
    if not is_date or max(len(wanted), len(written)) > _LONGEST_DATE:
        return False
    # Where the year comes first, the month always follows it.
    orders = (False,) if re.match("[0-9]{4}", wanted) else (False, True)
    with suppress(ValueError, OverflowError):
        moment = dateutil.parser.parse(written, default=datetime(2000, 1, 1))
        return any(
            dateutil.parser.parse(wanted, default=moment, dayfirst=dayfirst) == moment
            for dayfirst in orders
        )
    return False
