# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""net_bonding in active-backup mode over two adapters."""

import math
import re
import socket
import time
from contextlib import ExitStack

import pytest

from harness import eal, packets
from harness.bed import Bed, Site
from harness.linux import LinuxGuest, Station
from harness.port import bond
from harness.wait import wait_for

BOND = eal.bonding("--vdev=net_bonding0,mode=1,member=net_ipoib0,member=net_ipoib1")
BOND_MAC = "02:00:00:00:dd:01"
OURS, THEIRS = ("10.0.0.1", "2001:db8::1"), ("10.0.0.2", "2001:db8::2")
# A stack with these never checks a neighbour again, so only an announcement can move its traffic.
NO_PROBES = {f"{family}/neigh/{{}}/delay_first_probe_time": 3600 for family in ("ipv4", "ipv6")}


def prefixes(addresses):
    return f"{addresses[0]}/24", f"{addresses[1]}/64"


def wait_for_both_links(pmd):
    wait_for(lambda: re.search(r"Active \w+ \(2\)", pmd.command("show bonding config 2")),
             "both links")


def bonded_stack(bed):
    """Stock testpmd forwards between a bond of h1's adapters and a kernel stack."""
    namespace = bed.namespace()
    pmd = bed.testpmd("h1", "--portmask=0xc", namespace=namespace, ibdev="mlx5_0", extra=[
        eal.vdev(1, ibdev="mlx5_1"),
        f"{BOND},mac={BOND_MAC}",
        f"--vdev=net_tap0,iface=ib0,mac={BOND_MAC}"])
    wait_for_both_links(pmd)
    pmd.command("start")
    Station(namespace.prefix, "ib0").sysctl(NO_PROBES)
    namespace.configure("ib0", *prefixes(OURS))
    return pmd, namespace


def active_adapter(pmd):
    config = pmd.command("show bonding config 2")
    return "h1:1" if re.search(r"^\s(Current )?Primary: \[1\]", config, re.M) else "h1"


@pytest.fixture(scope="module")
def two_adapters():
    with Site(hosts=2, adapters=2) as site, LinuxGuest(site.lab) as guest:
        guest.hosts[0].add_addresses(*prefixes(THEIRS))
        guest.hosts[0].sysctl(NO_PROBES)
        yield site, guest.hosts[0]


@pytest.fixture
def bed(two_adapters):
    site = two_adapters[0]
    with Bed(site) as made:
        yield made
    for adapter in ("h1", "h1:1"):
        if site.lab.port(adapter).state != "active":
            site.lab.link(adapter, True)


def exchange(streams):
    for stream in streams:
        stream.sendall(data := packets.pattern(1000))
        assert stream.makefile("rb").read(len(data)) == data


# A busy machine may miss 2 s.
@pytest.mark.parametrize("limit", [math.inf, pytest.param(2, marks=pytest.mark.full)])
def test_tcp_streams_and_groups_follow_the_active_link(bed, two_adapters, limit):
    linux = two_adapters[1]
    linux.flush_neighbours()
    pmd, namespace = bonded_stack(bed)
    with ExitStack() as stack:
        stack.enter_context(linux.start("socat", "-dd", "TCP6-LISTEN:7,fork,reuseaddr", "PIPE",
                                        ready="listening"))
        stack.enter_context(Station(namespace.prefix, "ib0").serve("232.7.7.7"))
        streams = [stack.enter_context(namespace.socket(family))
                   for family in (socket.AF_INET, socket.AF_INET6)]
        for stream, address in zip(streams, THEIRS):
            stream.connect((address, 7))
        linux.send_udp("232.7.7.7", 100, repeat=True)

        for _ in range(2):
            exchange(streams)
            failed = active_adapter(pmd)
            start = time.monotonic()
            bed.lab.link(failed, False)
            exchange(streams)
            print(f"the streams moved in {(took := time.monotonic() - start):.2f} s")
            assert took < limit
            assert active_adapter(pmd) != failed
            linux.send_udp("232.7.7.7", 100, repeat=True)
            bed.lab.link(failed, True)
            wait_for_both_links(pmd)


@pytest.mark.parametrize("released_first", [False, True])
def test_member_given_anothers_mac_takes_over_what_it_had(bed, released_first):
    pinned = packets.mac("02:00:00:00:aa:02")
    old = bed.plug("h1", ibdev="mlx5_0", mac=BOND_MAC, ip=list(OURS),
                   peer=f"{pinned.hex(':')}@10.0.0.3")
    new = bed.plug("h1", ibdev="mlx5_1")
    bond(old, new)
    for member in old, new:
        member.setup().start()
    peer = bed.port("h2", ip="10.0.0.3")
    static = bed.port("h2")
    static_mac = old.resolve(static)
    old.join("239.7.7.7")
    old.set_multicast_list(packets.group_mac("239.7.7.8"))
    # Bonding never polls the backup, so stale frames wait there.
    stale = packets.udp("10.0.0.3", "255.255.255.255", b"stale")
    peer.send_to("255.255.255.255", stale)
    old.expect(lambda m: m.packet == stale)

    moves = [(new, packets.mac(BOND_MAC)), (old, packets.mac("02:00:00:00:dd:02"))]
    for port, mac in reversed(moves) if released_first else moves:
        port.set_mac(mac)

    announcement = peer.expect(lambda m: m.ether_type == packets.ARP and
                               peer.peer_address(m.source) == new.address)
    assert packets.parse_arp(announcement.packet).sender_ip == OURS[0]
    for group in ("239.7.7.7", "239.7.7.8"):
        new.wait_joined(group)
        old.wait_joined(group, False)
    new.sink()
    for mac, receiver in ((static_mac, static), (pinned, peer)):
        packet = packets.udp(OURS[0], "198.51.100.7", mac)
        new.send(packets.ether(mac, new.mac, packet))
        receiver.expect(lambda m: m.packet == packet)
    assert new.xstats()["rx_drop_stale"] > 0 and new.xstats()["address_conflicts"] == 0
    wait_for(lambda: old.xstats()["hosts"] == 0, "the old port to have no address")


def test_address_of_the_first_member_fails_over_and_back(bed, two_adapters):
    """The bond borrows that member's MAC, so the member has it all along."""
    linux = two_adapters[1]
    linux.flush_neighbours()
    pmd = bed.testpmd("h1", "--portmask=4", "--forward-mode=icmpecho", ibdev="mlx5_0", ip=OURS[0],
                      extra=[eal.vdev(1, ibdev="mlx5_1"), BOND])
    pmd.command("start")
    for _ in range(2):
        wait_for_both_links(pmd)
        linux.wait_until_reaches(OURS[0])
        bed.lab.link(failed := active_adapter(pmd), False)
        other = bed.lab.gid("h1:1" if failed == "h1" else "h1")
        wait_for(lambda: packets.gid_of(linux.neighbour(OURS[0])) == other, "the announcement")
        linux.ping(OURS[0])
        bed.lab.link(failed, True)
