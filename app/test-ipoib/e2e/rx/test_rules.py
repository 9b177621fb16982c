# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""rte_flow. The unit suite has the patterns; these tests have what surrounds them."""

import errno
import re

import pytest

from harness import flow, packets
from harness.flow import COUNT, DROP, ETH, FLAG, IPV4, IPV6, mark, queue, rss
from harness.port import Flag, Rss, RxOffload, pump
from harness.unit import run_unit
from harness.wait import wait_for

A, B, A6, B6 = "10.0.0.1", "10.0.0.2", "fd00::1", "fd00::2"
full = pytest.mark.full


@pytest.fixture(params=["flow", "peer"])
def spread(request, bed):
    bed.devargs["rx_spread"] = request.param
    return request.param


@pytest.fixture
def ends(bed, spread):
    """Without RSS, all that no rule moves is for the first of four queues."""
    return bed.port("h1"), bed.port("h2", rx_queues=4, rss_hf=None)


def to_port(dport, **options):
    return packets.udp(A, B, dport=dport, **options)


def arrivals(a, b, *sent):
    """The frames in the order of sending."""
    a.send_to(b, *sent)
    got = {frame.packet: frame for frame in b.receive(len(sent))}
    return [got[packet] for packet in sent]


def refusal(code, port, *rule, **attributes):
    with pytest.raises(OSError) as error:
        flow.create(port, *rule, **attributes)
    assert error.value.errno == code, error.value
    return error.value.strerror


def test_unit_suite():
    run_unit("ipoib_flow_autotest")


def test_each_action(datapath, framing, ends):
    a, b = ends
    counted = flow.create(b, [ETH, IPV4, flow.udp(dport=1)], [queue(1), mark(0xfedcba98), COUNT])
    flow.create(b, [ETH, flow.ipv6(dst=B6), flow.TCP], [FLAG, queue(3)])
    dropping = flow.create(b, [flow.udp(dport=2)], [COUNT, DROP])
    flow.create(b, [IPV4, flow.ICMP], [mark(0)])
    a.send_to(b, to_port(2), packets.udp(A6, B6, dport=2))
    got = arrivals(a, b, to_port(1, size=100), packets.tcp(A6, B6), packets.echo_request(A, B),
                   to_port(3))
    assert [(m.queue, m.mark, bool(m.ol_flags & Flag.RX_FDIR)) for m in got] == [
        (1, 0xfedcba98, True), (3, -1, True), (0, 0, True), (0, -1, False)]
    assert flow.query(b, counted, reset=True) == (1, 100 + b.l2_len)
    assert flow.query(b, counted) == (0, 0)
    assert flow.query(b, dropping)[0] == b.xstats()["rx_drop_by_rule"] == 2
    stats = b.stats()
    assert (stats["ipackets"], stats["imissed"], stats["ierrors"]) == (4, 0, 0)
    assert stats["ibytes"] == sum(len(m.packet) + b.l2_len for m in got)
    assert [b.xstats()[f"rx_q{n}_packets"] for n in range(4)] == [2, 1, 0, 1]
    flow.call(b, "destroy", flow=dropping)
    assert [m.queue for m in arrivals(a, b, to_port(1), to_port(2))] == [1, 0]
    flow.call(b, "flush")
    assert [(m.queue, m.mark) for m in arrivals(a, b, to_port(1))] == [(0, -1)]


def test_rss_has_its_own_queues_key_and_types(bed, ends):
    a, b = ends
    key = packets.pattern(40, 3)
    reference = bed.port("h3", rss_hf=Rss.IPV4_UDP, rss_key=key, rx_offloads=RxOffload.RSS_HASH)
    flow.create(b, [ETH], [rss(3, 1, 2, types=Rss.IPV4_UDP, key=key)])
    sent = [to_port(9, sport=2000 + n) for n in range(40)]
    got = arrivals(a, b, *sent)
    assert [m.rss for m in got] == [m.rss for m in arrivals(a, reference, *sent)]
    assert [m.queue for m in got] == [(3, 1, 2)[m.rss % 512 % 3] for m in got]
    [other] = arrivals(a, b, packets.tcp(A, B))
    assert (other.queue, other.ol_flags & Flag.RX_RSS_HASH) == (3, 0)


