# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The direct path writes the WQEs that libmlx5 writes for the same requests.

Above the rings both datapaths are the same code, so the same frames make the same requests. On
the verbs path libmlx5 turns them into WQEs, and those are the reference. Verbs cannot ask for
pointers behind inline data, so there the first of them leads to what the direct path inlines.
"""

import itertools
import struct

import pytest

from harness import packets
from harness.remote import BROADCAST

BLOCK, UNIT, INLINE = 64, 16, 0x80000000
V4, V6 = ("10.0.0.1", "10.0.0.2"), ("fd00::1", "fd00::2")


def parse(agent, wqe):
    """Everything in a UD WQE but its place, its size, the QPN, the keys and the addresses. For
    those stand the bytes that they lead to; the lab checks that the keys cover them."""
    head, rest, data = wqe[:1] + wqe[3:4] + wqe[8:BLOCK], wqe[BLOCK:], []
    while rest:
        count, _, address = struct.unpack_from(">IIQ", rest)
        if count & INLINE:
            end = 4 + (count & ~INLINE)
            data.append(("inline", rest[4:end].hex()))
            rest = rest[end + -end % UNIT:]
        else:
            data.append(("pointer", agent.call("peek", address=address, len=count)["bytes"]))
            rest = rest[UNIT:]
    return head.hex(), data


def with_inline_head(wqe):
    head, data = wqe
    return head, [("inline", data[0][1]), *data[1:]]


def written(port, qpn, start):
    """The WQEs from block START on, and the block after them."""
    reply = port.agent.call("send_ring", qpn=qpn)
    ring, found = bytes.fromhex(reply["ring"]), []
    while start != reply["blocks"]:
        at = start * BLOCK % len(ring)
        wqe = (ring + ring)[at:at + (ring[at + 7] & 63) * UNIT]
        assert int.from_bytes(wqe[1:3], "big") == start and int.from_bytes(wqe[4:7], "big") == qpn
        found.append(parse(port.agent, wqe))
        start += -(-len(wqe) // BLOCK)
    return found, start, len(ring) // BLOCK


def record(bed, wire, datapath, inline):
    """Sends until the ring has wrapped."""
    port, node = bed.port("h1", datapath=datapath, inline=inline, tx_descriptors=64), wire.node()
    port.send_to(node.address, packets.udp(*V4))
    qpn = wire.receive().sqpn
    _, position, ring_blocks = written(port, qpn, 0)
    frames = [port.frame(node.address, packets.udp(*ends, size=size))
              for size in (*range(48, 280), 500, 1500, 2044) for ends in (V4, V6)]
    frames += [port.frame(BROADCAST, packets.udp(V4[0], BROADCAST, size=size))
               for size in (28, 100, 1000)]
    frames += [[frames[-4][:cut], frames[-4][cut:900], frames[-4][900:]] for cut in (3, 60, 500)]
    wqes = []
    bursts = itertools.cycle(frames[start:start + 31] for start in range(0, len(frames), 31))
    while len(wqes) < len(frames) or position < ring_blocks + 200:
        burst = next(bursts)
        port.send(*burst)
        for _ in burst:
            wire.receive()
        found, position, _ = written(port, qpn, position)
        assert len(found) == len(burst)
        wqes += found
    port.close()
    return wqes


@pytest.mark.parametrize("inline", [None, 0, 200])
def test_direct_wqes_equal_those_of_libmlx5(bed, wire, framing, inline):
    reference = record(bed, wire, "verbs", inline)
    assert "pointer" in {kind for _, data in reference for kind, _ in data}
    assert inline == 0 or "inline" in {kind for _, data in reference for kind, _ in data}
    direct = record(bed, wire, "direct", inline)
    for number, (ours, theirs) in enumerate(zip(direct, reference, strict=True)):
        assert ours == with_inline_head(theirs), f"WQE {number}"


def test_a_sender_known_only_by_its_lid_is_not_held_to_the_broadcast_groups_rate(bed, wire):
    port, node = bed.port("h1", datapath="direct"), wire.node()
    node.send(port, packets.udp(*reversed(V4)))
    port.send_to(port.receive()[0].source, packets.udp(*V4))
    qpn = wire.receive().sqpn
    port.send_to(BROADCAST, packets.udp(V4[0], BROADCAST))
    wire.receive()
    # The upper half of stat_rate_sl, where libmlx5 has 8 for 10 Gb/s.
    assert [bytes.fromhex(head)[22] >> 4 for head, _ in written(port, qpn, 0)[0]] == [0, 8]
