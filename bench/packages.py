"""Prints what a wheel set and a container add to a trivial job. The argument is the number of rounds."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
BIN = HERE.parent / "bin"
ROUNDS = int(sys.argv[1]) if len(sys.argv) > 1 else 200
CASES = {"Neither": [], "A wheel set": ["--wheels", "sci"], "A container": ["--container", "sci"]}
SCRIPTS = {"empty.sh": "#!/bin/sh\n", "empty.py": "pass\n"}


def playpen(*args):
    began = time.perf_counter()
    subprocess.run([BIN / "playpen", *args], check=True, stdout=subprocess.DEVNULL)
    return 1000 * (time.perf_counter() - began)


def measure():
    subprocess.run(["sh", HERE.parent / "test/e2e/testdata/image.sh"], check=True, stdout=subprocess.DEVNULL)
    playpen("containers", "add", "sci", "docker.tar")
    playpen("wheels", "add", "--name", "sci", "pandas", "matplotlib")
    for name, content in SCRIPTS.items():
        Path(name).write_text(content)
    times = {(case, script): [] for case in CASES for script in SCRIPTS}
    for _ in range(1 + ROUNDS):
        for case, script in random.sample(list(times), len(times)):
            times[case, script].append(playpen("run", "--local", *CASES[case], script))
    medians = {key: statistics.median(taken[1:]) for key, taken in times.items()}
    print(f"| Median of {ROUNDS} | " + " | ".join(f"`{script}`" for script in SCRIPTS) + " |\n|---|---|---|")
    for case in CASES:
        cells = []
        for script in SCRIPTS:
            median, neither = medians[case, script], medians["Neither", script]
            added = f" ({median / neither - 1:+.1%})" if CASES[case] else ""
            cells.append(f"{median:.1f} ms{added}")
        print(f"| {case} | " + " | ".join(cells) + " |")


with tempfile.TemporaryDirectory() as work:
    os.chdir(work)
    os.environ["PLAYPEN_HOME"] = work + "/host"
    playpen("init", "--port", str(random.randrange(30000, 32000)))
    with subprocess.Popen([BIN / "playpen-serve"], stderr=subprocess.DEVNULL) as serve:
        try:
            measure()
        finally:
            serve.terminate()
