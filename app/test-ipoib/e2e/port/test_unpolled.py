# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What the control thread does for an application that calls no burst, and what it leaves alone."""

from harness import packets
from harness.wait import wait_for

ADDRESS = "10.0.0.1"


def test_it_answers_arp_and_a_late_poller_gets_its_packets_in_order(bed, wire, datapath):
    port, node = bed.port("h1", ip=ADDRESS, rx_descriptors=128), wire.node()
    in_use = port.pool.in_use()
    sent = [packets.udp(node.ip, ADDRESS, size=100 + n) for n in range(100)]
    node.send(port, *sent[:60], packets.arp(1, node.address, node.ip, ADDRESS))
    while (seen := wire.receive()).dlid != node.lid:
        pass
    assert packets.parse_arp(seen.payload[4:]).op == 2
    assert port.pool.in_use() == in_use
    node.send(port, *sent[60:])
    assert [m.packet for m in port.receive(len(sent))] == sent


def test_it_frees_no_mbuf_of_a_pool_made_for_one_thread(make_bed, datapath):
    bed = make_bed()
    a = bed.port("h1", pool=bed.agent("h1").pool(ops="ring_sp_sc"))
    b = bed.port("h2")
    in_use = a.pool.in_use()
    sent = [packets.udp(ADDRESS, "10.0.0.2", size=size) for size in (60, 1000) * 8]
    bed.lab.set("subnet", sa_delay_ms=300)
    a.send_to(b, *sent)
    assert [m.packet for m in b.receive(len(sent))] == sent
    assert a.xstats()["tx_held"] == a.pool.in_use() - in_use == len(sent)
    wait_for(lambda: a.call("tx_done_cleanup", queue=0) and a.pool.in_use() == in_use, "the mbufs")
