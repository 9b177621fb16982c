# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""An adapter or a virtual function that grants a queue less than it reports."""

import pytest

from harness import packets

NO_LIMIT = {"granted_vectors": 64, "granted_inline": 1024, "granted_send_sge": 32,
            "granted_recv_sge": 32}


@pytest.fixture
def limit(bed):
    yield lambda **settings: bed.lab.set("h4", **settings)
    bed.lab.set("h4", **NO_LIMIT)


@pytest.mark.parametrize("mode, size, sges", [("datagram", 2044, 4), ("connected", 9000, 10)])
def test_packets_arrive_whole_with_few_gather_entries_and_little_inline(bed, limit, datapath, mode,
                                                                        size, sges):
    limit(granted_send_sge=sges, granted_inline=200)
    a, b = (bed.port(host, mode=mode, mtu=size, inline=256, pool=bed.pool(host, 2048, 9400))
            for host in ("h4", "h2"))
    sent = [packets.udp("10.0.0.11", "10.0.0.12", size=length) for length in (64, 250, size)]
    frames = [a.frame(b, packet) for packet in sent]
    step = size // 20
    a.send(*frames, [frames[-1][at:at + step] for at in range(0, len(frames[-1]), step)])
    assert [frame.packet for frame in b.receive(4)] == [*sent, sent[-1]]


def test_queues_share_a_vector_where_the_others_have_no_interrupt(bed, limit, datapath):
    limit(granted_vectors=1)
    port = bed.port(bed.new_agent("h4"), rx_queues=3, tx_queues=3)
    assert {cq.number for cq in bed.lab.objects("h4", "cq")} == {0}
    assert "queues share vector 0" in port.agent.log()


@pytest.mark.parametrize("setting, words", [
    ("granted_recv_sge", "refuses a UD QP with 2 scatter entries: give the pool a data room"),
    ("granted_send_sge", "refuses a UD QP with 4 gather entries")])
def test_what_cannot_be_done_without_is_named(bed, limit, datapath, setting, words):
    limit(**{setting: 1})
    with pytest.raises(OSError):
        bed.port("h4")
    assert words in bed.agent("h4").log()