def test_a_mark_with_default_rss_leaves_each_flow_on_its_queue(bed):
    """Open vSwitch's partial offload."""
    a, b = bed.port("h1"), bed.port("h2", rx_queues=4, rss_key=packets.pattern(40))
    sent = [to_port(9, sport=2000 + n) for n in range(20)]
    before = arrivals(a, b, *sent)
    flow.create(b, [flow.eth(b.mac, before[0].source, packets.IPV4, has_vlan=False),
                    flow.ipv4(proto=packets.UDP, fragment=(0, 0x3fff)), flow.udp()],
                [mark(5), rss(0, 1, 2, 3)])
    assert [(m.queue, m.rss, m.mark) for m in arrivals(a, b, *sent)] == [
        (m.queue, m.rss, 5) for m in before]


def test_each_server_address_has_a_queue_and_arp_stays_on_the_first(ends, wire):
    """As dperf steers, on a port without RSS."""
    port, node = ends[1], wire.node()
    flow.call(port, "flush")
    for n in range(4):
        flow.create(port, [flow.eth(), flow.ipv4(dst=f"10.1.0.{n}")], [queue(n)])
        flow.create(port, [flow.eth(), flow.ipv6(src=f"fd01::{n}")], [queue(n)])
    for n in range(4):
        node.send(port, packets.tcp(A, f"10.1.0.{n}"), packets.tcp(f"fd01::{n}", B6),
                  packets.arp(1, node.address, node.ip, f"10.1.0.{n}"))
        assert sorted((m.ether_type, m.queue) for m in port.receive(3)) == [
            (packets.IPV4, n), (packets.ARP, 0), (packets.IPV6, n)]


def test_an_isolated_service_is_hashed_in_both_directions_and_gets_arp(bed, wire, spread):
    """As F-Stack steers."""
    port, node = bed.plug("h1"), wire.node()
    flow.call(port, "isolate")
    port.setup(4).start()
    symmetric = bytes.fromhex("6d5a") * 20
    for ports in flow.tcp(dport=80), flow.tcp(sport=80):
        flow.create(port, [IPV4, ports], [rss(0, 1, 2, 3, types=Rss.IPV4_TCP, key=symmetric)])
    flow.create(port, [flow.eth(ether_type=packets.ARP)], [queue(0)])
    used = set()
    for other in range(40000, 40016):
        node.send(port, packets.tcp(A, B, sport=other, dport=81),
                  packets.tcp(A, B, sport=other, dport=80),
                  packets.tcp(B, A, sport=80, dport=other))
        there, back = port.receive(2)
        assert there.queue == back.queue == there.rss % 4
        used.add(there.queue)
    node.send(port, packets.arp(1, node.address, node.ip, B))
    assert [(m.ether_type, m.queue) for m in port.receive()] == [(packets.ARP, 0)]
    assert (len(used), port.xstats()["rx_drop_isolated"]) == (4, 16)


def test_a_long_burst_keeps_its_order_where_rules_take_packets_out(ends):
    a, b = ends
    flow.create(b, [flow.udp(dport=(1, 3))], [queue(1)])
    flow.create(b, [flow.udp(dport=(2, 3))], [DROP])
    sent = [to_port(1000 + n) for n in range(200)]
    a.send_to(b, *sent)
    assert [m.packet for m in b.receive(100, 0, burst=256)] == [
        packet for n, packet in enumerate(sent) if n % 4 in (0, 3)]
    assert [m.packet for m in b.receive(50, 1)] == sent[1::4]


def test_arp_and_nd_follow_rules(framing, ends, wire):
    port, node = ends[1], wire.node()
    flow.create(port, [flow.eth(ether_type=packets.ARP)], [queue(2)])
    flow.create(port, [IPV6, flow.item(flow.ICMP6, (0, 1, packets.NS))], [queue(3)])
    node.send(port, packets.arp(1, node.address, node.ip, B),
              packets.solicitation(node.address, A6, B6), packets.echo_request(A6, B6))
    assert sorted((m.queue, m.packet[0] >> 4) for m in port.receive(3)) == [(0, 6), (2, 0), (3, 6)]


