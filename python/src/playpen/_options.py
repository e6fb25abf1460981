"""The operator's policy, and the parameters that it becomes."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from ._errors import Refused

DEFAULT_TIMEOUT = 600
DEFAULT_PATIENCE = 900


class Options(TypedDict, total=False):
    """Each is the flag of `playpen run` of that name, with times in seconds. None is the default."""

    on: str | None
    local: bool
    timeout: float | None
    wait: float | None
    allow: Sequence[str] | None
    net: Literal["none", "internet"] | None
    wheels: str | None
    container: str | None
    memory: str | int | None
    cpus: float | None
    pids: int | None
    disk: str | int | None
    env: Mapping[str, str] | None
    # Each is NAME@HOST[:PORT], and takes its value from os.environ.
    secrets: Sequence[str] | None
    host_ports: Sequence[int] | None
    labels: Mapping[str, str] | None
    # Not a flag: the time beyond `timeout` that queueing and transfers may take.
    patience: float | None


def check(options: Options) -> None:
    """Raises TypeError or ValueError for what needs no host to be found wrong."""
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"unknown option {unknown[0]!r}; the options are {', '.join(Options.__annotations__)}")
    if options.get("local") and options.get("on") is not None:
        raise ValueError("local= and on= do not go together; give one")
    for name in ("timeout", "wait", "patience"):
        value = options.get(name)
        if value is not None and not (isinstance(value, int | float) and 0 <= value < math.inf):
            raise ValueError(f"{name}={value!r} is not a length of time; give a number of seconds")
    if options.get("timeout") == 0:
        raise ValueError("timeout= must be more than 0")
    if isinstance(options.get("allow"), str):
        raise TypeError(f"allow= takes a list; write allow=[{options['allow']!r}]")
    if isinstance(options.get("secrets"), str | Mapping):
        raise TypeError('secrets= takes a list; write secrets=["API_KEY@api.example.com"], and set that variable')
    if not isinstance(options.get("labels") or {}, Mapping):
        raise TypeError('labels= takes a dict; write labels={"task": "plots"}')
    if isinstance(options.get("host_ports"), str | int):
        raise TypeError(f"host_ports= takes a list; write host_ports=[{options['host_ports']}]")


def params(options: Options) -> dict[str, Any]:
    """Returns the options as the program takes them."""
    patience = options.get("patience")
    secrets = [str(secret) for secret in options.get("secrets") or ()]
    # The program's own environment is as ours was when it started.
    names = [secret.partition("@")[0].strip() for secret in secrets]
    result: dict[str, Any] = {
        "secrets": secrets,
        "secret_values": {name: os.fsencode(os.environ.get(name, "")).decode(errors="replace") for name in names},
        "host_ports": [str(port) for port in options.get("host_ports") or ()],
        "local": bool(options.get("local")),
        "allow": [str(host) for host in options.get("allow") or ()],
        "env": {str(name): str(value) for name, value in (options.get("env") or {}).items()},
        "labels": {str(key): str(value) for key, value in (options.get("labels") or {}).items()},
        "patience": DEFAULT_PATIENCE if patience is None else patience,
    }
    for name in ("on", "timeout", "wait", "net", "wheels", "container", "memory", "cpus", "pids", "disk"):
        if (value := options.get(name)) == "":
            raise Refused(f"{name}= is empty; give a value, or None for the default")
        result[name] = "" if value is None else str(value)
    return result


def with_framework(options: Options, framework: str) -> Mapping[str, str]:
    """Returns the labels of an adapter's runs."""
    check({"labels": options.get("labels")})
    return {"framework": framework, **(options.get("labels") or {})}


def time_limit(options: Options) -> float:
    """Returns the longest that one run may take, from end to end."""
    patience: float = params(options)["patience"]
    return (options.get("timeout") or DEFAULT_TIMEOUT) + patience
