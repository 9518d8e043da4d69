"""The commands that need Python's libraries. The `cnnscope` program has all the others."""

import argparse
import sys

from . import Error, UsageError, convert


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m cnnscope", description=__doc__)
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "convert", help="Save a checkpoint as one .pt2 file, with its preprocessing and class names"
    )
    command.add_argument(
        "checkpoint", help="hf:NAME, a timm or transformers folder, or a file of weights"
    )
    command.add_argument("-o", "--output", required=True, metavar="FILE.pt2")
    command.add_argument(
        "-a",
        "--architecture",
        default="",
        metavar="NAME",
        help="for a file of weights: the network's name in torchvision or timm",
    )
    given = parser.parse_args()
    try:
        convert(given.checkpoint, given.output, architecture=given.architecture)
    except Error as error:
        print(f"cnnscope: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    print(f"Wrote {given.output}")


if __name__ == "__main__":
    main()