def test_an_isolated_port_gets_only_what_rules_take_and_still_answers_for_ip(bed, wire, spread):
    port, node = bed.plug("h1", ip=B), wire.node()
    flow.call(port, "isolate")
    port.setup(2).start()
    node.send(port, to_port(1), packets.arp(1, node.address, node.ip, A))
    port.wait_xstat("rx_drop_isolated", 2, poll=True)
    flow.create(port, [flow.udp(dport=1)], [queue(1)])
    node.send(port, to_port(2), packets.arp(1, node.address, node.ip, B), to_port(1))
    assert [(m.queue, m.packet) for m in port.receive()] == [(1, to_port(1))]
    while (answer := wire.receive()).dlid != node.lid:
        pass
    assert packets.parse_arp(answer.payload[4:]).sender_ip == B
    assert port.xstats()["rx_drop_isolated"] == 3
    flow.call(port, "isolate", set=False)
    node.send(port, to_port(2))
    assert port.receive()[0].packet == to_port(2)


def test_rules_are_made_before_the_start_and_outlive_a_stop(bed, spread):
    a, b = bed.port("h1"), bed.plug("h2").setup(3, rss_hf=None)
    rule = flow.create(b, [IPV4], [queue(2), COUNT])
    for count in 1, 2:
        b.start()
        assert arrivals(a, b, to_port(1))[0].queue == 2
        b.stop()
        assert flow.query(b, rule)[0] == count
    with pytest.raises(OSError):
        b.setup(2, rss_hf=None).start()
    assert "a flow rule sends to Rx queue 2" in b.agent.log()
    flow.call(b, "destroy", flow=rule)
    assert arrivals(a, b.start(), to_port(1))[0].queue == 0


def test_connections_lro_and_another_pool_keep_the_mark(bed, spread):
    a = bed.port("h1", mode="connected", mtu=9000)
    b = bed.plug("h2", mode="connected")
    b.configure(2, 1, mtu=9000, rx_offloads=RxOffload.TCP_LRO, max_lro_pkt_size=65535)
    pools = [bed.pool("h2", 4095), bed.pool("h2", 4095)]
    for number, pool in enumerate(pools):
        b.setup_rx(number, pool)
    b.setup_tx(0)
    rule = flow.create(b.start(), [IPV4, flow.tcp(dport=9)], [mark(4), COUNT, queue(1)])
    a.send_to(b, *(packets.tcp(A, B, bytes(8000), seq=8000 * n, ident=n) for n in range(4)))
    wait_for(lambda: not b.drain(0) and flow.query(b, rule)[0] == 4, "the segments")
    [merged] = b.drain(1)
    assert (len(merged.packet), merged.mark, merged.pool) == (32040, 4, pools[1].name)
    assert a.xstats()["connections_out"] == 1


def test_a_queue_that_is_full_or_stopped_counts_its_drops(bed, spread):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=3, rx_descriptors=64, rss_hf=None)
    flow.create(b, [flow.udp(dport=1)], [queue(1)])
    flow.create(b, [flow.udp(dport=2)], [queue(2)])
    b.call("rx_queue_stop", queue=2)
    for _ in range(5):
        a.send_to(b, *[to_port(1)] * 16, to_port(2), to_port(3))
        b.receive(1, 0)
    counts = b.xstats()
    assert (counts["rx_drop_queue_full"], counts["rx_drop_queue_stopped"]) == (16, 5)
    assert b.result("rx_queue_count", queue=1) == 64
    b.receive(10, 1)
    b.stop()
    assert b.xstats()["rx_drop_queue_stopped"] == 5 + 54


def test_a_rule_wakes_its_queue(bed, spread):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=2, rx_interrupts=True, rss_hf=None)
    flow.create(b, [flow.udp(dport=1)], [queue(1)])
    b.call("rx_intr_watch", queue=1)
    for asleep_first in True, False:
        if asleep_first:
            b.call("rx_intr_enable", queue=1)
        a.send_to(b, to_port(1), to_port(2))
        b.receive(1, 0)
        if not asleep_first:
            b.call("rx_intr_enable", queue=1)
        assert b.agent.call("rx_intr_wait", timeout_ms=30000)["queues"]
        b.call("rx_intr_disable", queue=1)
        assert len(b.drain(1)) == 1


