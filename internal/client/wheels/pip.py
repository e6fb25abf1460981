"""Runs pip for another machine, and lets it start no program.

The first argument holds that machine's values for environment markers, which pip
otherwise takes from this computer even when it is told the platform.
"""
import sys

del sys.path[0]  # The current folder, where anything may be called pip.

import json
import runpy

STARTS = ("subprocess.Popen", "os.exec", "os.fork", "os.forkpty", "os.posix_spawn", "os.spawn", "os.system")


def refuse_programs(event, _):
    # pip builds a source archive or a folder that is named by URL or path, even under
    # --only-binary and even as a wheel's dependency. It does that in another process.
    if event in STARTS:
        raise PermissionError("PLAYPEN_NO_BUILD")


try:
    from pip._vendor.packaging import markers
except ImportError:
    sys.exit("PLAYPEN_NO_PIP")

environment = dict(markers.default_environment(), **json.loads(sys.argv.pop(1)))
markers.default_environment = environment.copy
sys.addaudithook(refuse_programs)
runpy.run_module("pip", run_name="__main__", alter_sys=True)
