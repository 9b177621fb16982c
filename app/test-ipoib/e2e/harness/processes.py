# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""DPDK processes that share hugepages: a primary, and its secondaries."""

import copy
import os
import re
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator, Sequence
from unittest import SkipTest

from . import apps
from .agent import Agent, Pool
from .lab import guest_prefix
from .port import Port

GUEST_HUGEPAGES = 256


@contextmanager
def shared_memory(host: Sequence[str], folder: Path) -> Iterator[list[str]]:
    """The prefix of a mount namespace behind HOST's. It has a hugetlbfs on FOLDER/huge, no PCI
    device, and DPDK's files in FOLDER."""
    if guest_prefix(host):
        prepare = f"echo {GUEST_HUGEPAGES} >/proc/sys/vm/nr_hugepages; mount -t tmpfs none {folder}"
    elif os.geteuid():
        raise SkipTest("needs root to mount a hugetlbfs")
    else:
        prepare = "! test -d /sys/bus/pci || mount -t tmpfs none /sys/bus/pci/devices"
    script = (f"mkdir -p {folder}; {prepare}; mkdir {folder}/huge;"
              f"mount -t hugetlbfs none {folder}/huge; echo $$ ready; exec sleep infinity")
    with apps.running([*host, "unshare", "-m", *apps.POLLER, "sh", "-ec", script],
                      "ready") as holder:
        pid = re.findall(r"(\d+) ready", holder.output)[0]
        yield [*host, "nsenter", f"--mount=/proc/{pid}/ns/mnt", "env",
               f"RUNTIME_DIRECTORY={folder}"]


def eal_options(prefix: Sequence[str], folder: Path, number: int, lcores: int = 1) -> list[str]:
    """For process NUMBER, of which 0 is the primary. Processes with the same lcore would share
    its cache in every pool."""
    cpus = "0" if guest_prefix(prefix) else ",".join(map(str, sorted(os.sched_getaffinity(0))))
    mine = range(2 * number, 2 * number + lcores)
    return ["--no-pci", "--no-telemetry", f"--huge-dir={folder}/huge",
            "--lcores", ",".join(f"{n}@({cpus})" for n in mine),
            f"--proc-type={'secondary' if number else 'primary'}"]


class Family:
    """Agents behind a prefix of shared_memory(). The primary starts at once."""

    def __init__(self, prefix: Sequence[str], folder: Path, eal: Sequence[str] = ()) -> None:
        self._prefix = prefix
        self._eal = eal
        self._folder = folder
        self._stack = ExitStack()
        self._started = 0
        self.primary = self.start()

    def __enter__(self) -> "Family":
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def start(self, wrapper: Sequence[str] = ()) -> Agent:
        number = self._started
        agent = Agent([*self._prefix, *wrapper],
                      eal=[*eal_options(self._prefix, self._folder, number), *self._eal])
        self._started += 1
        self._stack.callback(lambda: print(f"--- process {number}\n{agent.log()[-8000:]}"))
        self._stack.callback(agent.kill)
        return agent

    def secondary(self, port: Port) -> Port:
        """The primary's PORT in a new process."""
        return seen_from(self.start(), port)


def seen_from(agent: Agent, port: Port) -> Port:
    view = copy.copy(port)
    view.agent = agent
    view.pool = Pool(agent, port.pool.name, port.pool.size)
    return view
