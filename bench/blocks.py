"""Runs each line of stdin as a Python block through an adapter, and prints the last line of its output.

With the argument "cells", the blocks run in the kept interpreter. Otherwise each is a script.
"""

import sys

from autogen.coding import CodeBlock

from playpen.ag2classic import Executor

with Executor(stateful=sys.argv[1] == "cells", timeout=600) as executor:
    for line in sys.stdin:
        result = executor.execute_code_blocks([CodeBlock(code=line, language="python")])
        print(result.output.splitlines()[-1], flush=True)
