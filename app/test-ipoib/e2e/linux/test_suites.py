# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The other suites again, with h1 on the real kernel. Tests skip what cannot be done there."""

import os

import pytest

from harness.paths import BUILD
from harness.rerun import run_suites

# A live ib0 needs ib_cm, which rules connected mode out.
WITHOUT_IB_CM = {"IPOIB_LAB": "ib_cm=0"}

# Each boots a guest. Suite tenant has such hosts anyway, test_beside_ib0.py stands in for faults,
# gateway and install, and gro uses no adapter.
CROSS_SECTIONS = {
    "port rx tx apps": ("(every_size_arrives_intact or from_join_to_leave or their_solicitation or "
                        "wakes_a_sleeper or smallest_pool or tcp_is_segmented or "
                        "only_send_or_only_receive) and not (verbs or native)", {}),
    "connected": ("every_size_arrives_and_can_be_answered and direct and ether", WITHOUT_IB_CM),
    "interop": ("ping_udp_and_tcp_arrive_intact and mtu2044 and direct", {}),
}

# What presumes a host without an ib0, the preloaded library, or a fast processor.
LEFT_OUT = ["test_harness.py", "test_wire.py", "test_linux_hosts.py", "demo", "thread_sanitizer",
            "all_multicast_modes", "reads_only_the_p_keys", "100_mb"]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("suites", CROSS_SECTIONS)
def test_a_cross_section(suites):
    selection, variables = CROSS_SECTIONS[suites]
    assert run_suites(suites.split(), selection, IPOIB_HOSTS="linux", **variables) >= len(
        suites.split())


@pytest.mark.full
@pytest.mark.timeout(7200)
@pytest.mark.parametrize("kernel", ["", "6.12"], ids=["default", "6.12"])
@pytest.mark.parametrize("suite", ["port", "rx", "tx", "connected", "faults", "interop", "apps",
                                   "tenant", "linux/test_beside_ib0.py"])
def test_all_that_can_run(suite, kernel):
    assert not kernel or os.path.exists(BUILD / f"linux/kernel-{kernel}"), "use test.sh --full"
    variables = {"IBLAB_KERNEL": kernel}
    if not suite.startswith(("tenant", "linux")):
        # Most tests want a dedicated host; interop and the cross-section run beside an ib0.
        variables.update(IPOIB_HOSTS="linux", **WITHOUT_IB_CM if suite != "interop" else {})
    assert run_suites([suite], f"not ({' or '.join(LEFT_OUT)})", **variables) >= 4
