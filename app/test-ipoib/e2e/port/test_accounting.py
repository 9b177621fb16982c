# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Every packet is delivered or counted, once."""

import pytest

from harness import packets
from harness.port import pump
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.1", "10.0.0.2")


def test_what_a_full_ring_loses_is_in_imissed(make_bed, datapath):
    bed = make_bed()
    bed.lab.set("h2", out_of_buffer_base=2**32 - 100)
    a, b = bed.port("h1"), bed.port("h2", rx_descriptors=128)
    a.send_to(b, PACKET)
    b.receive()
    a.generate(b, 1000).wait(1000)
    wait_for(lambda: bed.lab.counters("h2")["rx_no_buffer"] >= 1000 - 128, "the ring to overflow")
    got = []
    wait_for(lambda: got.extend(b.drain()) or len(got) + b.stats()["imissed"] == 1000, "the count")
    assert b.stats()["imissed"] == b.xstats()["rx_out_of_buffer"] >= 1000 - 128


def test_a_ring_that_never_runs_out_costs_no_firmware_command(bed, datapath):
    a, b = bed.port("h1"), bed.port("h2")
    before = bed.lab.counters("h2")
    pump(a.generate(b), b.sink(), 2000, window=64)
    assert b.stats()["imissed"] == 0
    assert (bed.lab.counters("h2") - before)["out_of_buffer_reads"] == 0


@pytest.mark.parametrize("spread", [1, 4])
def test_what_waits_in_a_queue_at_its_stop_is_counted(bed, datapath, spread):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=spread)
    before = bed.lab.counters("h2")
    a.generate(b, 100, flows=50).wait(100)
    wait_for(lambda: (bed.lab.counters("h2") - before)["rx_packets"] >= 100, "them to arrive")
    got = len(b.poll(10, 0, queue=0))
    b.stop()
    stats = b.stats()
    assert (stats["ipackets"], stats["imissed"]) == (got, 100 - got)


def test_what_a_closed_connection_still_held_is_counted(make_bed, datapath):
    bed = make_bed()
    a, b = bed.port("h1", mode="connected"), bed.port("h2", mode="connected", rx_descriptors=64)
    generator = a.generate(b, 1)
    b.receive()
    generator.allow(69)
    generator.wait(70)
    b.set_mtu(2000)
    got = []

    def accounted():
        got.extend(b.drain())
        sent, came = a.stats(), b.stats()
        return (sent["opackets"] + sent["oerrors"] == 70
                and sent["opackets"] == 1 + len(got) + came["imissed"] + came["ierrors"])
    wait_for(accounted, "every packet to be counted")
