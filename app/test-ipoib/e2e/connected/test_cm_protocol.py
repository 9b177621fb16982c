# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The CM's state machine, with no device."""

import pytest

from harness import fuzz
from harness.paths import ROOT
from harness.unit import run_unit

SOURCES = ["app/test-ipoib/fuzz/fuzz_cm.c", "app/test-ipoib/unit/cm/cm_net.c",
           "app/test-ipoib/unit/fake_clock.c",
           *(f"drivers/net/ipoib/{part}.c"
             for part in ("mad/cm", "mad/cm_id", "mad/cm_send", "util/timer", "wire/cm_msg"))]
CM_HEADER = bytes([1, 7, 2, 3, 0, 0, 0, 0])


def seeds():
    """A handshake, and each CM message of Linux's as a script that hands it to both nodes."""
    found = {bytes([2, 0, 6, 0, 6, 0, 6, 0, 4, 0, 6, 0])}
    for capture in (ROOT / "app/test-ipoib/captures").glob("*.erf.pcap"):
        for rest in capture.read_bytes().split(CM_HEADER)[1:]:
            mad = (CM_HEADER + rest)[:256]
            found.add(b"\0\0" + mad + b"\1\0" + mad)
    assert len(found) > 20
    return sorted(found)


@pytest.fixture(scope="module")
def target():
    return fuzz.build("cm", SOURCES, ["-Idrivers/net/ipoib", "-Iapp/test-ipoib/unit/cm",
                                      "-Iapp/test-ipoib/unit", "-Wl,--wrap=ipoib_now"])


@pytest.mark.parametrize("suite", ["cm", "cm_faults"])
def test_unit_suite(suite):
    run_unit(f"ipoib_{suite}_autotest")


def test_brief_fuzzing(target):
    assert fuzz.run(target, runs=5000, seeds=seeds(), max_len=1024) >= 5000


@pytest.mark.full
@pytest.mark.timeout(900)
def test_ten_minutes_of_fuzzing(target):
    assert fuzz.run(target, seconds=600, seeds=seeds(), max_len=1024) > 0
