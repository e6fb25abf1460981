"""The part of the smolagents adapter that runs in the workspace's interpreter. The host only reads its source.

It needs only the standard library of Python 3.8 or later.
"""

from __future__ import annotations
import __future__

import base64
import builtins
import json
import sys
from collections.abc import Callable
from typing import Any


def install(setup: dict[str, Any], variables: dict[str, Any]) -> None:
    """Puts the agent's variables and tools among those of the cells."""
    serializer = run(setup["serializer"])["SafeSerializer"]
    add_types(serializer)
    variables.update(serializer.loads(setup["variables"]))
    for name, source in setup["tools"].items():
        tool = run(source)[name]
        if hasattr(tool, "setup"):
            tool.setup()
        if name == "final_answer":
            tool = ending_the_step(tool, serializer, setup["answer_path"], setup["answer_label"])
        variables[name] = tool


def run(source: str) -> dict[str, Any]:
    """Runs source apart from the cells' variables. Its annotations may name what it has not imported."""
    names: dict[str, Any] = {"__name__": "tools"}
    exec(compile(source, "<tool>", "exec", __future__.annotations.compiler_flag), names)
    return names


def ending_the_step(tool: Callable[..., object], serializer: Any, path: str, label: str) -> Callable[..., None]:
    def final_answer(*args: object, **kwargs: object) -> None:
        answer = tool(*args, **kwargs)
        try:
            encoded = json.dumps(serializer.to_json_safe(answer))
        except Exception as error:
            hint = "give final_answer text, numbers, lists, dicts or an image, or save a file and give its name"
            raise TypeError(f"{error}; {hint}") from None
        # A cell's value is too small for an answer, so it goes in a file.
        with open(path, "w") as file:
            file.write(encoded)
        vars(builtins)["__playpen__"].keep(Unquoted(f"{label}{answer!r}"))
        sys.exit(0)

    return final_answer


class Unquoted(str):
    """Text that shows without quotes when it is a cell's value."""

    def __repr__(self) -> str:
        return str(self)


def add_types(serializer: Any) -> None:
    """Has the serializer send images as bare pixels, so that the host need not read any format of image."""
    usual = serializer.to_json_safe

    def to_json_safe(value: Any) -> Any:
        if is_a(value, "matplotlib.figure", "Figure"):
            value.canvas.draw()
            pixels = value.canvas.buffer_rgba()
            return image("RGBA", (pixels.shape[1], pixels.shape[0]), bytes(pixels))
        if is_a(value, "PIL.Image", "Image"):
            plain = value if value.mode in ("L", "RGB") else value.convert("RGBA")
            return image(plain.mode, plain.size, plain.tobytes())
        if isinstance(value, dict) and "__type__" in value:  # That key would be taken for the serializer's own.
            return {"__type__": "dict_with_complex_keys", "data": [to_json_safe(list(pair)) for pair in value.items()]}
        if isinstance(value, dict):
            return usual(dict(value))
        if is_a(value, "numpy", "generic"):
            return usual(value.item())
        return usual(value)

    serializer.to_json_safe = to_json_safe


def is_a(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def image(mode: str, size: tuple[int, int], pixels: bytes) -> dict[str, object]:
    return {"__type__": "pixels", "mode": mode, "size": size, "data": base64.b64encode(pixels).decode()}
