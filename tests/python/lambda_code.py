"""Functions for Lambda layers. lambda_code.json holds them as each version of Python compiles them.

To write that file again: lambda_code.py PYTHON...
"""

import json
import subprocess
import sys
from pathlib import Path

STORED = Path(__file__).with_suffix(".json")
ARITHMETIC = [
    "f = lambda x: x",
    "f = lambda x: x / 127.5 - 1.",
    "f = lambda x: (2 * x - 255) * (1 / 255) + -3",
    "f = lambda x: 1 / -x + 2 ** +x - x ** 2 * x",
    "f = lambda x: x // 2 + -x % 3",
    "f = lambda x: x * -12345678901234567890 / 4294967296",
    "def f(x):\n 'Scales.'\n y = x / 2; y -= 1; y *= x; y += 9; y /= 3\n pass\n return y - x",
    "def f(x):\n x = x * 3\n x //= 2\n x **= 2\n x %= 7\n return x",
    "def f(x):\n a = 16777217\n b = (a - 16777216) / 4\n unused = x * x\n return x * (b ** b + b)",
]
REFUSED = [
    "f = lambda x: abs(x)",
    "f = lambda x: x * scale",
    "f = lambda x: x.T",
    "f = lambda x: x[0] / 2",
    "f = lambda x: x @ x",
    "f = lambda x: x > 1",
    "f = lambda x: ~x",
    "f = lambda x: x & 1",
    "f = lambda x: x * 2j",
    "f = lambda x: x * '2'",
    "f = lambda x: x + None",
    "f = lambda x: x + 1 / 0",
    "f = lambda x: x / 2 if x else x",
    "f = lambda x: (x, x)",
    "f = lambda x: 1.5",
    "f = lambda x, y=2: x * y",
    "f = lambda x, *, y=2: x * y",
    "f = lambda x, *more: x",
    "f = (lambda scale: lambda x: x * scale)(2)",
    "def f(x):\n x / 2",
    "def f(x):\n return x\n yield",
    "async def f(x):\n return x",
    "def f(x):\n while True:\n  x = x / 2\n  if x is None: return x",
]
COMPILER = """
import codecs, json, marshal, sys
codes = []
for source in json.load(sys.stdin):
    names = {}
    exec(source, names)
    codes.append(codecs.encode(marshal.dumps(names["f"].__code__), "base64").decode())
print(json.dumps({"%d.%d" % sys.version_info[:2]: codes}))
"""


def compiled(python, sources):
    """By that Python's version, the code of each source's function, as Keras stores it."""
    output = subprocess.check_output([python, "-c", COMPILER], input=json.dumps(sources), text=True)
    return json.loads(output)


if __name__ == "__main__":
    versions = {}
    for python in sys.argv[1:]:
        versions |= compiled(python, ARITHMETIC + REFUSED)
    STORED.write_text(json.dumps(versions, indent=0) + "\n")
