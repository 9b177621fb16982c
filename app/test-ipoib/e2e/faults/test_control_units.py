# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite faults: the control plane's modules, on a fake clock and with a scripted SA."""

import pytest

from harness.unit import run_unit


@pytest.mark.parametrize("suite", ["paths", "mcast", "neighbours", "connections"])
def test_unit_suite(suite):
    run_unit(f"ipoib_{suite}_autotest", program="dpdk-test-ipoib-ctrl")


def test_probes_for_groups():
    run_unit("ipoib_sa_probe_autotest")
