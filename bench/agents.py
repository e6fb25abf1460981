"""Measures what each adapter adds to `playpen run` in a live workspace. Run it with `make bench-agents`."""

import asyncio
import os
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from autogen.coding import CodeBlock as ClassicBlock
from autogen_core import CancellationToken
from autogen_core.code_executor import CodeBlock

import rig
from playpen import ag2, ag2classic, autogen

ROUNDS, WARM_UP = int(os.environ.get("ROUNDS", "100")), 5
CODE = "print(1)"


async def measure() -> dict[str, list[float]]:
    Path("block.py").write_text(CODE)
    executor, classic, environment = autogen.Executor(), ag2classic.Executor(), ag2.Environment()

    stateful = ag2.Environment(stateful=True)
    rig.playpen_cli("start", "bench")

    async def command() -> str:
        return subprocess.check_output(["playpen", "run", "--workspace=bench", "block.py"], text=True)

    async def with_autogen() -> str:
        return (await executor.execute_code_blocks([CodeBlock(CODE, "python")], CancellationToken())).output

    async def with_classic() -> str:
        return classic.execute_code_blocks([ClassicBlock(code=CODE, language="python")]).output

    async def with_ag2() -> str:
        return (await environment.run(CODE, "python")).output

    async def with_cells() -> str:
        return (await stateful.run(CODE, "python")).output

    ways: dict[str, Callable[[], Awaitable[str]]] = {
        "playpen run": command,
        "playpen.autogen": with_autogen,
        "playpen.ag2classic": with_classic,
        "playpen.ag2": with_ag2,
        "stateful=True": with_cells,
    }
    times: dict[str, list[float]] = {name: [] for name in ways}
    async with executor, environment, stateful:
        with classic:
            for _ in range(WARM_UP + ROUNDS):
                for name in random.sample(list(ways), len(ways)):
                    start = time.perf_counter()
                    output = await ways[name]()
                    times[name].append(1000 * (time.perf_counter() - start))
                    assert output == "1\n", output
    return {name: ms[WARM_UP:] for name, ms in times.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as temp:
        os.chmod(temp, 0o755)
        os.chdir(temp)
        os.environ["PLAYPEN_HOME"] = f"{temp}/host"
        with rig.connected(Path(temp)):
            times = asyncio.run(measure())
    print(f"{ROUNDS} rounds, {os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    print(f"{'ms':20}{'median':>8}{'p90':>8}{'added':>8}")
    for name, ms in times.items():
        added = statistics.median(a - b for a, b in zip(ms, times["playpen run"], strict=True))
        print(f"{name:20}{statistics.median(ms):8.1f}{statistics.quantiles(ms, n=10)[-1]:8.1f}{added:+8.1f}")


if __name__ == "__main__":
    main()
