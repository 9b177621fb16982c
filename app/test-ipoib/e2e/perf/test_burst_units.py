# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite perf: the bursts on rings in memory, with no lab."""

import subprocess

import pytest

from harness.paths import BUILD
from harness.unit import run_unit

SUITES = ["ipoib_rxtx_autotest", "ipoib_rxtx_property_autotest"]


@pytest.mark.parametrize("suite", SUITES)
def test_unit_suite(suite):
    run_unit(suite)


def test_the_rings_keep_their_invariants():
    program = "app/test-ipoib/unit/dpdk-test-ipoib-asserts"
    subprocess.run(["ninja", "-C", BUILD, program], check=True)
    for suite in SUITES:
        run_unit(suite, program=program)
