"""Types into `cantus chat` on a pseudo-terminal, and reads the screen of an emulator."""

import contextlib
import os
import sys
import time

import pexpect  # type: ignore[import-untyped, unused-ignore]
import pyte

UP, LEFT, BACKSPACE, CTRL_C, CTRL_D = "\x1b[A", "\x1b[D", "\x7f", "\x03", "\x04"
APPROVAL = "[e]dit:"


class Terminal:
    def __init__(self, *flags: str) -> None:
        self.screen = pyte.Screen(100, 60)
        self.stream = pyte.ByteStream(self.screen)
        environment = os.environ | {"TERM": "xterm"}
        self.child = pexpect.spawn(
            sys.argv[1],
            ["chat", "agent.toml", *flags],
            env=environment,
            dimensions=(60, 100),
        )

    def shown(self) -> str:
        return "\n".join(line.rstrip() for line in self.screen.display).rstrip()

    def type(self, keys: str, ending: str) -> None:
        """Waits until the screen has changed, and ends as it should."""
        before, deadline = self.shown(), time.monotonic() + 60
        self.child.send(keys)
        while self.shown() == before or not self.shown().endswith(ending):
            assert time.monotonic() < deadline, f"no {ending!r} after:\n{self.shown()}"
            with contextlib.suppress(pexpect.TIMEOUT):
                self.stream.feed(self.child.read_nonblocking(4096, timeout=1))

    def leave(self) -> None:
        self.child.send(CTRL_D)
        self.child.expect("add --resume=")
        assert self.child.wait() == 0


first = Terminal()
first.type("", ">")
first.type(f"你們好{LEFT}{BACKSPACE}", "> 你好")
assert first.screen.cursor.x == len("> ") + 2, "a Han character is two cells wide"
first.type("\r", "櫃台。|你好\n\n>")
first.type(UP, "> 你好")
first.type(CTRL_C, ">")
first.type("slow\r", "Once upon")
first.type(CTRL_C, "Stopped.\n>")
first.type("escape\r", "\\u001b[2Jclear\n\n>")
first.type("When does the desk open?\r", "\n\n>")
assert "[1] docs/hours.md > Hours" in first.shown()
first.type("pay slowly\r", "> pay slowly")
# Typed before the call is shown, so it approves nothing.
first.type("y\r", APPROVAL)
first.type("n\r", "\n\n>")
assert "→ denied" in first.shown()
first.type("pay\r", APPROVAL)
first.type("e\r", 'Arguments: {"n":5}')
first.type(f"{LEFT}{BACKSPACE}7\r", "\n\n>")
first.type("pay\r", APPROVAL)
first.child.terminate(force=True)

second = Terminal("--resume")
second.type("", APPROVAL)
second.type("y\r", "Result: paid\n\n>")
second.type("再見\r", "|再見\n\n>")
assert "|你好|slow|" in second.shown()
second.leave()

third = Terminal()
third.type("", ">")
third.type(UP, "> 再見")
third.type("\r", "Heard: 你是櫃台。|再見\n\n>")
third.leave()
