# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The distribution's own dpdk-testpmd, with the driver as a plugin."""

import atexit
import functools
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Optional, Sequence

from . import eal as eal_module
from .agent import Counts
from .paths import BUILD
from .terminal import Terminal
from .wait import wait_for

PROMPT = "testpmd> "
# Another thread prints these at any moment, even in the middle of the prompt.
EVENT = re.compile(r"Port \d+: [\w ]+ event\n")
# The newline ahead of one is written apart.
BROKEN_PROMPT = re.compile("\n*".join(PROMPT))


def is_private(folder: Path) -> bool:
    return all(not each.stat().st_mode & 0o002 for each in [folder, *folder.parents])


@functools.cache
def plugin() -> Path:
    """A copy of the driver, and of our libraries, where EAL accepts it: below no folder that all
    may write to."""
    places = [BUILD, os.environ.get("XDG_RUNTIME_DIR"), Path.home(), "/run"]
    for place in (Path(each).resolve() for each in places if each):
        if os.access(place, os.W_OK) and is_private(place):
            folder = Path(tempfile.mkdtemp(prefix=".ipoib-plugin-", dir=place))
            atexit.register(shutil.rmtree, folder, ignore_errors=True)
            for library in BUILD.glob("librte_*.so*"):
                shutil.copy(library, folder)
            return folder / "librte_net_ipoib.so"
    raise RuntimeError("no private folder for the plugin: set XDG_RUNTIME_DIR to one")


def with_plugin(program: str) -> list[str]:
    """The start of a command line that runs a stock DPDK PROGRAM with the driver."""
    libraries = f"{plugin().parent}:{os.environ.get('LD_LIBRARY_PATH', '')}".rstrip(":")
    return ["env", f"LD_LIBRARY_PATH={libraries}", program, "-d", str(plugin())]


class Testpmd(Terminal):
    """An interactive testpmd behind the command PREFIX. It polls only between start and stop.

        with Testpmd([*ns.prefix, *lab.prefix("h1")], [eal.vdev(), "--vdev=net_tap0"]) as pmd:
            pmd.command("start")

    EXTRA is added to the default EAL options, EAL replaces them, and OPTIONS are testpmd's own.
    """

    __test__ = False

    def __init__(self, prefix: Sequence[str], extra: Sequence[str], options: Sequence[str] = (), *,
                 eal: Optional[Sequence[str]] = None, lcores: int = 2) -> None:
        if eal is None:
            eal = [*eal_module.options(lcores, prefix=prefix), *eal_module.ALONE]
        # Its busy polling must not starve the programs that feed it. It dies with the test.
        super().__init__(
            [*prefix, "setpriv", "--pdeathsig", "KILL", "nice", "-n5", *with_plugin("dpdk-testpmd"),
             *eal, *extra, "--", "-i", "--total-num-mbufs=8192", "--no-mlockall", "--no-flush-rx",
             "--disable-link-check", *options])
        try:
            self._wait_prompt(0)
        except BaseException:
            self.kill()
            raise

    def __enter__(self) -> "Testpmd":
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            if failure is None and self.process.returncode is None:
                self.quit()
        finally:
            self.kill()

    def command(self, line: str) -> str:
        """Runs a command and returns what it printed."""
        start = len(self.output)
        self.type(line + "\n")
        self._wait_prompt(start)
        printed = self._since(start).rpartition(PROMPT)[0].partition("\n")[2].replace("\r", "")
        assert not re.search("Command not found|Bad arguments", printed), f"{line}: {printed}"
        return printed

    def wait_link(self, port: int = 0) -> None:
        wait_for(lambda: "Link status: up" in self.command(f"show port info {port}"), "the link")

    def xstats(self, port: int = 0) -> Counts:
        found = re.findall(r"^(\w+): (\d+)$", self.command(f"show port xstats {port}"), re.M)
        return Counts((name, int(value)) for name, value in found)

    def quit(self) -> None:
        self.type("quit\n")
        status = self.process.wait(60)
        self._reader.join()
        assert status == 0, f"testpmd exited with {status}:\n{self.output}"

    def _since(self, start: int) -> str:
        return BROKEN_PROMPT.sub(PROMPT, EVENT.sub("", self.output[start:]))

    def _wait_prompt(self, start: int) -> None:
        def prompted() -> bool:
            alive = self._reader.is_alive()
            found = PROMPT in self._since(start)
            assert found or alive, f"testpmd has exited:\n{self.output}"
            return found
        wait_for(prompted, "testpmd's prompt", 120)
