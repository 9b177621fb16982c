# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite faults: changes of the subnet, with traffic flowing."""

import os
import signal
import time

import pytest

from harness import packets
from harness.faults import FAULTS, PACE, PARTITIONS, move
from harness.wait import wait_for

GROUP = "239.1.2.3"
JOINS, PATHS = "mad_tx.03.02.0038", "mad_tx.03.01.0035"


@pytest.mark.parametrize("fault", FAULTS)
def test_traffic_resumes_by_itself(scene, fault):
    addresses = scene.a.address, scene.b.address
    mac = scene.b.peer_mac(scene.a.address)
    scene.a.join(GROUP)
    FAULTS[fault](scene)
    scene.wait_recovered()
    # The SA is asked, since a switch goes on forwarding for members that it has forgotten.
    wait_for(lambda: packets.mgid(GROUP, 0x8001) in scene.lab.groups("h1"), "the group's join")
    assert (scene.a.address, scene.b.address) == addresses
    assert scene.b.peer_mac(scene.a.address) == mac


def test_known_peers_lose_nothing_while_the_sm_is_away(make_scene):
    scene = make_scene(path_refresh=1)
    for host in scene.lab.hosts:
        scene.lab.set(host, rx_patience_ms=1000)
    scene.start_traffic()
    scene.wait_recovered()
    scene.lab.sm("stop")
    queries = scene.lab.counters("h1")[PATHS]
    wait_for(lambda: scene.lab.counters("h1")[PATHS] >= queries + 2, "a query and its repeat")
    scene.wait_flowing()
    scene.wait_broadcast()
    scene.lab.sm("start")
    wait_for(lambda: packets.mgid() in scene.lab.groups("h1"), "the broadcast join")
    scene.wait_flowing()
    assert scene.lost() == 0 and scene.a.events() == ["link up"]


def test_a_silent_lid_change_of_a_peer_that_never_sends_is_noticed(make_scene):
    scene = make_scene(path_refresh=1)
    sink = scene.b.sink()
    scene.jobs, scene.sinks = [scene.a.generate(scene.b, pace=PACE), sink], [sink]
    scene.wait_flowing()
    events = scene.a.xstats()["port_events"]
    scene.lab.set_lid("h2", 9, silent=True)
    scene.a.wait_xstat("path_changes")
    scene.wait_flowing()
    assert scene.a.xstats()["port_events"] == events


def introduce(port, address, to):
    """Returns the MAC under which TO then sees PORT."""
    port.send_to("255.255.255.255", packets.arp(1, port.mac, address, address))
    return to.expect(lambda m: m.ether_type == packets.ARP
                     and packets.parse_arp(m.packet).sender_ip == address).source


def delivered(sender, mac, receiver, packet):
    def arrived():
        sender.send_to(mac, packet)
        return [m for m in receiver.poll(64, 0.05) if m.packet == packet]
    return wait_for(arrived, "the packet")[0]


def test_a_newcomer_at_a_peers_old_lid_is_not_taken_for_it(make_scene):
    scene = make_scene({"hosts": 3})
    a, b, old_lid = scene.a, scene.b, scene.lab.lid("h2")
    b_mac, a_mac = introduce(b, "10.0.0.2", a), introduce(a, "10.0.0.1", b)
    delivered(a, b_mac, b, packets.udp("10.0.0.1", "10.0.0.2", b"before"))
    scene.lab.set_lid("h2", 9, silent=True)
    scene.lab.set_lid("h3", old_lid, silent=True)
    c = scene.port("h3")
    assert packets.qpn_of(c.address) == packets.qpn_of(b.address)

    c_mac = introduce(c, "10.0.0.3", a)
    assert c_mac != b_mac
    assert delivered(c, c.resolve(a), a, packets.udp("10.0.0.3", "10.0.0.1")).source == c_mac
    delivered(a, b_mac, b, packets.udp("10.0.0.1", "10.0.0.2", b"after"))
    delivered(a, c_mac, c, packets.udp("10.0.0.1", "10.0.0.3"))
    assert delivered(b, a_mac, a, packets.udp("10.0.0.2", "10.0.0.1")).source == b_mac


def test_a_peers_lid_changes(scene):
    move(scene, "h2")
    scene.wait_recovered()
    assert scene.a.xstats()["path_changes"] == 1


@pytest.mark.parametrize("op", [1, 2], ids=["request", "reply"])
def test_a_floating_address_follows_its_announcement(bed, datapath, op):
    a, owners = bed.port("h1", ip="10.0.0.1"), [bed.port("h2"), bed.port("h3")]
    for number, owner in enumerate(2 * owners):
        owner.send_to("255.255.255.255", packets.arp(op, owner.mac, "10.0.0.9", "10.0.0.9"))
        a.peer_address(a.expect(lambda m: m.ether_type == packets.ARP).source)
        packet = packets.udp("10.0.0.1", "10.0.0.9", sport=1024 + number)
        a.send_to(packets.mac("02:00:00:00:00:00"), packet)
        assert owner.expect(lambda m: m.ether_type == packets.IPV4).packet == packet


