# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite processes: a secondary process receives and sends as the primary does."""

import errno

import pytest

from harness import eal, packets
from harness.agent import Pool
from harness.port import Flag, RxOffload, TxOffload, pump
from harness.processes import eal_options, seen_from, shared_memory
from harness.testpmd import Testpmd
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"
GROUP = "239.1.2.3"
ANY_MAC = packets.mac("02:00:00:00:aa:01")


def round_trip(port, view, peer, size=1000, queue=0):
    """Between the peer and VIEW, which is PORT as some process has it."""
    out, back = packets.udp(A, B, size=size), packets.udp(B, A, size=size)
    view.send(port.frame(peer, out), queue=queue)
    assert peer.receive()[0].packet == out
    peer.send_to(port, back)
    assert view.receive()[0].packet == back


@pytest.mark.parametrize("options, size", [
    ({}, 2044), ({"l2": "native", "copybreak": 128}, 64), ({"mode": "connected", "mtu": 9000}, 9000)
], ids=["datagram", "native", "connected"])
def test_it_starts_late_and_takes_turns_with_the_primary(bed, family, options, size):
    port, peer = bed.port(family.primary, **options), bed.port("h2", **options)
    view = family.secondary(port)
    # The secondary meets the peer cold: its first packet waits for the primary's control thread.
    for each in view, port, view:
        round_trip(port, each, peer, size)
    assert view.stats() == port.stats()
    assert (port.stats()["ipackets"], port.stats()["opackets"]) == (3, 3)
    view.agent.close()
    round_trip(port, port, peer, size)
    assert port.xstats()["bursts_abandoned"] == 0
    port.close()
    assert port.pool.in_use() == 0


def test_each_process_has_its_own_queues_under_rss(bed, family):
    port, peer = bed.port(family.primary, rx_queues=3, tx_queues=3), bed.port("h2")
    views = [port, family.secondary(port), family.secondary(port)]
    for queue, view in enumerate(views):
        view.echo(queue)
    pump(peer.generate(port, flows=64, size=300), peer.sink(), 5000)
    counts = port.xstats()
    assert all(counts[f"rx_q{q}_packets"] == counts[f"tx_q{q}_packets"] > 500 for q in range(3))


def test_offloads_and_ip_work_in_it(bed, family):
    port = bed.port(family.primary, ip=A, rx_offloads=RxOffload.TCP_LRO,
                    tx_offloads=TxOffload.TCP_TSO | TxOffload.MULTI_SEGS)
    peer = bed.port("h2", ip=B, tx_offloads=TxOffload.TCP_TSO | TxOffload.MULTI_SEGS)
    view, payload = family.secondary(port), bytes(range(250)) * 6
    tso = {"ol_flags": Flag.TX_TCP_SEG | Flag.TX_IPV4 | Flag.TX_IP_CKSUM, "l2_len": 14,
           "l3_len": 20, "l4_len": 20, "tso_segsz": 500}
    view.send(packets.ether(ANY_MAC, port.mac, packets.tcp(A, B, payload)), **tso)
    assert b"".join(peer.expect(lambda m: len(m.packet) == 540).packet[40:]
                    for _ in range(3)) == payload
    view.drain()
    peer.send(packets.ether(ANY_MAC, peer.mac, packets.tcp(B, A, payload)), **tso)
    wait_for(lambda: view.result("rx_queue_count", queue=0) >= 3, "three segments")
    [merged] = [m for m in view.drain() if m.ol_flags & Flag.RX_LRO]
    assert merged.packet[40:] == payload and merged.ol_flags & Flag.RX_L4_CKSUM_GOOD


def test_its_bursts_return_0_while_the_port_is_stopped_or_closed(bed, family):
    early = family.start()
    port, peer = bed.plug(family.primary), bed.port("h2")
    port.pool = family.primary.pool(4095)
    view, frame = seen_from(early, port), port.frame(peer, packets.udp(A, B))
    view.rx_queues = 1

    def is_shut():
        return view.offer(frame) == 0 and view.drain() == []
    assert is_shut()
    port.setup(pool=port.pool).start()
    round_trip(port, view, peer)

    # The queues are freed and made anew under an lcore that polls them.
    job = view.echo(thread=True)
    for descriptors in 256, 128:
        port.stop()
        port.setup(pool=port.pool, rx_descriptors=descriptors).start()
        peer.send_to(port, packets.udp(B, A))
        peer.receive()
    port.stop()
    port.call("close")
    job.stop()
    assert is_shut()
    with pytest.raises(OSError):
        view.stats()
    family.primary.detach(port.name)
    early.close()
    assert port.pool.in_use() == 0


