# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The life of connections: the CM class, caps, idleness, failures and restarts."""

import errno
import time

import pytest

from harness import packets
from harness.port import pump
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"
BIG, SMALL = packets.udp(A, B, size=5000), packets.udp(A, B, size=100)


def rc_qps(bed, host):
    return [qp.number for qp in bed.lab.objects(host, "rc_qp")]


def deliver(sender, receiver, packet=BIG, **options):
    sender.send_to(receiver, packet, **options)
    assert receiver.receive()[0].packet == packet


def seconds_until_through(sender, receiver, packet=BIG):
    start = time.monotonic()

    def attempt():
        sender.drain()
        sender.send_to(receiver, packet)
        return receiver.poll(1, 0.1)
    assert wait_for(attempt, "traffic to resume")[0].packet == packet
    return time.monotonic() - start


def test_probe_blames_ib_cm(make_bed):
    bed = make_bed(hosts=1)
    bed.lab.set("h1", ib_cm=1)
    with pytest.raises(OSError) as refusal:
        bed.plug("h1", mode="connected")
    assert refusal.value.errno in (errno.EADDRINUSE, errno.EPERM)
    log = bed.agent("h1").log()
    assert "the kernel's ib_cm holds" in log and "mode=datagram" in log and "unload" in log
    assert bed.port("h1").address[0] == 0


def test_probe_blames_another_process(bed):
    holder, second = bed.plug("h1", mode="connected"), bed.new_agent("h1")
    with pytest.raises(OSError):
        bed.plug(second, mode="connected")
    assert "another process holds" in second.log() and "ib_cm" not in second.log()
    holder.close()
    bed.plug(second, mode="connected")


@pytest.mark.parametrize("argument", ["max_connections=0", "max_connections=many",
                                      "connection_idle=0", "connection_depth=3"])
def test_bad_argument_is_named(bed, argument):
    name, value = argument.split("=")
    with pytest.raises(OSError):
        bed.plug("h1", mode="connected", **{name: value})
    assert name in bed.agent("h1").log()


def test_partitions_share_the_cm_agent(make_bed, rc_port):
    bed = make_bed(partitions="Default=0x7fff, ipoib: ALL=full;\nblue=0x0011, ipoib: ALL=full;")
    plain, blue = ([rc_port(bed, host, pkey=pkey) for host in ("h1", "h2")]
                   for pkey in ("0xffff", "0x8011"))
    for a, b in (plain, blue):
        deliver(a, b)
        deliver(b, a)
    for port in plain:
        port.close()
    blue[0].stop()
    blue[0].start()
    deliver(*blue)


def test_two_ports_of_one_process_connect(bed, rc_port, datapath):
    a, b = rc_port(bed, "h1"), rc_port(bed, "h1")
    deliver(a, b)
    deliver(b, a)


def test_stopping_disconnects_and_starting_listens_again(bed, rc_pair):
    a, b = rc_pair
    for _ in range(2):
        deliver(a, b)
        deliver(b, a)
        a.stop()
        assert rc_qps(bed, "h1") == []
        wait_for(lambda: not rc_qps(bed, "h2"), "the peer to let go")
        a.start()
    a.close()
    assert b.xstats()["connections_failed"] == 0


def test_a_link_that_is_set_down_has_no_connections(bed, rc_port):
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    deliver(a, b)
    b.call("set_link_down")
    wait_for(lambda: not rc_qps(bed, "h1"), "the disconnect")
    a.send_to(b, SMALL)
    a.wait_xstat("connect_failures")
    b.call("set_link_up")
    b.wait_link()
    deliver(b, a)


def test_connections_outlast_stopped_queues(bed, rc_port, datapath):
    a, b = rc_port(bed, "h1", tx_queues=2), rc_port(bed, "h2", rx_queues=2, rx_spread="peer")
    for queue in (0, 1):
        deliver(a, b, queue=queue)
    a.call("tx_queue_stop", queue=1)
    deliver(a, b)
    a.call("tx_queue_start", queue=1)
    deliver(a, b, queue=1)
    for command in ("rx_queue_stop", "rx_queue_start"):
        for queue in (0, 1):
            b.call(command, queue=queue)
    for queue in (0, 1):
        deliver(a, b, queue=queue)
    assert a.xstats()["connections_opened"] == 2


