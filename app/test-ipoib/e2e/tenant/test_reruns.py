# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suites port and interop again: on a shared host without umad, and on virtual functions."""

import pytest

from harness.rerun import run_suites

# Tests of the harness and the lab, which use no port of ours.
UNRELATED = ["test_harness.py", "test_wire.py", "test_linux_hosts.py", "test_the_demo"]
NOT_ON = {
    # rdma_cm cannot list the groups.
    "shared": ["all_multicast_modes"],
    # The lab's functions share their port's membership of a partition.
    "vf": ["limited_member"],
}
SUBSETS = {
    "port": "(every_size or never_seen_in_arp or from_join_to_leave or their_solicitation or "
            "wait_for_a_path) and not verbs",
    "interop": "(fill_both_caches or broadcast_and_multicast) and not verbs",
}


def rerun(suite, hosts, selection=None):
    left_out = " or ".join(UNRELATED + NOT_ON[hosts])
    # Linux's ib0 is in the default partition; the tests of child interfaces use the tenant's.
    more = {"IPOIB_DEVARGS": "pkey=0xffff"} if (suite, hosts) == ("interop", "vf") else {}
    return run_suites([suite], f"({selection or suite}) and not ({left_out})", IPOIB_HOSTS=hosts,
                      **more)


@pytest.mark.parametrize("suite, hosts", [("port", "vf"), ("interop", "vf")])
def test_a_subset(suite, hosts):
    assert rerun(suite, hosts, SUBSETS[suite]) >= 3


@pytest.mark.full
@pytest.mark.timeout(3600)
@pytest.mark.parametrize("hosts", ["shared", "vf"])
@pytest.mark.parametrize("suite", SUBSETS)
def test_the_whole_suite(suite, hosts):
    assert rerun(suite, hosts) >= 20
