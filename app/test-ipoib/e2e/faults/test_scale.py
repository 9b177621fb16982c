# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite faults: floods, and a full-size subnet."""

import re
from pathlib import Path

import pytest

from harness import packets
from harness.lab import FORGED_LIDS, Packet, forged_gid
from harness.wait import wait_for

LIBMLX5_ADDRESS_HANDLE = 144  # bytes from malloc; the verbs path keeps one for each peer
BATCH = 500
ONE_DATAPATH = pytest.mark.parametrize(
    "datapath", ["direct", pytest.param("verbs", marks=pytest.mark.full)])


def ip_of(lid):
    return f"10.1.{lid >> 8}.{lid & 0xff}"


def announcement(lid):
    return packets.arp(1, packets.link_address(0x48, forged_gid(lid)), ip_of(lid), ip_of(lid))


def inject(lab, forger, port, lids, make, pkey=0xffff):
    """Returns once the port has delivered or dropped a packet from each of LIDS."""
    def taken():
        counts = port.xstats()
        return counts["rx_good_packets"] + counts["rx_missed_errors"] + counts["rx_answered"]
    lid, qpn = lab.lid("h1"), packets.qpn_of(port.address)
    for at in range(0, len(lids), BATCH):
        batch = lids[at:at + BATCH]
        goal = taken() + len(batch)
        forger.send_all(Packet(lid, qpn, packets.ipoib(make(each)), each, pkey=pkey)
                        for each in batch)
        wait_for(lambda: taken() >= goal, "the batch")


@pytest.mark.parametrize("make", [
    announcement,
    lambda lid: packets.arp(1, packets.link_address(0x48, forged_gid(lid)), ip_of(lid), "10.0.0.1"),
    lambda lid: packets.udp(ip_of(lid), "10.0.0.1")], ids=["arp", "arp-for-us", "unknown-senders"])
def test_a_flood_is_bounded_and_evicts_no_active_peer(make_scene, make):
    scene = make_scene(rx_descriptors=1024)
    a, b = scene.a, scene.b
    a.close()
    a = scene.a = scene.bed.port("h1", rx_descriptors=1024, max_peers=64, ip="10.0.0.1",
                                 path_refresh=1)
    # A learnt peer, not a static one.
    b.send_to("255.255.255.255", packets.arp(1, b.mac, "10.0.0.2", "10.0.0.2"))
    mac = a.expect(lambda m: m.ether_type == packets.ARP).source
    scene.sinks = [b.sink(), a.sink()]
    scene.jobs = [a.generate(mac, pace=200), b.generate(a, pace=200), *scene.sinks]
    scene.wait_flowing()
    lids = iter(FORGED_LIDS)
    with scene.lab.forger() as forger:
        def evicting():
            inject(scene.lab, forger, a, [next(lids) for _ in range(BATCH)], make)
            forger.drain()
            assert a.peer_address(mac)[1:] == b.address[1:]
            return a.xstats()["peers"] == 64 and a.xstats()["rx_drop_unknown_sender"] > 2000
        wait_for(evicting, "the table to be full")

        # Once the forged peers have been idle, a new one gets in.
        def admitted():
            inject(scene.lab, forger, a, [next(lids)], announcement)
            return a.xstats()["peers_evicted"] > 0
        wait_for(admitted, "an idle peer to give way")
    scene.wait_flowing()
    assert a.xstats()["peers"] <= 64 and a.peer_address(mac)[1:] == b.address[1:]
    assert scene.sinks[0].counts()["skipped"] == 0
    assert len(a.agent.log().splitlines()) < 10


def test_addresses_that_are_made_to_share_a_key_are_refused(bed, wire):
    port, node = bed.port("h1"), wire.node()
    forged = [packets.link_address(node.qpn, n.to_bytes(8, "big") + node.gid[8:])
              for n in range(1, 101)]
    node.send(port, *(packets.arp(1, address, node.ip, "10.0.0.1") for address in forged))
    port.receive(100)
    port.wait_xstat("peers_refused", 92)
    assert port.xstats()["peers"] == 8


def resident_bytes(agent):
    status = Path(f"/proc/{agent.pid}/status").read_text()
    return 1024 * sum(map(int, re.findall(r"Rss(?:Anon|Shmem):\s+(\d+)", status)))


@ONE_DATAPATH
def test_48000_peers_are_learnt_and_reached_at_under_512_bytes_each(make_bed, datapath):
    bed = make_bed(hosts=1)
    port = bed.port("h1", l2="native", rx_descriptors=1024)
    port.sink()
    packet = packets.udp("10.0.0.1", "10.0.0.2")

    def meet(lids):
        inject(bed.lab, forger, port, lids, announcement)
        for at in range(0, len(lids), BATCH):
            batch = lids[at:at + BATCH]
            port.send(*(port.frame(packets.link_address(0x48, forged_gid(lid)), packet)
                        for lid in batch))
            assert sorted(forger.receive().dlid for _ in batch) == list(batch)

    with bed.lab.forger() as forger:
        # The rings and pools are touched first, so that only the tables grow afterwards.
        for _ in range(10):
            meet(FORGED_LIDS[:BATCH])
        before = resident_bytes(port.agent)
        meet(FORGED_LIDS[BATCH:48000])
        each = (resident_bytes(port.agent) - before) / (48000 - BATCH)
    print(f"{each:.0f} bytes a peer")
    assert port.xstats()["peers"] == 48000 and port.stats()["oerrors"] == 0
    if datapath == "verbs":
        each -= LIBMLX5_ADDRESS_HANDLE
    assert each < 512 or "libasan" in Path(f"/proc/{port.agent.pid}/maps").read_text()


@ONE_DATAPATH
def test_1000_groups(make_bed, datapath):
    bed = make_bed()
    a, b = bed.port("h1", rx_descriptors=1024), bed.port("h2")
    groups = [f"239.0.{number >> 8}.{number & 0xff}" for number in range(1000)]
    for group in groups:
        a.join(group, wait=False)
    for group in groups:
        a.wait_joined(group)
    for at in range(0, len(groups), 100):
        sent = {group: packets.udp("10.0.0.2", group) for group in groups[at:at + 100]}
        b.send(*(b.frame(group, packet) for group, packet in sent.items()))
        assert {m.packet for m in a.receive(len(sent))} == set(sent.values())
    a.close()
    b.close()
    assert bed.lab.groups("h1") == bed.lab.groups("h2") == {}


def test_groups_beyond_the_adapters_limit_wait_for_room(make_bed, datapath):
    bed = make_bed()
    bed.lab.set("h1", max_groups=8)
    port = bed.port("h1")
    groups = [f"239.0.0.{number}" for number in range(7)]
    for number, group in enumerate(groups):
        port.join(group, wait=number < 5)
    port.wait_xstat("group_join_failures", 2)
    assert [port.joined(group) for group in groups] == [True] * 5 + [False] * 2
    assert "the adapter takes 8 groups" in port.agent.log()
    port.leave(groups[0])
    port.leave(groups[1])
    port.wait_joined(groups[5])
    port.wait_joined(groups[6])