def test_idle_connections_are_closed_and_busy_ones_stay(bed, rc_port, datapath):
    a, b = rc_port(bed, "h1", connection_idle=1), rc_port(bed, "h2")
    busy = rc_port(bed, "h3")
    deliver(a, b)
    start = time.monotonic()
    deliver(b, a)

    def closed():
        deliver(a, busy)
        deliver(busy, a)
        return not rc_qps(bed, "h2")
    wait_for(closed, "the idle connections to close")
    assert time.monotonic() - start > 1.99, "the sender gets time to close first"
    assert a.xstats()["connections_idle_closed"] == 2
    assert busy.xstats()["connections_opened"] == busy.xstats()["connections_accepted"] == 1
    deliver(a, b)
    deliver(b, a)


def test_many_idle_connections_are_all_closed(bed, rc_port):
    a, b = rc_port(bed, "h1", tx_queues=20, connection_idle=1), rc_port(bed, "h2")
    for queue in range(20):
        a.send_to(b, SMALL, queue=queue)
    b.receive(20)
    a.wait_xstat("connections_idle_closed", 20)


def test_at_the_cap_packets_leave_by_ud(bed, rc_port, datapath):
    a, b = rc_port(bed, "h1", tx_queues=4, max_connections=2), rc_port(bed, "h2")
    for queue in range(4):
        deliver(a, b, SMALL, queue=queue)
    assert len(rc_qps(bed, "h1")) == 2
    assert a.xstats()["connections_capped"] >= 2


def test_at_the_cap_a_peer_is_still_accepted(bed, rc_port, datapath):
    """Linux would not fall back to UD."""
    a, b = rc_port(bed, "h1", tx_queues=4), rc_port(bed, "h2", max_connections=2)
    for queue in range(4):
        deliver(a, b, queue=queue)
        assert len(rc_qps(bed, "h2")) <= 2
    assert b.xstats()["connections_evicted"] == 2


@pytest.mark.parametrize("side", ["h1", pytest.param("h2", marks=pytest.mark.full)])
def test_failed_connection_returns_its_mbufs_and_harms_no_other(make_bed, rc_port, datapath, side):
    bed = make_bed(hosts=3)
    a, b, c = (rc_port(bed, host) for host in bed.lab.hosts)
    deliver(a, b)
    [doomed] = rc_qps(bed, side)
    deliver(a, c)
    deliver(c, b)
    source = bed.pool("h1")

    def goes_by_pointer():
        misses = a.xstats()["tx_region_misses"]
        deliver(a, b, pool=source)
        return a.xstats()["tx_region_misses"] == misses
    wait_for(goes_by_pointer, "the pool to be registered")
    wait_for(lambda: a.call("tx_done_cleanup", queue=0) and not source.in_use(), "completions")
    bed.lab.set("h1", hold_sends=1)
    a.send_to(b, *[BIG] * 10, pool=source)
    assert source.in_use() >= 30
    bed.lab.fault(side, "qp-error", doomed)
    a.wait_xstat("tx_drop_adapter_error", 10)
    wait_for(lambda: a.call("tx_done_cleanup", queue=0) and not source.in_use(), "the mbufs")
    assert a.xstats()["tx_drop_adapter_error"] == 10
    bed.lab.set("h1", hold_sends=0)
    deliver(a, c)
    deliver(c, b)
    assert c.xstats()["connections_opened"] == c.xstats()["connections_accepted"] == 1
    deliver(a, b)


@pytest.mark.parametrize("size", [64, pytest.param(65520, marks=pytest.mark.full)])
def test_peer_that_stops_reading_does_not_block_the_queue(bed, rc_port, size):
    a, stopped, c = (rc_port(bed, host) for host in ("h1", "h2", "h3"))
    deliver(a, stopped)
    flood = a.generate(stopped, 300, size=size)
    flood.wait(300)
    flood.stop()
    counts = a.xstats()
    assert counts["tx_drop_peer_stalled"] + counts["connections_failed"] > 0
    deliver(a, c)


def test_flood_from_the_first_packet_on_is_not_held_for_ever(bed, rc_port):
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    sink, flood = b.sink(), a.generate(b, 10**9)
    sink.wait(1000)
    held = a.xstats()["tx_held"]
    sink.wait(sink.counts()["packets"] + 2000)
    flood.stop()
    assert a.xstats()["tx_held"] == held
    assert sink.counts()["reordered"] == 0


