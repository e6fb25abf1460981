"""Runs each line of stdin as a cell in a local ipykernel, and prints its value."""

import sys
from typing import Any

from jupyter_client.manager import start_new_kernel


def show(message: dict[str, Any]) -> None:
    if message["msg_type"] == "execute_result":
        values.append(message["content"]["data"]["text/plain"])


values: list[str] = []
manager, client = start_new_kernel()
for line in sys.stdin:
    client.execute_interactive(line, output_hook=show)
    print(values.pop(), flush=True)
manager.shutdown_kernel(now=True)
