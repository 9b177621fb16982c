# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite tx: inlining, chains, doorbells, completions and errors."""

import random

import pytest

from harness import packets
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"
DEFAULT_INLINE = 134 - packets.ETHER_LEN  # as an IP packet


def udp(size, number=0):
    return packets.udp(A, B, sport=1024 + number, size=size)


def warm(a, b):
    """Resolves the path, so that what follows is sent by the burst itself."""
    for _ in range(2):
        a.send_to(b, udp(64))
        b.receive()
    return a, b


def cleaned_up(port, pool):
    def empty():
        port.call("tx_done_cleanup", queue=0)
        return pool.in_use() == 0
    return wait_for(empty, "every mbuf to be back")


def test_small_packets_need_no_read_and_their_mbufs_are_freed_at_once(make_bed, datapath, framing):
    bed = make_bed()
    a, b = warm(bed.port("h1"), bed.port("h2"))
    pool = bed.pool("h1", 255)
    small = [udp(size) for size in range(28, DEFAULT_INLINE + 1)]
    before, regions = bed.lab.counters("h1"), a.xstats()
    bed.lab.set("h1", hold_sends=1)
    a.send_to(b, *small, pool=pool)
    assert pool.in_use() == 0
    bed.lab.set("h1", hold_sends=0)
    assert [m.packet for m in b.receive(len(small))] == small
    assert (bed.lab.counters("h1") - before)["payload_reads"] == 0
    change = a.xstats() - regions
    assert change["tx_inlined"] == len(small)
    assert change["tx_region_misses"] == change["regions_registered"] == 0

    a.send_to(b, udp(DEFAULT_INLINE + 1))
    assert b.receive()[0].packet == udp(DEFAULT_INLINE + 1)
    assert (bed.lab.counters("h1") - before)["payload_reads"] == 1 + (datapath == "verbs")


def test_a_packet_that_has_waited_for_its_path_goes_inline_too(bed, datapath):
    a, b = bed.port("h1", inline=950), bed.port("h2")
    a.send_to(b, packet := udp(900))
    assert b.receive()[0].packet == packet
    a.wait_xstat("tx_inlined")
    assert a.xstats()["tx_held"] == 1


@pytest.mark.parametrize("limit", [0, 70, 950])
def test_inline_argument_sets_the_limit(bed, datapath, limit):
    a, b = warm(bed.port("h1", inline=limit, tx_descriptors=16), bed.port("h2"))
    sizes = [size - packets.ETHER_LEN for size in (42, 70, 71, 500, 950, 951)]
    before = a.xstats()
    # Enough rounds for WQEs of every size to wrap the ring.
    for number in range(3):
        sent = [udp(size, number) for size in sizes] * 60
        a.send_to(b, *sent)
        assert [m.packet for m in b.receive(len(sent))] == sent
    assert (a.xstats() - before)["tx_inlined"] == 180 * sum(s + 14 <= limit for s in sizes)


def test_any_chain_within_the_mtu_is_sent(pair):
    a, b = warm(*pair)
    rng = random.Random(1)
    for size, pieces in [(60, 3), (120, 134), (2044, 2), (2044, 8), (2044, 9), (2044, 15),
                         (2044, 40), (2044, 2058), (1500, 300), (700, 5)]:
        frame = a.frame(b, udp(size))
        cuts = sorted(rng.choices(range(len(frame) + 1), k=pieces - 1))
        a.send([frame[i:j] for i, j in zip([0, *cuts], [*cuts, len(frame)])])
        assert b.receive()[0].packet == udp(size), (size, pieces)


def test_each_segment_behind_the_headers_goes_by_pointer(bed, datapath):
    a, b = warm(bed.port("h1"), bed.port("h2"))
    frame = a.frame(b, udp(2044))
    before = bed.lab.counters("h1")
    a.send([frame[:10], frame[10:30], frame[30:58], frame[58:1058], frame[1058:]])
    assert b.receive()[0].packet == udp(2044)
    assert (bed.lab.counters("h1") - before)["payload_reads"] == 3 + (datapath == "verbs")