@pytest.mark.parametrize("message", [0x13, *(pytest.param(each, marks=pytest.mark.full)
                                             for each in (0x10, 0x14))], ids=["REP", "REQ", "RTU"])
def test_lost_message_loses_no_packet(make_bed, rc_port, message):
    bed = make_bed()
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    bed.lab.set("subnet", cm_drop_attribute=message, cm_drop=1)
    deliver(a, b)
    assert a.xstats()["connections_opened"] == b.xstats()["connections_accepted"] == 1
    assert "cm_drop 0" in bed.lab.iblab("set", "subnet").replace("=", " ")


def test_peer_learns_a_changed_mtu(bed, rc_port):
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    deliver(a, b)
    b.set_mtu(4000)
    wait_for(lambda: not rc_qps(bed, "h1"), "the disconnect")
    a.send_to(b, BIG)
    assert int.from_bytes(packets.parse_ip(a.receive()[0].packet).body[6:8], "big") == 4000


def test_shared_ring_survives_connections_that_end_under_load(bed, rc_port, datapath):
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    for _ in range(5):
        a.send_to(b, *[BIG] * 40)
        b.receive()
        a.stop()
        wait_for(lambda: b.drain() is None or not rc_qps(bed, "h2"), "the QP to go")
        a.start()
    b.drain()
    pump(a.generate(b, size=3000), b.sink(), 400, window=32)


@pytest.mark.parametrize("same_qpns", [True, pytest.param(False, marks=pytest.mark.full)])
def test_traffic_resumes_after_a_crash(make_bed, rc_port, same_qpns, limit):
    bed = make_bed()
    bed.lab.set("h2", next_qpn=0x200)
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    deliver(a, b)
    deliver(b, a)
    address = b.address
    b.agent.kill()
    wait_for(lambda: not bed.lab.objects("h2"), "the lab to notice")
    bed.lab.set("h2", next_qpn=0x200)
    b = rc_port(bed, "h2")
    assert b.address == address
    if not same_qpns:
        bed.lab.set("h2", next_qpn=0x300)
    assert seconds_until_through(b, a) + seconds_until_through(a, b) < limit
    assert bool(a.xstats()["connections_stale"]) == same_qpns


@pytest.mark.parametrize("event", ["link", "lid"])
def test_connections_come_back_after_a_port_event(make_bed, rc_port, event):
    bed = make_bed()
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    deliver(a, b)
    deliver(b, a)
    if event == "link":
        bed.lab.link("h2", False)
        b.wait_link(False)
        bed.lab.link("h2", True)
    else:
        bed.lab.set_lid("h2", 40)
        wait_for(lambda: b.ipoib().lid == 40, "the new LID")
    b.wait_link()
    seconds_until_through(b, a)
    seconds_until_through(a, b)


def test_any_failing_verbs_call_leaves_traffic_flowing(make_bed, rc_port):
    bed = make_bed()
    a, b = rc_port(bed, "h1"), rc_port(bed, "h2")
    deliver(a, b, SMALL)
    for host, calls in (("h1", 5), ("h2", 4)):
        for call in range(1, calls + 1):
            a.stop()
            a.start()
            a.send_to(b, packets.arp(2, a.own, A, B, a.resolve(b)))
            b.receive()
            wait_for(lambda: not rc_qps(bed, "h2"), "the old QP to go")
            before = bed.lab.counters(host)["injected_failures"]
            bed.lab.set(host, fail_verbs=call)
            deliver(a, b, SMALL)
            assert bed.lab.counters(host)["injected_failures"] == before + 1


@pytest.mark.full
@pytest.mark.timeout(900)
def test_default_cap_holds_against_more_connections(make_bed, rc_port):
    bed = make_bed()
    small = {"mtu": 2044, "rx_descriptors": 64, "tx_descriptors": 64, "connection_idle": 900}
    a, pool = rc_port(bed, "h1", tx_queues=64, **small), bed.pool("h2", 4095)
    for _ in range(17):
        b = rc_port(bed, "h2", pool=pool, **small)
        for queues in (range(first, first + 8) for first in range(0, 64, 8)):
            for queue in queues:
                a.send_to(b, SMALL, queue=queue)
            b.receive(len(queues))
    wait_for(lambda: len(rc_qps(bed, "h1")) == 1024, "evicted connections to be replaced")
    assert a.xstats()["connections_evicted"] + a.xstats()["connections_capped"] >= 64
