"""Reads a final answer, whose bytes the machine has chosen. Only plain values can come of them."""

from __future__ import annotations

import base64
import datetime
import importlib
import json
import re
from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import PIL.Image

from ._errors import Error

MAX_SIZE = 32 << 20

_BYTES_PER_PIXEL = {"L": 1, "RGB": 3, "RGBA": 4}
_NUMBER_TYPES = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex(64|128)")
# A set or a dict takes quadratic time to build from keys that all have one hash.
_MAX_KEYS_WITH_ONE_HASH = 100
# A few bytes of Decimal could otherwise fill the memory once they are turned into an int.
_MAX_EXPONENT = 1000


def decode(encoded: bytes) -> object:
    if len(encoded) > MAX_SIZE:
        raise Error(f"the final answer has more than {MAX_SIZE >> 20} MiB; save it in a file, and give that name")
    try:
        return json.loads(encoded, object_hook=_build)
    except (ValueError, TypeError, LookupError, ArithmeticError, RecursionError):
        raise Error("the final answer was refused; give final_answer text, numbers, lists, dicts or an image") from None


def _build(fields: dict[str, Any]) -> object:
    """Turns an object of JSON into the value that it stands for. Its fields have been turned already."""
    return _BUILDERS[fields["__type__"]](fields) if "__type__" in fields else fields


def _keys(keys: list[Any]) -> list[Any]:
    if max(Counter(map(hash, keys)).values(), default=0) > _MAX_KEYS_WITH_ONE_HASH:
        raise ValueError("too many keys have one hash")
    return keys


def _dict(fields: dict[str, Any]) -> object:
    _keys([key for key, _ in fields["data"]])
    return dict(fields["data"])


def _decimal(fields: dict[str, Any]) -> object:
    number = Decimal(fields["data"])
    if abs(number.adjusted()) > _MAX_EXPONENT:
        raise ValueError("the exponent is too large")
    return number


def _image(fields: dict[str, Any]) -> object:
    width, height = map(int, fields["size"])
    pixels = base64.b64decode(fields["data"])
    if min(width, height) < 1 or len(pixels) != width * height * _BYTES_PER_PIXEL[fields["mode"]]:
        raise ValueError("the size does not fit the pixels")
    return PIL.Image.frombytes(fields["mode"], (width, height), pixels)


def _array(fields: dict[str, Any]) -> object:
    """Returns an array of numbers. Any other stays a list, since its type could ask for any amount of memory."""
    if not _NUMBER_TYPES.fullmatch(fields["dtype"]):
        return fields["data"]
    try:
        return importlib.import_module("numpy").array(fields["data"], dtype=fields["dtype"])
    except ImportError:
        return fields["data"]


_BUILDERS: dict[str, Callable[[dict[str, Any]], object]] = {
    "tuple": lambda fields: tuple(fields["data"]),
    "set": lambda fields: set(_keys(fields["data"])),
    "frozenset": lambda fields: frozenset(_keys(fields["data"])),
    "dict_with_complex_keys": _dict,
    "dataclass": lambda fields: fields["data"],
    "bytes": lambda fields: base64.b64decode(fields["data"]),
    "complex": lambda fields: complex(fields["real"], fields["imag"]),
    "Decimal": _decimal,
    "datetime": lambda fields: datetime.datetime.fromisoformat(fields["data"]),
    "date": lambda fields: datetime.date.fromisoformat(fields["data"]),
    "time": lambda fields: datetime.time.fromisoformat(fields["data"]),
    "timedelta": lambda fields: datetime.timedelta(seconds=fields["total_seconds"]),
    # As a Path, it would name a file of the host's.
    "Path": lambda fields: fields["data"],
    "ndarray": _array,
    "pixels": _image,
}
