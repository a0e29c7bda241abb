"""The questions of `rig setup`, at a terminal or from a script's standard input."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rig.cli.common import say
from rig.study.manifest import BOX, HOST


@dataclass
class TerminalTechnician:
    addresses: Sequence[str]
    hand_started: Sequence[str]

    def tell(self, text: str) -> None:
        say(text)

    def ask(self, question: str) -> str | None:
        """A script that has run out of answers passes on the remaining questions."""
        print(f"{question}: ", end="", file=sys.stderr, flush=True)
        answer = sys.stdin.readline().strip()
        if not sys.stdin.isatty():
            say("")
        return None if answer.lower() in ("", "none") else answer

    def ask_name(
        self, question: str, taken: Iterable[str], suggestion: str | None = None, show: Callable[[], None] | None = None
    ) -> str | None:
        used = {name.lower() for name in (*taken, BOX, HOST)}
        while True:
            if show:
                show()
            if (name := self.ask(f"{question} [{suggestion}]" if suggestion else question) or suggestion) is None:
                return None
            if name.lower() in used:
                say(f"The name {name} is in use already.")
            elif re.fullmatch(r"[A-Za-z0-9]{1,32}", name):
                return name
            elif name != "?":
                say("A name becomes part of file names, so it can have only letters and digits, as in leftHand.")
