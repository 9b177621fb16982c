# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Limited membership, the GRH, and either side starting again."""


import pytest

HUB = 2  # the partition whose only full members are l1 and h2


def converse(first, second):
    for address in second.addresses:
        first.station.ping(address, sizes=[56, 3000])


@pytest.mark.parametrize("number, host, held", [(1, "h1", 0x0002), (2, "h2", 0x8002)],
                         ids=["port-limited", "linux-limited"])
def test_a_limited_member_talks_to_a_full_one(linux, dpdk, in_turn, number, host, held):
    peer, ours = linux(number, HUB), dpdk(host, HUB)
    assert ours.port.ipoib().pkey == held
    converse(*in_turn(peer, ours))


def test_limited_members_do_not_hear_each_other(linux, dpdk):
    hub, peer, ours = linux(1, HUB), linux(2, HUB), dpdk("h1", HUB)
    for first, second in (ours, peer), (peer, ours):
        assert not first.station.reaches(second.v4, timeout=0.1)
        # This takes the same way as the request before it, which has thus had its chance.
        first.station.ping(hub.v4)
    assert peer.station.neighbour(ours.v4) is None and ours.station.neighbour(peer.v4) is None


@pytest.mark.parametrize("hop_limit", [0, 1], ids=["without-grh", "with-grh"])
def test_unicast_has_a_grh_when_the_path_says_so(bed, linux, dpdk, in_turn, hop_limit):
    peer = linux(3)
    bed.lab.set("subnet", path_hop_limit=hop_limit)
    try:
        # Linux keeps a path until its interface goes down.
        peer.station.set_up(False)
        linux.excuse(peer.station)  # Going down drops what waits for a join.
        peer.station.set_up(True)
        ours = dpdk()
        before = peer.configure().station.adapter_counters()
        converse(*in_turn(peer, ours))
        change = peer.station.adapter_counters() - before
    finally:
        bed.lab.set("subnet", path_hop_limit=0)
    grh = hop_limit > 0 or bed.lab.vfs
    # Two pings of two IP versions make six packets.
    assert change["rx_unicast_grh" if grh else "rx_packets"] >= 6
    assert grh or change["rx_unicast_grh"] == 0


def hurry(station, fast=True):
    """Makes a stack notice a dead neighbour in under a second, and not in half a minute."""
    times = {"base_reachable_time_ms": (30000, 100), "delay_first_probe_time": (5, 0),
             "retrans_time_ms": (1000, 100)}
    station.sysctl({f"{ip}/neigh/{{}}/{name}": values[fast]
                    for ip in ("ipv4", "ipv6") for name, values in times.items()})


def resume(survivor, restarted, first):
    """A restarted side that speaks first must be answered at once; a survivor has to notice."""
    if first is survivor:
        for address in restarted.addresses:
            survivor.station.wait_until_reaches(address)
        converse(survivor, restarted)
    else:
        converse(restarted, survivor)


def test_linux_restarts_with_a_new_qpn(linux, dpdk, in_turn):
    peer, ours = linux(3), dpdk()
    first = in_turn(peer, ours)[0]
    if first is ours:
        hurry(ours.station)
    converse(ours, peer)
    old = peer.station.qpn()
    assert not linux.excuse(peer.station)
    peer.station.restart()
    assert peer.configure().station.qpn() != old
    resume(ours, peer, first)
    assert ours.port.peer_address(ours.station.neighbour(peer.v4)) == peer.station.link_address()
    assert set(linux.excuse(peer.station)) <= {"adapter.rx_no_qp"}


def test_the_port_restarts_with_a_new_qpn(linux, dpdk, in_turn):
    peer, ours = linux(), dpdk()
    linux_first = in_turn(peer, ours)[0] is peer
    hurry(peer.station, linux_first)
    try:
        converse(peer, ours)
        old = ours.port.address
        ours.bridge.stop()
        ours.port.close()
        ours = dpdk()
        assert ours.port.address[1:4] != old[1:4]
        resume(peer, ours, peer if linux_first else ours)
    finally:
        hurry(peer.station, False)
    assert peer.station.neighbour(ours.v4) == ours.port.address
