"""The command line: ``kelly-cvx``, or ``python -m kelly_cvx``."""

import argparse
import sys

from kelly_cvx.proof import verify


def main(arguments: list[str] | None = None) -> int:
    """Run a command. Give 0 if it passes, 1 if it fails, and 2 for bad input."""
    parser = argparse.ArgumentParser(prog="kelly-cvx")
    commands = parser.add_subparsers(dest="command", required=True)
    checking = commands.add_parser("verify", help="check a file that Proof.save wrote")
    checking.add_argument("file")
    return verify.main(parser.parse_args(arguments).file)


if __name__ == "__main__":
    sys.exit(main())