@pytest.mark.parametrize("size", [64, 1000])
@pytest.mark.parametrize("how", ["referenced", "cloned"])
def test_a_shared_mbuf_is_never_written_to(pair, how, size):
    a, b = warm(*pair)
    frame = a.frame(b, udp(size))
    if how == "cloned":
        a.call("send_clone", frame=frame, pool=a.pool.name)
    else:
        a.send(frame, hold=True)
    assert b.receive()[0].packet == udp(size)
    assert [m.data for m in a.held()] == [frame]


@pytest.mark.parametrize("size", [64, 1000])
def test_a_burst_rings_once_and_asks_for_few_completions(make_bed, datapath, size):
    bed = make_bed()
    bed.lab.set("h1", exact_doorbells=1)
    a, b = warm(bed.port("h1"), bed.port("h2"))
    before = bed.lab.counters("h1")
    for _ in range(8):
        assert a.offer(*[a.frame(b, udp(size))] * 32) == 32
        b.receive(32)
    change = bed.lab.counters("h1") - before
    assert change["doorbells"] == 8
    assert 1 <= change["send_completions"] <= (8 if size > DEFAULT_INLINE else 2)


@pytest.mark.parametrize("count", [1, 31, 255])
def test_cleanup_returns_every_mbuf_of_an_application_that_has_stopped_sending(bed, datapath,
                                                                               count):
    a, b = warm(bed.port("h1"), bed.port("h2"))
    pool = bed.pool("h1", count)

    def registered():
        before = a.xstats()
        a.send_to(b, udp(1000), pool=pool)
        b.receive()
        return cleaned_up(a, pool) and not (a.xstats() - before)["tx_bounced"]
    wait_for(registered, "the pool's region")
    a.send_to(b, *[udp(1000)] * count, pool=pool)
    a.send_to(b, udp(64))
    b.receive(count + 1)
    cleaned_up(a, pool)


@pytest.mark.parametrize("size", [64, 1000])
def test_a_full_ring_is_back_pressure_and_not_loss(make_bed, datapath, size):
    bed = make_bed()
    a, b = warm(bed.port("h1", tx_descriptors=64), bed.port("h2"))
    sent = [udp(size, number) for number in range(200)]
    frames = [a.frame(b, packet) for packet in sent]
    bed.lab.set("h1", hold_sends=1)
    taken = a.offer(*frames)
    assert 48 <= taken <= 64
    assert a.offer(*frames[taken:]) == 0
    assert a.result("tx_descriptor_status", queue=0, offset=63) == 0  # RTE_ETH_TX_DESC_FULL
    bed.lab.set("h1", hold_sends=0)
    a.send(*frames[taken:])
    assert [m.packet for m in b.receive(200)] == sent
    assert a.stats()["oerrors"] == 0


@pytest.mark.parametrize("behind", [0, 40])
def test_a_send_error_costs_that_packet_alone(make_bed, datapath, behind):
    bed = make_bed()
    a, b = warm(bed.port("h1"), bed.port("h2"))
    address = a.address
    for attempt in (1, 2):
        sent = [udp((64, 120, 1000)[number % 3], number) for number in range(1 + behind)]
        bed.lab.set("h1", hold_sends=1)
        bed.lab.fault("h1", "send-error")
        a.send_to(b, *sent)
        bed.lab.set("h1", hold_sends=0)

        def recovered():
            a.call("tx_done_cleanup", queue=0)
            return a.xstats()["qp_recoveries"] == attempt
        wait_for(recovered, "the queue to recover")
        a.send_to(b, udp(99))
        assert [m.packet for m in b.receive(behind + 1)] == [*sent[1:], udp(99)]
        assert a.xstats()["tx_drop_adapter_error"] == a.stats()["oerrors"] == attempt
    assert a.address == address