def test_rules_change_under_traffic_and_other_flows_keep_their_order(bed, spread):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=4)
    counted = flow.create(b, [IPV4, flow.udp(sport=(0, 1))], [rss(1, 2, 3, types=Rss.ALL), COUNT])
    generator = a.generate(b, flows=64)
    sinks = [b.sink(number, thread=True) for number in range(4)]
    sent = pump(generator, sinks, 64)["packets"]
    for turn in range(8):
        generator.allow(256)
        rules = flow.create_all(b, (
            flow.rule([flow.ipv4(dst=f"11.{turn}.{n}.1/{16 + n % 17}")], [queue(n % 4), COUNT])
            for n in range(60)))
        for rule in rules[turn:]:
            flow.call(b, "destroy", flow=rule)
        sent += 256
        wait_for(lambda: sum(sink.counts()["packets"] for sink in sinks) == sent, "the packets")
    totals = pump(generator, sinks, 64)
    assert (totals["flows"], totals["reordered"], totals["skipped"]) == (64, 0, 0)
    assert flow.query(b, counted)[0] == totals["packets"] // 2


def test_a_refusal_names_its_cause(bed):
    port, native = bed.port("h1", rx_queues=2), bed.port("h2", l2="native")
    ranged = flow.item(flow.UDP, (2, 2, 10), last=b"\0\0\0\x14")
    for items, words in [([ETH, "VLAN"], "item VLAN"), ([IPV4, flow.UDP, "VXLAN"], "item VXLAN"),
                         ([IPV4, IPV4], "item IPV4 .*tunnel"), ([ranged], "item UDP .*range"),
                         ([flow.eth(has_vlan=True)], "item ETH .*VLAN"),
                         ([flow.ipv6(proto=44)], "item IPV6 .*has_frag_ext"),
                         ([flow.item(IPV6, (40, 1, (1, 1)))], "item IPV6 .*extension"),
                         ([flow.item(IPV4, (10, 2, 1))], "item IPV4 .*checksum"),
                         ([flow.item(flow.TCP, (18, 2, 1))], "item TCP .*urgent")]:
        assert re.match(words, refusal(errno.ENOTSUP, port, items, [DROP]))
    for actions, words in [(["JUMP"], "action JUMP"), (["PASSTHRU"], "action PASSTHRU"),
                           ([DROP, queue(0)], "action QUEUE .*second"),
                           ([rss(0, level=2)], "action RSS .*inner"),
                           ([rss(0, func=2)], "action RSS .*Toeplitz"),
                           ([rss(0, key=bytes(52))], "action RSS .*40 bytes"),
                           ([rss(0, types=1 << 19)], "action RSS .*type")]:
        assert re.match(words, refusal(errno.ENOTSUP, port, [ETH], actions))
    for attribute in "group", "egress", "transfer":
        assert attribute in refusal(errno.ENOTSUP, port, [], [DROP], ingress=0 + (
            attribute == "group"), **{attribute: 1})
    assert "l2=native" in refusal(errno.ENOTSUP, native, [flow.eth(dst=port.mac)], [DROP])
    for items in ([flow.eth(ether_type=packets.ARP), IPV4], [IPV6, flow.ICMP],
                  [flow.ipv4(proto=packets.TCP), flow.UDP]):
        assert f"item {items[1]} contradicts" in refusal(errno.EINVAL, port, items, [DROP])
    for action in queue(2), queue(256), rss(0, 2), rss(256), "QUEUE":
        assert action.split(":")[0] in refusal(errno.EINVAL, port, [ETH], [action])
    with pytest.raises(OSError, match="COUNT"):
        flow.query(port, flow.create(port, [ETH], [FLAG]))
    other = bed.port("h1")
    with pytest.raises(OSError, match="not one of this port's"):
        flow.call(other, "destroy", flow=flow.create(port, [ETH], [FLAG]))


def test_the_limit_on_rss_actions_counts_only_those_that_differ(bed):
    port = bed.port("h1")

    def keyed(number):
        return [ETH], [rss(0, key=number.to_bytes(40, "big"))]
    rules = flow.create_all(port, (flow.rule(*keyed(n % 256)) for n in range(257)))
    assert "256 different" in refusal(errno.ENOSPC, port, *keyed(256))
    flow.call(port, "destroy", flow=rules[1])
    flow.create(port, *keyed(256))


@full
def test_the_limit_on_rules(bed):
    a, b = bed.port("h1"), bed.port("h2")
    rules = flow.create_all(b, (flow.rule([flow.udp(dport=n)], [mark(n)]) for n in range(65536)))
    assert "65536 rules" in refusal(errno.ENOSPC, b, [ETH], [DROP])
    flow.call(b, "destroy", flow=rules[7])
    flow.create(b, [ETH], [mark(99)])
    assert [m.mark for m in arrivals(a, b, *map(to_port, (0, 7, 65535)))] == [0, 99, 65535]
