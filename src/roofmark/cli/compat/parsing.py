"""An argparse parser, and complaints that are one line, like every other command's."""

import argparse
import sys
from collections.abc import Callable
from typing import NoReturn

from roofmark.core.errors import CannotRunError, InputError, describe
from roofmark.report.text import printable


class Parser(argparse.ArgumentParser):
    def __init__(self, program: str, description: str) -> None:
        super().__init__(f"roofmark compat {program}", description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")

    def count(self, *flags: str, least: int = 0, default: int | None = None, about: str) -> None:
        """Add an option that takes a whole number, in decimal or after 0x."""

        def parse(text: str) -> int:
            try:
                value = int(text, 16 if text.lower().startswith("0x") else 10)
            except ValueError:
                value = -1
            if not least <= value < 2**31:
                raise argparse.ArgumentTypeError(f"{text!r} is not from {least} to {2**31 - 1}")
            return value

        ending = "" if default is None else f" (default: {default})"
        self.add_argument(*flags, type=parse, default=default, metavar="N", help=about + ending)


def guarded(run: Callable[[argparse.Namespace], int], given: argparse.Namespace) -> int:
    """The exit status of a command that measures in this process, where a driver may refuse."""
    try:
        return run(given)
    except (InputError, BrokenPipeError):
        raise
    except CannotRunError as error:
        raise InputError(describe(error)) from error
    except Exception as error:
        print(f"roofmark: {printable(describe(error))}", file=sys.stderr)
        return 1


def notice(text: str) -> None:
    print(f"warning: {printable(text)}", file=sys.stderr)
