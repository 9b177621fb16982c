# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A port whose MTU nobody chose takes all that its subnet sends."""

import pytest

from harness import packets
from harness.port import RxOffload
from harness.wait import wait_for

LARGE = "Default=0x7fff, ipoib, mtu=5: ALL=full;"
SMALL = "Default=0x7fff, ipoib, mtu=3: ALL=full;"


def udp(size):
    return packets.udp("10.0.0.1", "10.0.0.2", size=size)


def test_the_default_loses_nothing_that_linux_sends(bed, datapath, framing):
    a, b = bed.port("h1", mtu=None), bed.port("h2", mtu=None)
    assert b.result("mtu") == 2044
    sent = [udp(size) for size in (1500, 1501, 1800, 2044)]
    a.send_to(b, *sent)
    assert [m.packet for m in b.receive(len(sent))] == sent


def test_it_follows_the_group_as_far_as_its_mbufs_hold(make_bed):
    bed = make_bed(hosts=1, partitions=LARGE)
    ports = [bed.port("h1", mtu=None), bed.port("h1", mtu=None, rx_offloads=RxOffload.SCATTER),
             bed.port("h1", mtu=None, pool=bed.pool("h1", 2047, 128 + 3000))]
    assert [port.result("mtu") for port in ports] == [2048, 4092, 3000]
    bed.lab.set_partitions(SMALL, restart=True)
    wait_for(lambda: all(port.result("mtu") == 1020 for port in ports), "the smaller MTU", 90)


@pytest.mark.parametrize("ends", [("10.0.0.2", "10.0.0.1"), ("fd00::2", "fd00::1")])
def test_a_chosen_one_is_kept_and_told_to_a_sender_that_exceeds_it(bed, wire, ends):
    port, node = bed.port("h1", mtu=None), wire.node()
    port.set_mtu(1500)
    port.stop()
    port.start()
    node.send(port, packets.udp(*ends, size=1501))
    port.wait_xstat("rx_drop_oversize", poll=True)
    assert packets.too_big_mtu(node.receive()) == port.result("mtu") == 1500
