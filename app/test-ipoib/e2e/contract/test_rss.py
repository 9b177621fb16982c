# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The RSS settings that programs pass to net_mlx5."""

import errno

import pytest

from harness import eal, packets
from harness.packets import toeplitz
from harness.port import Flag, Rss

KEY = packets.pattern(40, 5)
ENDS = [("10.1.2.3", "10.4.5.6"), ("fd12::3456", "fdab::cdef")]
SPORT, DPORT, SPI, ESP = b"\x12\x34", b"\xab\xcd", b"\1\2\3\4", 50


def hashes(a, b, sent):
    a.send_to(b, *sent)
    got = {frame.packet: frame for frame in b.receive(len(sent))}
    return [got[packet].rss if got[packet].ol_flags & Flag.RX_RSS_HASH else None for packet in sent]


def segments(src, dst):
    return [build(src, dst, sport=0x1234, dport=0xabcd) for build in (packets.tcp, packets.udp)]


@pytest.mark.parametrize("queues", [1, 3])
def test_the_usual_sets_go_unmasked_and_the_hash_comes_unasked(bed, queues):
    types = Rss.IP | Rss.TCP | Rss.UDP
    a, b = bed.port("h1"), bed.port("h2", rx_queues=queues, rss_hf=types, rss_key=KEY)
    assert b.call("rss")["rss_hf"] == types
    for src, dst in ENDS:
        expected = toeplitz(KEY, packets.ip_bytes(src) + packets.ip_bytes(dst) + SPORT + DPORT)
        assert hashes(a, b, segments(src, dst)) == [expected] * 2


def test_every_advertised_type_is_taken(bed):
    port = bed.plug("h1")
    types = port.info()["flow_type_rss_offloads"] % 2**64
    assert types == sum(1 << n for n in range(64) if any(name >> n & 1 for name in Rss))
    port.setup(2, rss_hf=types).start()
    for name in Rss:
        port.call("set_rss", rss_hf=name)
        assert port.call("rss")["rss_hf"] % 2**64 == name


def test_one_end_alone(bed):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=2, rss_key=KEY)
    for ends in ENDS:
        src, dst = map(packets.ip_bytes, ends)
        for types, fields in [
                (Rss.IP | Rss.L3_SRC_ONLY, src), (Rss.IP | Rss.L3_DST_ONLY, dst),
                (Rss.ALL | Rss.L4_SRC_ONLY, src + dst + SPORT),
                (Rss.ALL | Rss.L3_DST_ONLY | Rss.L4_DST_ONLY, dst + DPORT),
                (Rss.ALL | Rss.L3_SRC_ONLY, src + SPORT + DPORT),
                (Rss.IP | Rss.L3_SRC_ONLY | Rss.L3_DST_ONLY, src + dst)]:
            b.call("set_rss", rss_hf=types)
            assert hashes(a, b, segments(*ends)) == [toeplitz(KEY, fields)] * 2, types


def test_esp_is_hashed_by_its_spi(bed):
    a, b = bed.port("h1"), bed.port("h2", rx_queues=2, rss_key=KEY)
    for ends in ENDS:
        addresses = b"".join(map(packets.ip_bytes, ends))
        sent = [packets.ip(*ends, protocol, SPI + bytes(20)) for protocol in (ESP, 253)]
        for types, fields in [(Rss.ESP, [SPI, None]), (Rss.IP, [addresses] * 2),
                              (Rss.IP | Rss.ESP, [addresses + SPI, addresses])]:
            b.call("set_rss", rss_hf=types)
            assert hashes(a, b, sent) == [each and toeplitz(KEY, each) for each in fields]


@pytest.mark.skipif(eal.release() >= (23, 11), reason="ethdev itself refuses such a key")
def test_a_key_with_no_length(bed):
    port = bed.plug("h1").setup(2, rss_key=KEY, rss_key_len=0)
    assert port.call("rss")["rss_key"] == KEY.hex()
    port.start().call("set_rss", rss_hf=Rss.UDP, rss_key=bytes(40), rss_key_len=0)
    assert port.call("rss")["rss_key"] == KEY.hex()
    asked = port.call("rss", room=0)
    assert (asked["rss_hf"], asked["rss_key"]) == (Rss.UDP, bytes(40).hex())
    with pytest.raises(OSError) as error:
        port.call("set_rss", rss_hf=Rss.IP, rss_key=bytes(52))
    assert error.value.errno == errno.EINVAL and port.call("rss")["rss_hf"] == Rss.UDP


@pytest.mark.parametrize("size", [4, 128])
def test_a_shorter_redirection_table_that_is_set_before_the_start(bed, size):
    a, b = bed.port("h1"), bed.plug("h2").setup(4)
    table = [(3 * n + n // 5 + 1) % 4 for n in range(size)]
    b.call("set_reta", reta=bytes(table))
    assert b.start().call("reta", size=size)["reta"] == table
    a.send_to(b, *(packets.udp(*ENDS[0], sport=2000 + n) for n in range(64)))
    got = b.receive(64)
    assert [frame.queue for frame in got] == [table[frame.rss % size] for frame in got]
