# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What every DPDK program of the tests shares: EAL options, device arguments and hugepages."""

import functools
import os
import subprocess
from pathlib import Path
from typing import Mapping, Optional, Sequence

from .lab import guest_prefix

HUGEPAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB/free_hugepages")
# Keeps DPDK's run-time files, and its claim on the machine, to the one process.
ALONE = ["--no-shconf", "--no-telemetry"]


def options(lcores: int = 1, memory: int = 512, huge: bool = False, *,
            prefix: Sequence[str] = ()) -> list[str]:
    """Every lcore may run on any CPU, since other tests are using them too. PREFIX is the
    command's, for a Linux host has one CPU, and is slow to clear memory."""
    cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))))
    if guest_prefix(prefix):
        cpus, memory = "0", min(memory, 256)
    return ["--no-pci", "--lcores", ",".join(f"{n}@({cpus})" for n in range(lcores)),
            *([] if huge else ["--no-huge", "-m", str(memory)])]


def devargs(given: Optional[Mapping[str, object]] = None) -> str:
    """GIVEN over those of $IPOIB_DEVARGS. A list repeats its key, and None drops it."""
    pairs = (word.partition("=") for word in os.environ.get("IPOIB_DEVARGS", "").split(","))
    extra: dict[str, object] = {key: value for key, _, value in pairs if key}
    words = []
    for key, value in {**extra, **(given or {})}.items():
        for each in value if isinstance(value, list) else [value]:
            if each is not None:
                words.append(f"{key}={each.hex(':') if isinstance(each, bytes) else each}")
    return ",".join(words)


def vdev(number: int = 0, **given: object) -> str:
    """The EAL option that makes a port."""
    return f"--vdev=net_ipoib{number},{devargs(given)}".rstrip(",")


@functools.cache
def release() -> tuple[int, int]:
    """The year and month of the installed DPDK."""
    version = subprocess.check_output(["pkg-config", "--modversion", "libdpdk"], text=True)
    year, month = version.split(".")[:2]
    return int(year), int(month)


def bonding(text: str) -> str:
    """Arguments of net_bonding, with the installed DPDK's name for the key "member"."""
    return text if release() >= (23, 11) else text.replace("member=", "slave=")


def hugepages_missing(pages: int) -> Optional[str]:
    """Says why this process cannot have that many pages of 2 MB, if it cannot."""
    if {"linux", "shared"} & set(os.environ.get("IPOIB_HOSTS", "").split(",")):
        return "needs hugepages, and a Linux host has none"
    free = int(HUGEPAGES.read_text()) if HUGEPAGES.exists() else 0
    if free < pages:
        return f"needs {pages} free hugepages of 2 MB and has {free}: raise vm.nr_hugepages"
    return None
