# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite faults: what is in use comes first. The unit suites and the benchmark have the times."""

import errno
import struct

import pytest

from harness import packets, pressure
from harness.lab import FORGED_LIDS, GSI_QKEY, Packet, forged_gid
from harness.wait import wait_for

OURS, THEIRS = "10.0.0.1", "10.0.0.2"
PACKET = packets.udp(OURS, THEIRS)
GUEST, GUEST_MAC = "10.0.0.7", packets.mac("02:00:00:00:00:07")
PINNED = packets.mac("02:00:00:00:aa:02")


def flowing(sink):
    sink.wait(sink.counts()["packets"] + 3)


def test_a_moved_peer_and_a_new_host_overtake_the_paths_of_a_flood(make_bed):
    bed = make_bed(hosts=3)
    a, b, c = bed.port("h1", ip=OURS, rx_descriptors=1024), bed.port("h2"), bed.port("h3")
    a.sink()
    sink = b.sink()
    a.generate(b, pace=100)
    flowing(sink)
    bed.lab.set("subnet", sa_delay_ms=100)
    with bed.lab.forger() as forger:
        pressure.inject(forger, a, [pressure.request_from(pressure.FLOODER, OURS, tag)
                                    for tag in range(5000)])
    bed.lab.set_lid("h2", 77)
    a.wait_xstat("path_changes")
    flowing(sink)
    wait_for(lambda: pressure.answers(c, OURS), "an answer to the new host")
    assert a.xstats()["path_queries"] < 4000


def test_steering_waits_for_its_paths_and_loses_nothing(make_bed):
    bed = make_bed(hosts=1)
    port = bed.port("h1", rx_queues=4, rx_spread="peer", rx_descriptors=1024)
    port.sink()
    with bed.lab.forger() as forger:
        pressure.inject(forger, port, [pressure.request_from(lid, "10.9.9.9")
                                       for lid in FORGED_LIDS[:600]])
        bed.lab.set("subnet", sa_delay_ms=10)
        port.send_to("255.255.255.255", packets.arp(1, port.mac, OURS, THEIRS))
        assert len({forger.receive().dlid for _ in range(450)}) == 450
    assert port.stats()["oerrors"] == port.xstats()["own_packets_dropped"] == 0


@pytest.mark.full
def test_a_live_host_is_solicited_after_a_scan_and_the_scans_groups_are_left(make_bed):
    bed = make_bed()
    a, b = bed.port("h1"), bed.port("h2", ip="fd77::2")
    b.sink()
    groups = len(bed.lab.groups())
    for at in range(0, 2200, 100):
        joins = a.xstats()["group_joins"]
        pressure.scan(a, range(at, at + 100))
        a.wait_xstat("group_joins", joins + 100)
    a.send_to(packets.solicited_node("fd77::2"), packets.solicitation(a.mac, "fd77::1", "fd77::2"))
    a.expect(lambda m: packets.parse_ip(m.packet).src == "fd77::2")
    assert a.stats()["oerrors"] == 0
    wait_for(lambda: len(bed.lab.groups()) <= groups + 1, "the groups to be left")


def test_reports_are_heard_beside_a_flood_of_bridged_sources(bed):
    a, b = bed.port("h1"), bed.port("h2")
    b.sink()
    a.call("promiscuous_enable")
    a.send(pressure.announcement(GUEST_MAC, GUEST))
    jobs = [a.job("generate", len=78, flow_offset=28, count=1 << 40, flows=4096, pool=a.pool.name,
                  header=packets.ether(a.resolve(b), GUEST_MAC,
                                       packets.udp(f"20.{net}.0.0", THEIRS, size=64))[:42])
            for net in range(2)]
    a.wait_xstat("hosts", 4096)
    groups = [f"239.1.0.{number}" for number in range(1, 101)]
    for group in groups:
        a.send_to("224.0.0.22", packets.report(OURS, group))
    for job in jobs:
        job.stop()
    for group in groups:
        a.wait_joined(group)


def test_short_lived_hosts_do_not_take_a_busy_guests_mac(bed):
    a, b = bed.port("h1"), bed.port("h2")
    a.call("promiscuous_enable")
    a.send(pressure.announcement(GUEST_MAC, GUEST))
    a.wait_xstat("hosts", 1)
    for at in range(0, 4400, 200):
        pressure.announce_hosts(a, range(at, at + 200))
        a.wait_xstat("hosts", min(at + 201, 4096))
        b.send_to(a, packets.udp(THEIRS, GUEST))
        assert a.expect(lambda m: m.ether_type == packets.IPV4).destination == GUEST_MAC
    a.wait_xstat("hosts_evicted", 300)


def test_a_group_is_left_with_the_last_of_many_bridged_hosts(bed):
    port, group = bed.port("h1"), "239.1.2.3"
    port.call("promiscuous_enable")
    for join in True, False:
        port.send(*(packets.ether(packets.group_mac("224.0.0.22"), bytes([2, 0, 0, 0, 1, number]),
                                  packets.report(f"10.0.1.{number}", group, join))
                    for number in range(1, 41)))
        port.wait_joined(group, join)


def test_forged_addresses_that_share_a_hosts_key_do_not_lock_it_out(bed, wire):
    a, b, node = bed.port("h1", ip=OURS), bed.port("h2"), wire.node()
    node.send(a, *(packets.arp(1, b.address[:11] + bytes([prefix]) + b.address[12:], node.ip,
                               "10.0.0.99") for prefix in range(1, 9)))
    a.receive(8)
    a.wait_xstat("peers", 8)
    a.sink()
    wait_for(lambda: pressure.answers(b, OURS), "an answer")
    assert a.xstats()["peers_refused"] == 0


