# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite processes: the primary's flow rules apply in a secondary process."""

import errno

import pytest

from harness import flow, packets
from harness.port import pump

A, B = "10.0.0.1", "10.0.0.2"


@pytest.mark.parametrize("spread", ["flow", "peer"])
def test_it_follows_the_rules_and_may_die_among_them(bed, family, spread):
    port = bed.port(family.primary, rx_queues=2, rss_hf=None, rx_spread=spread)
    peer = bed.port("h2")
    view = family.secondary(port)
    moved, stays = packets.udp(B, A, dport=1), packets.udp(B, A, dport=2)
    rule = flow.create(port, [flow.udp(dport=1)], [flow.queue(1), flow.mark(7), flow.COUNT])

    def passes(first, second):
        peer.send_to(port, moved, stays)
        assert [(m.packet, m.mark) for m in first.receive(1, 0)] == [(stays, -1)]
        assert [(m.packet, m.mark) for m in second.receive(1, 1)] == [(moved, 7)]
    passes(view, port)
    passes(port, view)
    assert flow.query(port, rule)[0] == 2
    with pytest.raises(OSError) as caught:
        flow.call(view, "flush")
    assert caught.value.errno == errno.ENOTSUP
    assert "make the rules in the primary" in view.agent.log()

    peer.send_to(port, stays)
    view.call("hold_up", queue=0)
    view.agent.kill()
    port.wait_xstat("bursts_abandoned")
    port.drain()
    passes(port, port)
    flow.call(port, "destroy", flow=rule)
    peer.send_to(port, moved)
    assert [(m.queue, m.mark) for m in port.receive()] == [(0, -1)]


def test_its_rule_wakes_a_queue_on_which_the_primary_sleeps(bed, family):
    port = bed.port(family.primary, rx_queues=2, tx_queues=2, rx_interrupts=True, rx_spread="peer")
    peer = bed.port("h2")
    flow.create(port, [flow.IPV4], [flow.queue(1)])
    family.secondary(port).echo(0, thread=True)
    port.echo(1, interrupts=True)
    pump(peer.generate(port), peer.sink(), 64, window=1)
    assert port.xstats()["rx_handed_over"] == port.xstats()["tx_q1_packets"] >= 64
