"""What the scripted model says in each example: it writes a module, misuses it, and then gets its plot."""

import sys

MODULE = '''# filename: chart.py
import struct
import zlib


def bars(values, path):
    """Draws a bar chart as a PNG, with nothing but the standard library."""
    width, height = 20 * len(values), 10 * max(values)
    rows = b"".join(
        b"\\0" + bytes(60 if x % 20 > 3 and height - y <= 10 * values[x // 20] else 255 for x in range(width))
        for y in range(height)
    )
    header = struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0)
    with open(path, "wb") as png:
        png.write(b"\\x89PNG\\r\\n\\x1a\\n")
        for chunk in (b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"):
            png.write(struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)))
'''
MISTAKE = 'import chart\nchart.bar([3, 7, 5], "plot.png")\n'
CORRECTION = 'import chart\nchart.bars([3, 7, 5], "plot.png")\nprint("drew", 1 + 2, "bars")\n'

TASK = "Plot 3, 7 and 5."
BLOCKS = [MODULE, MISTAKE, CORRECTION]
REPLIES = [*(f"```python\n{code}```" for code in BLOCKS), "TERMINATE"]

# The machine named on the command line, or else a sandbox on this computer.
WHERE = {"on": sys.argv[1]} if sys.argv[1:] else {"local": True}
