"""Options on the command line, made from the declaration of the settings."""

import argparse
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from mpiqdcsg.errors import InputError
from mpiqdcsg.launcher import is_first_rank
from mpiqdcsg.options import Option, spelt
from mpiqdcsg.settings.catalogue import groups
from mpiqdcsg.settings.method import own_constants
from mpiqdcsg.settings.synonyms import unknown_setting
from mpiqdcsg.version import __version__

QUESTIONS = {"-h", "--help", "--version"}


class Parser(argparse.ArgumentParser):
    """Raises `InputError` where argparse would exit, so that only one rank speaks."""

    def __init__(self, command: str, commands: Mapping[str, str]) -> None:
        listing = "\n".join(f"  {name:<10} {what}" for name, what in commands.items())
        super().__init__(
            prog=f"mpiqdcsg {command}",
            description=f"commands:\n{listing}" if command == "run" else commands[command],
            formatter_class=argparse.RawDescriptionHelpFormatter,
            argument_default=argparse.SUPPRESS,
            allow_abbrev=False,
        )
        self.add_argument("--version", action="version", version=__version__)
        # argparse would take -1e-3, -inf and -1,2 for options.
        self._negative_number_matcher = re.compile(r"-(\.?\d|inf)", re.IGNORECASE)

    def add_settings(self, several: bool = False) -> None:
        """A TOML file and every setting. With `several`, an option takes a list of values."""
        self.usage = "%(prog)s [CONFIG.toml] [options]"
        self.add_argument(
            "config", nargs="?", default=None, help="a TOML file of settings; options override it"
        )
        self.several = several
        for title, options in groups().items():
            self._add_group(title, options)

    def answer_questions(self, words: Sequence[str]) -> None:
        """Print the help or the version, and exit, without starting MPI."""
        for question in QUESTIONS.intersection(words):
            if is_first_rank():
                with suppress(InputError):  # whatever else is wrong, the question is answered
                    rest = [word for word in words if word not in QUESTIONS]
                    self._add_own_constants(self.parse_known_args(rest)[0])
                self.parse_args([question])
            self.exit()

    def read(self, words: Sequence[str]) -> dict[str, Any]:
        # Underscores, as in TOML and Python, are as good as hyphens.
        words = [re.sub(r"^--\w[\w-]*", lambda name: name[0].replace("_", "-"), w) for w in words]
        words = words if getattr(self, "several", True) else _with_penalties_joined(words)
        arguments, extra = self.parse_known_args(words)
        if extra:
            self._add_own_constants(arguments)
            arguments, extra = self.parse_known_args(words)
        for word in extra:
            if word.startswith("-"):
                raise unknown_setting(
                    "option", word.partition("=")[0], self._option_string_actions, spelt
                )
            self.error(f"{word!r} belongs to no option")
        return vars(arguments)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}. See `{self.prog} --help`.")

    def _add_own_constants(self, arguments: argparse.Namespace) -> None:
        """The options of a user's own algorithm or codec."""
        own: dict[str, Option] = {}
        for kind in vars(arguments).keys() & {"algorithm", "codec"}:
            chosen = getattr(arguments, kind)
            for choice in chosen if self.several else [chosen]:
                own |= own_constants({kind: choice})
        new = {name: own[name] for name in own if spelt(name) not in self._option_string_actions}
        self._add_group("constants of your algorithm and codec", new)

    def _add_group(self, title: str, options: Mapping[str, Option]) -> None:
        group = self.add_argument_group(title)
        for name, option in options.items():
            how: dict[str, Any] = {"metavar": option.metavar}
            if option.metavar is None:
                how = {"action": argparse.BooleanOptionalAction}
            elif isinstance(option.metavar, tuple):
                how["nargs"] = len(option.metavar)
            elif self.several:
                how["nargs"] = "+"
            elif option.metavar in ("COLUMNS", "MARKERS"):
                how["action"] = _Join
            group.add_argument(spelt(name), help=option.help.replace("%", "%%"), **how)


def _with_penalties_joined(words: Sequence[str]) -> list[str]:
    """`--l2 0.1 1` as `--l2 0.1,1`. Any other word after it is still the TOML file."""
    joined: list[str] = []
    for word in words:
        if joined[-2:-1] in (["--l2"], ["--l1"]) and re.fullmatch(r"[\d.][\d.,eE+-]*", word):
            joined[-1] = f"{joined[-1].rstrip(',')},{word}"
        else:
            joined.append(word)
    return joined


class _Join(argparse.Action):
    """A repeated option adds to its list."""

    def __call__(self, parser: Any, found: Any, value: Any, option: str | None = None) -> None:
        before = getattr(found, self.dest, None)
        setattr(found, self.dest, value if before is None else f"{before},{value}")