def test_a_data_packet_does_not_take_a_pinned_macs_traffic(bed, wire):
    a, node = bed.port("h1", ip=OURS, peer=f"{PINNED.hex(':')}@{THEIRS}"), wire.node()
    node.send(a, packets.udp(THEIRS, OURS))
    a.receive()
    a.sink()
    a.send_to(PINNED, PACKET)
    b = bed.port("h2", ip=THEIRS)

    def reached():
        a.send_to(PINNED, PACKET)
        return [m for m in b.poll(64, 0.05) if m.packet == PACKET]
    wait_for(reached, "the address's holder to be reached")
    assert not [got for got in wire.forger.drain() if got.dlid == node.lid]


def connect_request(number, to, lid, claimed_lid, claimed_qpn):
    """A CM REQ from the node at LID (IBA, section 12.6.5)."""
    req = bytearray(232)
    struct.pack_into(">I4xQQ", req, 0, number, 1 << 60 | packets.qpn_of(to.addr), 0x1234)
    req[32:35] = (0x200 + number).to_bytes(3, "big")
    req[43] = req[47] = 20 << 3
    struct.pack_into(">HBBHH", req, 48, 0xffff, 4 << 4, 0xf8, claimed_lid, to.lid)
    req[56:88] = forged_gid(lid) + packets.gid_of(to.addr)
    req[91], req[95] = 3, 14 << 3
    struct.pack_into(">II", req, 140, claimed_qpn, 65524)
    header = struct.pack(">BBBBHHQHHI", 1, 7, 2, 3, 0, 0, number, 0x10, 0, 0)
    return Packet(to.lid, 1, header + req, lid, 1, GSI_QKEY)


def test_a_connect_request_does_not_take_anothers_replies(bed):
    a, victim, lid = bed.port("h1", mode="connected"), bed.port("h2"), FORGED_LIDS[0]
    victim.send_to(a, packets.arp(1, victim.mac, THEIRS, OURS))
    mac = a.receive()[0].source
    with bed.lab.forger() as forger:
        for number, claimed in enumerate([victim.ipoib().lid, lid], 1):
            forger.send(connect_request(number, a.ipoib(), lid, claimed,
                                        packets.qpn_of(victim.address)))
        a.wait_xstat("connections_accepted")
    victim.send_to(a, PACKET)
    assert a.receive()[0].source == mac


@pytest.mark.parametrize("side", ["tx", "rx"])
@pytest.mark.parametrize("mode", ["datagram", pytest.param("connected", marks=pytest.mark.full)])
def test_a_held_up_lcore_delays_only_its_own_queue(make_bed, mode, side):
    bed = make_bed(hosts=3)
    a = bed.port("h1", tx_queues=2, mode=mode)
    other, b, c = bed.port("h1", ip="10.0.0.9"), bed.port("h2", mode=mode), bed.port("h3")
    other.sink()
    if side == "tx":
        a.call("hold_up", queue=0, frame=a.frame(b, PACKET), pool=a.pool.name)
    else:
        a.drain()
        b.send_to(a, PACKET)
        a.call("hold_up", queue=0)
    try:
        sink = b.sink()
        job = a.generate(b, pace=100, queue=1)
        flowing(sink)
        bed.lab.set_lid("h2", 77)
        a.wait_xstat("path_changes")
        flowing(sink)
        job.stop()
        a.join("239.1.2.3")
        wait_for(lambda: pressure.answers(c, "10.0.0.9"), "the other port's answer")
    finally:
        a.agent.call("go_on")
    before = sink.counts()["packets"]
    a.generate(b, 3, first_flow=1)
    sink.wait(before + 3)
    wait_for(lambda: sink.counts()["flows"] == 2, "the released queue's flow")


def test_stopping_from_a_signal_handler_does_not_hang(bed, datapath):
    a, b = bed.port("h1"), bed.port("h2")
    reply = a.call("hold_up", queue=0, frame=a.frame(b, PACKET), pool=a.pool.name, stop=1)
    a.agent.call("go_on")
    assert reply["stopped"] == -errno.EBUSY and "signal handler" in a.agent.log()
    assert b.receive()[0].packet == PACKET
    a.stop()
    a.start().send_to(b, PACKET)
    b.receive()


def test_a_port_that_cannot_stop_still_leaves_its_groups(make_bed):
    bed = make_bed()
    agent, b = bed.new_agent("h1"), bed.port("h2")
    a = bed.port(agent)
    a.call("hold_up", queue=0, frame=a.frame(b, PACKET), pool=a.pool.name)
    with pytest.raises(OSError):
        agent.detach(a.name)
    assert bed.lab.groups("h1") == {}
    agent.call("go_on")
    agent.kill()


@pytest.mark.parametrize("group", ["239.1.2.3", "ff05::1:2"])
def test_a_bridged_linux_host_answers_the_drivers_query(bed, group):
    port, host, v6 = bed.port("h1"), bed.namespace(), ":" in group
    port.call("promiscuous_enable")
    port.bridge(host)
    host.configure("ib0", f"{GUEST}/24", "fe80::7/64", mac=GUEST_MAC)
    host.ip(f"address add {group} dev ib0 autojoin")
    port.wait_joined(group)
    leave = packets.ether(packets.group_mac("ff02::16" if v6 else "224.0.0.22"), GUEST_MAC,
                          packets.report("fe80::7" if v6 else GUEST, group, join=False))
    # The kernel's own reports are two, so the third join can only follow a query.
    for _ in range(3):
        received = port.stats()["ipackets"]
        port.send(leave)
        port.wait_xstat("rx_good_packets", received + 1)
        port.wait_joined(group)