def test_no_join_is_sent_before_slot_0_holds_a_pkey(make_bed, datapath):
    bed = make_bed()
    bed.lab.set("h1", blank_pkeys=1)
    a, b = bed.plug("h1").setup().start(wait=False), bed.port("h2")
    assert not a.link_up() and bed.lab.counters("h1")[JOINS] == 0
    assert "no P_Key in slot 0" in a.agent.log()
    bed.lab.set("h1", blank_pkeys=0)
    a.wait_link()
    delivered(a, a.resolve(b), b, packets.udp("10.0.0.1", "10.0.0.2"))
    delivered(b, "255.255.255.255", a, packets.udp("10.0.0.2", "255.255.255.255"))


def test_a_limited_member_reaches_full_members_alone_and_is_told_why(make_bed, datapath):
    bed = make_bed(hosts=3)
    full = bed.lab.gid("h2")[8:].hex()
    bed.lab.set_partitions(f"{PARTITIONS}\nlow=0x0123, ipoib : ALL=limited, 0x{full}=full;",
                           restart=True)
    a, b, c = (bed.port(host, pkey="0x8123") for host in bed.lab.hosts)
    assert a.ipoib().pkey == 0x0123 and "limited member" in a.agent.log()
    delivered(a, a.resolve(b), b, packets.udp("10.0.0.1", "10.0.0.2"))
    a.send_to(c, packets.udp("10.0.0.1", "10.0.0.3"))
    a.wait_xstat("tx_drop_unresolved")
    assert c.drain() == []


@pytest.mark.parametrize("trouble", [{"sa_delay_ms": 300}, {"sa_loss": 50}, {"sa_busy": 50}],
                         ids=["slow", "lossy", "busy"])
def test_a_troubled_sa_only_delays(make_scene, trouble):
    scene = make_scene()
    scene.lab.set("subnet", **trouble)
    scene.start_traffic()
    scene.a.join(GROUP)
    scene.lab.fault("h1", "reregister")
    scene.wait_recovered()


def test_neither_a_lost_query_nor_a_stall_loses_the_first_packet(make_bed):
    bed = make_bed(hosts=3)
    a, b, c = (bed.port(host) for host in bed.lab.hosts)
    packet = packets.udp("10.0.0.1", "10.0.0.2")
    bed.lab.set("subnet", sa_loss=100)
    queries = bed.lab.counters("h1")[PATHS]
    a.send_to(b, packet)
    wait_for(lambda: bed.lab.counters("h1")[PATHS] > queries, "the query")
    bed.lab.set("subnet", sa_loss=0)
    b.receive()

    # The answer comes while the process stands still, and then so does its timeout.
    bed.lab.set("subnet", sa_delay_ms=300)
    a.send_to(c, packet)
    a.wait_xstat("path_queries", 2)
    os.kill(a.agent.pid, signal.SIGSTOP)
    time.sleep(1.1)
    os.kill(a.agent.pid, signal.SIGCONT)
    c.receive()


@pytest.mark.parametrize("trouble", [{"sa_loss": 100}, {"sa_busy": 100}], ids=["silent", "busy"])
def test_requests_to_an_sa_that_does_not_serve_are_few(make_bed, wire_peers, trouble):
    """A window bounds the open requests, and each repeat waits for longer."""
    bed = make_bed()
    port = bed.port("h1")
    macs = [port.peer_add(address) for address in wire_peers(200)]
    bed.lab.set("subnet", **trouble)
    for number in range(100):
        port.join(f"239.0.0.{number}", wait=False)
    frames = [port.frame(mac, packets.udp("10.0.0.1", "10.0.0.2")) for mac in macs]
    start, before = time.monotonic(), bed.lab.counters("subnet")["sa_requests"]

    def requests():
        port.send(*frames)
        return bed.lab.counters("subnet")["sa_requests"] - before
    wait_for(lambda: requests() >= 24, "requests to be repeated")
    # Each of the 16 in the window waits at least 3/4 of 500 ms, and then twice that or more.
    assert requests() <= 16 * (1.5 + (time.monotonic() - start) / 0.75)
    assert port.link_up()

    bed.lab.set("subnet", sa_loss=0, sa_busy=0)
    for number in range(100):
        port.wait_joined(f"239.0.0.{number}")


def test_running_out_of_multicast_lids_harms_nothing_else(make_bed, datapath):
    bed = make_bed(multicast_lids=32)
    a, b = bed.port("h1", path_refresh=1), bed.port("h2")
    targets = [f"2001:db8::{number + 2:x}" for number in range(200)]
    for target in targets:
        a.send_to(packets.solicited_node(target),
                  packets.solicitation(a.mac, "2001:db8::1", target))
    a.wait_xstat("group_join_failures", 160)
    a.wait_xstat("tx_drop_unresolved", 160)
    delivered(a, a.resolve(b), b, packets.udp("10.0.0.1", "10.0.0.2"))
    delivered(a, "255.255.255.255", b, packets.udp("10.0.0.1", "255.255.255.255"))

    # Only the broadcast, all-hosts, all-nodes and own solicited-node groups stay.
    wait_for(lambda: a.xstats()["groups"] == 4, "the idle groups to be left")
    assert bed.lab.counters("h1")[JOINS] < 240
    b.join(GROUP)
    assert len(a.agent.log().splitlines()) < 10