def test_it_goes_on_after_the_primary_has_reset_the_port(bed, family):
    port, peer = bed.port(family.primary), bed.port("h2")
    view = family.secondary(port)
    round_trip(port, view, peer)
    port.call("reset")
    assert view.drain() == []
    port.setup(pool=port.pool).start()
    round_trip(port, view, peer)


def test_it_sends_from_a_pool_that_it_has_made(bed, family):
    port, peer = bed.port(family.primary), bed.port("h2")
    view = family.secondary(port)
    view.agent.call("pool_create", pool="late", count=8191, room=2176)
    view.pool = Pool(view.agent, "late", 8191)

    def is_registered():
        before = port.xstats()["tx_bounced"]
        round_trip(port, view, peer)
        return port.xstats()["tx_bounced"] == before
    wait_for(is_registered, "a packet to leave without a copy")


@pytest.mark.parametrize("kind", ["registered", "external_heap"])
def test_the_primary_never_touches_memory_that_only_it_has(bed, family, kind):
    port, peer = bed.port(family.primary), bed.port("h2")
    view, packet = family.secondary(port), packets.udp(A, B, size=1000)
    view.agent.call("area_create", kind=kind, size=1 << 20)
    view.call("area_dma", on=1)
    # This one would have to wait for its group, in the primary's care.
    view.call("area_send", frame=port.frame(GROUP, packets.udp(A, GROUP)), pool=port.pool.name)
    assert port.xstats()["tx_drop_unsupported"] == 1
    round_trip(port, view, peer)
    before = port.xstats()
    for _ in range(3):
        view.call("area_send", frame=port.frame(peer, packet), pool=port.pool.name)
        assert peer.receive()[0].packet == packet
    change = port.xstats() - before
    assert change["tx_bounced"] == 3
    assert change["regions_registered"] == change["region_failures"] == 0
    view.call("area_dma", on=0)


def test_testpmd_restarts_a_port_that_many_lcores_of_a_second_poll(bed, hugepages, tmp_path):
    queues = ["--rxq=8", "--txq=8", "--forward-mode=icmpecho"]
    with (shared_memory(bed.lab.prefix("h1"), tmp_path) as prefix,
          Testpmd(prefix, [eal.vdev(ip=A)], queues,
                  eal=eal_options(prefix, tmp_path, 0, 2)) as primary,
          Testpmd(prefix, [], [*queues, "--nb-cores=8"],
                  eal=eal_options(prefix, tmp_path, 1, 9)) as secondary):
        secondary.command("start")
        for _ in range(3):
            assert "cannot stop" not in primary.command("port stop 0")
            primary.command("port start 0")
        peer = bed.port("h2", ip=B)
        peer.send(packets.ether(ANY_MAC, peer.mac, packets.echo_request(B, A, b"hello")))
        peer.expect(lambda m: m.packet.endswith(b"hello"))
        assert "TX-packets: 1 " in secondary.command("stop")


def test_it_wakes_a_queue_on_which_the_primary_sleeps(bed, family):
    port = bed.port(family.primary, rx_queues=2, tx_queues=2, rx_interrupts=True)
    peer = bed.port("h2")
    family.secondary(port).echo(1, thread=True)
    port.echo(0, interrupts=True)
    pump(peer.generate(port, flows=16), peer.sink(), 64, window=1)
    assert port.xstats()["tx_q0_packets"] and port.xstats()["tx_q1_packets"]


def test_it_stops_and_starts_queues_but_leaves_the_port_to_the_primary(bed, family):
    port, peer = bed.port(family.primary), bed.port("h2")
    view = family.secondary(port)
    view.call("tx_queue_stop", queue=0)
    assert port.offer(port.frame(peer, packets.udp(A, B))) == 0
    view.call("tx_queue_start", queue=0)
    round_trip(port, view, peer)
    for command, args in [("stop", {}), ("set_mtu", {"mtu": 1400}), ("ipoib_info", {})]:
        with pytest.raises(OSError) as caught:
            view.call(command, **args)
        assert caught.value.errno == errno.ENOTSUP, command


def test_the_verbs_datapath_refuses_it_and_says_why(bed, family):
    port, peer = bed.port(family.primary, datapath="verbs"), bed.port("h2")
    view = family.secondary(port)
    assert view.offer(port.frame(peer, packets.udp(A, B))) == 0 and view.drain() == []
    assert "cannot send or receive on the verbs datapath" in view.agent.log()
    round_trip(port, port, peer)
    assert view.stats()["opackets"] == 1
