# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The manual's examples, and a reader who types them.

    with Reader(tmp_path) as reader:
        printed = reader.shell().run(*commands(PAGE, TEXT))
"""

import contextlib
import os
import re
import signal
import textwrap
from pathlib import Path
from typing import Iterator, Sequence

from .checkout import run
from .lab import IBLAB
from .netns import Namespace
from .paths import BUILD, DEPS, ROOT
from .terminal import Terminal
from .testpmd import is_private, plugin
from .wait import wait_for

PROMPT = r"<status (\d+)> "


def blocks(page: str) -> list[str]:
    """The literal blocks of README or of doc/PAGE.rst."""
    if page == "README":
        return re.findall(r"(?ms)^```\w+\n(.*?)^```", (ROOT / "README.md").read_text())
    # The text of a numbered step is indented like its other lines.
    text = re.sub(r"(?m)^\d\. ", "   ", (ROOT / f"doc/{page}.rst").read_text())
    found = re.findall(r"(?m)^( *)(?:\.\. code-block::.*|(?! |\.\. ).*::)\n\n((?:\1 .*\n|\n)+)",
                       text)
    return [textwrap.dedent(block).strip() + "\n" for _, block in found]


def shown(page: str, text: str) -> str:
    """The one block of a page that contains TEXT."""
    found = [block for block in blocks(page) if text in block]
    assert len(found) == 1, f"{len(found)} blocks of {page} contain '{text}'"
    return found[0]


def commands(page: str, text: str) -> list[str]:
    """The commands of that block, without prompts or output."""
    block = re.sub(r"\\\n +", "", shown(page, text)).replace("\n> ", "\r")
    lines = re.findall(r"(?m)^(?:\$|testpmd>) (.*)", block) or block.strip().split("\n")
    return [line.replace("\r", "\n") for line in lines]


class Shell(Terminal):
    """An interactive shell behind the command PREFIX."""

    def __init__(self, prefix: Sequence[str]) -> None:
        # Without job control, all that it starts stays in its process group.
        super().__init__([*prefix, "env", "PS1=<status $?> ", "PS2=", "ENV=", "SHELL=/bin/sh",
                          "setsid", "--ctty", "sh", "+m", "-i"])
        self._start = 0
        self.expect(PROMPT)
        # Otherwise the shell reports its own interruption in place of the command's status.
        self.run("trap : INT")

    def expect(self, pattern: str, timeout: float = 120) -> "re.Match[str]":
        """Waits for the latest command to print a match."""
        match = wait_for(lambda: re.search(f"{PROMPT}|{pattern}", self.output[self._start:]),
                         f"'{pattern}'", timeout)
        assert pattern == PROMPT or match[1] is None, f"it has ended without printing '{pattern}'"
        return match

    def start(self, command: str, ready: str, timeout: float = 120) -> "re.Match[str]":
        """Types a command, or a line for the running one, and waits for the pattern READY."""
        self._start = len(self.output)
        self.type(command + "\n")
        return self.expect(ready, timeout)

    def succeeds(self, command: str, timeout: float = 120) -> bool:
        return self.start(command, PROMPT, timeout)[1] == "0"

    def run(self, *lines: str, timeout: float = 120) -> str:
        """Runs commands that must succeed, and returns what the terminal showed meanwhile."""
        start = len(self.output)
        for line in lines:
            assert self.succeeds(line, timeout), f"'{line}' has failed"
        return self.output[start:]

    def interrupt(self) -> int:
        """Presses Ctrl-C, and returns the command's status."""
        self.type("\x03")
        return int(self.expect(PROMPT)[1])

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        super().kill()


class Reader:
    """Sits in FOLDER, which looks like a built checkout, with a lab folder and a network
    namespace of its own. Its terminals are printed at the end, for a test that has failed."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._stack = contextlib.ExitStack()
        self._namespace = self._stack.enter_context(Namespace())
        self._env = {"IBLAB_DIR": folder / "lab", "RUNTIME_DIRECTORY": folder,
                     "PATH": f"{os.environ['PATH']}:{DEPS}/examples"}
        self._stack.callback(self._end_lab)
        files = {path.name: path for path in BUILD.iterdir()} | {"deps": DEPS}
        if not is_private(BUILD.resolve()):
            files.update((path.name, path) for path in plugin().parent.iterdir())
            self._env["LD_LIBRARY_PATH"] = plugin().parent
        (folder / "build").mkdir()
        for name, path in files.items():
            (folder / "build" / name).symlink_to(path)
        for name in "app", "devtools":
            (folder / name).symlink_to(ROOT / name)

    def __enter__(self) -> "Reader":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def shell(self, *lines: str, prefix: Sequence[str] = ()) -> Shell:
        """Opens a terminal, behind PREFIX if given, and runs LINES in it."""
        shell = Shell([*self._namespace.prefix,
                       "env", *(f"{name}={value}" for name, value in self._env.items()),
                       *prefix, "env", "-C", str(self.folder)])
        self._stack.callback(lambda: print(f"--- terminal\n{shell.output[-8000:]}"))
        self._stack.callback(shell.kill)
        shell.run(*lines)
        return shell

    @contextlib.contextmanager
    def sitting(self) -> Iterator[None]:
        """Closes the terminals that were opened meanwhile, and leaves the lab up."""
        outer = self._stack
        try:
            with contextlib.ExitStack() as self._stack:
                yield
        finally:
            self._stack = outer

    def _end_lab(self) -> None:
        if (self.folder / "lab/calls").exists():
            run(IBLAB, "down", env=self._env)
