# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The unit suite of the wire formats, and real captures taken through it."""

import collections
import glob
import re
import subprocess

import pytest

from harness.paths import CAPTURES, PUBLIC_CAPTURES
from harness.unit import run_unit


def kinds_by_driver(folder, pattern):
    output = run_unit("ipoib_wire_autotest",
                      env={"IPOIB_WIRE_CAPTURES": f"{glob.escape(str(folder))}/{pattern}"})
    counts = re.findall(r"(\w+)=(\d+)", re.search(r"^frames: .*", output, re.M)[0])
    return {kind: int(count) for kind, count in counts if count != "0"}


def kinds_by_tshark(files):
    merged = subprocess.run(["mergecap", "-aw", "-", *files], capture_output=True, check=True)
    fields = subprocess.run(
        ["tshark", "-nr", "-", "-Tfields", "-Eoccurrence=f", "-earp.opcode", "-edhcp.type",
         "-eigmp.type", "-eicmpv6.type"], input=merged.stdout, capture_output=True, check=True)
    kinds = collections.Counter()
    for line in fields.stdout.decode().splitlines():
        arp, dhcp, igmp, icmp6 = (int(field or "0", 0) for field in line.split("\t"))
        if arp or 133 <= icmp6 <= 137:
            kinds["neigh"] += 1
        elif igmp > 0x11 or icmp6 in (131, 132, 143):
            kinds["report"] += 1
        else:
            kinds["dhcp" if dhcp else "data"] += 1
    return kinds


def test_wire_formats_and_linux_captures():
    kinds = kinds_by_driver(CAPTURES, "*.ipoib.pcap")
    assert kinds == kinds_by_tshark(CAPTURES.glob("*.ipoib.pcap"))
    assert len(kinds) == 4


@pytest.mark.skipif(not (PUBLIC_CAPTURES / "ipoib.pcap").exists(),
                    reason="tcpdump's tests/ipoib.pcap is not in $IPOIB_PUBLIC_CAPTURES")
def test_capture_from_real_hardware():
    assert kinds_by_driver(PUBLIC_CAPTURES, "ipoib.pcap") == {"data": 26, "neigh": 4}
