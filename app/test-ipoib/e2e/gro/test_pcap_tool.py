# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite gro: dpdk-ipoib-gro-pcap, on real captures and on bad ones."""

import gzip
import random
import re
import socket
import struct
import subprocess
from collections import defaultdict

import pytest

from harness import tshark
from harness.paths import BUILD, CAPTURES, PUBLIC_CAPTURES

TOOL = BUILD / "dpdk-ipoib-gro-pcap"
IPV4_CAPTURE = CAPTURES / "02-ud-ipv4.ipoib.pcap"
IPV6_CAPTURE = CAPTURES / "03-ud-ipv6.ipoib.pcap"
ETHERNET, RAW_IP, SLL, USER0, IPOIB, SLL2 = 1, 101, 113, 147, 242, 276
NANOSECONDS = 0xa1b23c4d  # as a pcap file's magic number


def tool(*args, prefix=()):
    return subprocess.run([*prefix, TOOL, *args], capture_output=True, text=True, timeout=120)


def merge(source, target, *options):
    done = tool(*options, source, target)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def read(path):
    """The link type, and the records as (nanoseconds, length on the wire, bytes)."""
    data = path.read_bytes()
    order = ">" if data[0] == 0xa1 else "<"
    magic, link = struct.unpack_from(order + "I16xI", data)
    records, at = [], 24
    while at < len(data):
        seconds, fraction, captured, length = struct.unpack_from(order + "4I", data, at)
        time = seconds * 10**9 + fraction * (1 if magic == NANOSECONDS else 1000)
        records.append((time, length, data[at + 16:at + 16 + captured]))
        at += 16 + captured
    return link, records


def write(path, link, records):
    path.write_bytes(struct.pack("<IHH8xII", NANOSECONDS, 2, 4, 262144, link) + b"".join(
        struct.pack("<4I", *divmod(time, 10**9), len(frame), length) + frame
        for time, length, frame in records))
    return path


def as_ethernet(records):
    frames = [(time, b"\2" + frame[35:40] + b"\2" + frame[19:24] + frame[40:42] + frame[44:])
              for time, _, frame in records]
    return [(time, len(frame), frame) for time, frame in frames]


def as_cooked(records, link, direction=0, index=2, vlan=None):
    """As from an InfiniBand interface. Of the 8 bytes for an address, 2 hold leftovers."""
    frames = []
    for time, _, frame in records:
        address = frame[18:24] + struct.pack("H", time % 65521)
        kind, tag = frame[40:42], b""
        if vlan:
            kind, tag = b"\x81\0", struct.pack(">H", vlan) + kind
        header = (struct.pack(">3H", direction, 32, 6) + address + kind if link == SLL else
                  kind + struct.pack(">2xIHBB", index, 32, direction, 6) + address)
        frames.append((time, header + tag + frame[44:]))
    return [(time, len(frame), frame) for time, frame in frames]


def as_raw(records):
    return [(time, length - 44, frame[44:]) for time, length, frame in records]


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    length = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + length + body + length


def section(order="<"):
    return block(0x0a0d0d0a, struct.pack(order + "IHHq", 0x1a2b3c4d, 1, 0, -1), order)


def interface(link, snaplen=0, resolution=9, offset=0, order="<"):
    return block(1, struct.pack(order + "H2xI HHB3x HHq", link, snaplen, 9, 1, resolution,
                                14, 8, offset), order)


def packets(records, index=0, order="<"):
    return b"".join(block(6, struct.pack(order + "5I", index, *divmod(time, 2**32), len(frame),
                                         length) + frame, order)
                    for time, length, frame in records)


def read_interface(capture, index, tmp_path):
    """The records of one interface of a pcapng file, as Wireshark's tools see them."""
    numbers = [number for number, in tshark.fields(capture, f"frame.interface_id == {index}",
                                                   "frame.number")]
    subprocess.run(["editcap", "-r", "-F", "nsecpcap", "-T", "user0", capture, tmp_path / "one",
                    *numbers], check=True)
    return read(tmp_path / "one")[1]


@pytest.fixture(name="flow")
def flow_and_what_it_merges_to(tmp_path):
    records = [(time + 7, *rest) for time, *rest in read(IPV6_CAPTURE)[1]]
    merge(write(tmp_path / "flow", IPOIB, records), tmp_path / "merged", "--burst", "4096")
    merged = read(tmp_path / "merged")[1]
    assert len(merged) < len(records)
    return records, merged


def dissect(capture):
    """Each TCP direction as tshark sees it, and the frames whose checksums are not valid.

    A direction is its stretches of consecutive bytes and its empty segments, in their order.
    """
    directions, invalid = defaultdict(list), []
    for *flow, seq, flags, payload, ip_status, tcp_status in tshark.fields(
            capture, "tcp", "ip.src", "ipv6.src", "tcp.srcport", "tcp.dstport", "tcp.seq_raw",
            "tcp.flags", "tcp.payload", "ip.checksum.status", "tcp.checksum.status"):
        events, data = directions[tuple(flow)], bytes.fromhex(payload)
        if tcp_status != "1" or ip_status not in ("1", ""):
            invalid.append((flow, seq))
        if data and events and events[-1][1] and \
                (events[-1][0] + len(events[-1][1])) % 2**32 == int(seq):
            events[-1][1] += data
        else:
            events.append([int(seq), data, None if data else flags])
    return directions, invalid


def assert_same_streams(source, target):
    before, invalid_before = dissect(source)
    after, invalid_after = dissect(target)
    assert before and after == before
    assert invalid_after == invalid_before == []


def test_linux_captures_keep_their_streams_and_checksums(tmp_path):
    records = [record for path in sorted(CAPTURES.glob("*.ipoib.pcap")) for record in read(path)[1]]
    source, target = write(tmp_path / "in", IPOIB, records), tmp_path / "out"
    merge(source, target)
    link, merged = read(target)
    assert link == IPOIB and len(merged) < len(records)
    assert_same_streams(source, target)


@pytest.mark.parametrize("name, merges", [
    ("ipoib.pcap", False), ("tcp4-ecn.pcap", True), ("tcp4-seq-wrap.pcap", True)])
def test_public_capture_keeps_its_streams_and_checksums(name, merges, tmp_path):
    source, target = PUBLIC_CAPTURES / name, tmp_path / "out"
    if not source.exists():
        pytest.skip(f"{name} is not in $IPOIB_PUBLIC_CAPTURES")
    merge(source, target)
    assert read(target)[0] == read(source)[0]
    assert (len(read(target)[1]) < len(read(source)[1])) == merges
    assert_same_streams(source, target)


def test_report_adds_up(tmp_path):
    report = merge(IPV4_CAPTURE, tmp_path / "out")
    before, after = len(read(IPV4_CAPTURE)[1]), len(read(tmp_path / "out")[1])
    assert f"{before} packets in, {after} out" in report
    assert f"merge ratio {before / after:.2f}" in report
    reasons = dict(re.findall(r"^  (\w+) +(\d+)$", report, re.M))
    assert "end_push" in reasons and sum(map(int, reasons.values())) == after


def test_every_link_type_merges_alike(tmp_path):
    records = [record for path in (IPV4_CAPTURE, IPV6_CAPTURE) for record in read(path)[1]
               if record[2][40:42] != b"\x08\x06"]
    merge(write(tmp_path / "in", IPOIB, records), tmp_path / "out")
    merged = read(tmp_path / "out")[1]
    assert len(merged) < len(records)

    for link, convert in [(ETHERNET, as_ethernet), (RAW_IP, as_raw)]:
        merge(write(tmp_path / "in", link, convert(records)), tmp_path / "out")
        assert read(tmp_path / "out") == (link, convert(merged))


def test_pcapng_is_read_to_the_nanosecond(tmp_path):
    records = [(time + 1, *rest) for time, *rest in read(IPV4_CAPTURE)[1]]
    source = write(tmp_path / "in", IPOIB, records)
    subprocess.run(["editcap", "-F", "pcapng", source, tmp_path / "ng"], check=True)
    merge(source, tmp_path / "expected")
    merge(tmp_path / "ng", tmp_path / "out")
    assert read(tmp_path / "out") == read(tmp_path / "expected")
    assert read(tmp_path / "out")[1][0][0] == records[0][0]


def test_burst_of_one_changes_nothing(tmp_path):
    assert "merge ratio 1.00" in merge(IPV4_CAPTURE, tmp_path / "out", "--burst", "1")
    assert read(tmp_path / "out") == read(IPV4_CAPTURE)


@pytest.mark.parametrize("snaplen, trailer", [(100, 0), (30, 0), (65535, 4)])
def test_truncated_packets_pass_through(snaplen, trailer, tmp_path):
    records = [(time, length + trailer, frame[:snaplen])
               for time, length, frame in read(IPV4_CAPTURE)[1]]
    merge(write(tmp_path / "in", IPOIB, records), tmp_path / "out")
    assert read(tmp_path / "out") == (IPOIB, records)


def test_burst_larger_than_the_pool_loses_nothing(tmp_path):
    records = [(0, 0, b"")] + [(n, 262144, bytes([n]) * 262144) for n in range(140)]
    merge(write(tmp_path / "in", ETHERNET, records), tmp_path / "out", "--burst", "4096")
    assert read(tmp_path / "out") == (ETHERNET, records)


def test_udp_merges_only_when_asked(tmp_path):
    def datagram(payload):
        addresses = bytes(15) + b"\1" + bytes(15) + b"\2"
        udp = struct.pack(">3H", 4000, 9, 8 + len(payload))
        words = addresses + struct.pack(">2H", 17, 8 + len(payload)) + udp + payload
        checksum = 0xffff - int.from_bytes(words, "big") % 0xffff
        packet = (struct.pack(">IHBB", 6 << 28, 8 + len(payload), 17, 64) + addresses + udp
                  + struct.pack(">H", checksum) + payload)
        return 0, len(packet), packet

    source = write(tmp_path / "in", RAW_IP, [datagram(b"abcd"), datagram(b"efgh")])
    assert "merge ratio 1.00" in merge(source, tmp_path / "out")
    merge(source, tmp_path / "out", "--udp")
    assert read(tmp_path / "out")[1] == [datagram(b"abcdefgh")]


@pytest.mark.parametrize("names", [["-", "-"], ["/dev/stdin", "/dev/stdout"]])
def test_in_a_pipeline_the_report_stays_out_of_the_capture(names, tmp_path):
    report = merge(IPV4_CAPTURE, tmp_path / "expected")
    done = subprocess.run([TOOL, *names], input=IPV4_CAPTURE.read_bytes(), capture_output=True,
                          check=True)
    assert done.stderr.decode() == report
    (tmp_path / "out").write_bytes(done.stdout)
    assert read(tmp_path / "out") == read(tmp_path / "expected")


@pytest.mark.parametrize("name", ["-", "/dev/stdout"])
def test_standard_output_is_appended_to(name, tmp_path):
    merge(IPV4_CAPTURE, tmp_path / "expected")
    (tmp_path / "log").write_bytes(b"earlier")
    with (tmp_path / "log").open("ab") as log:
        subprocess.run([TOOL, IPV4_CAPTURE, name], stdout=log, check=True)
    assert (tmp_path / "log").read_bytes() == b"earlier" + (tmp_path / "expected").read_bytes()


def test_standard_input_is_read_from_where_it_stands(tmp_path):
    merge(IPV4_CAPTURE, tmp_path / "expected")
    (tmp_path / "in").write_bytes(b"read" + IPV4_CAPTURE.read_bytes())
    with (tmp_path / "in").open("rb", buffering=0) as source:
        source.seek(4)
        subprocess.run([TOOL, "-", tmp_path / "out"], stdin=source, check=True)
    assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()


def test_one_socket_can_be_input_and_output(flow, tmp_path):
    ours, theirs = socket.socketpair()
    with ours, subprocess.Popen([TOOL, "--burst", "4096", "-", "-"], stdin=theirs,
                                stdout=theirs) as process:
        theirs.close()
        ours.sendall((tmp_path / "flow").read_bytes())
        ours.shutdown(socket.SHUT_WR)
        (tmp_path / "out").write_bytes(ours.makefile("rb").read())
    assert process.returncode == 0 and read(tmp_path / "out")[1] == flow[1]


def test_appending_to_the_input_is_refused(tmp_path):
    source = tmp_path / "in"
    source.write_bytes(IPV4_CAPTURE.read_bytes())
    done = tool(source, "-", prefix=["sh", "-c", '"$0" "$@" >>"$1"'])
    assert done.returncode == 1 and "standard output is the input file" in done.stderr
    assert source.read_bytes() == IPV4_CAPTURE.read_bytes()


@pytest.mark.parametrize("link, vlan", [(SLL, None), (SLL, 7), (SLL2, None)])
def test_cooked_capture_merges_as_its_link_would(link, vlan, flow, tmp_path):
    runt = [(1, 3, b"cut")]
    records, merged = (as_cooked(part, link, vlan=vlan) + runt for part in flow)
    merge(write(tmp_path / "in", link, records), tmp_path / "out", "--burst", "4096")
    assert read(tmp_path / "out") == (link, merged)
    assert_same_streams(tmp_path / "in", tmp_path / "out")


@pytest.mark.parametrize("link, other", [(SLL, {"direction": 4}), (SLL2, {"index": 3})])
def test_both_copies_of_forwarded_traffic_merge(link, other, flow, tmp_path):
    records, merged = ([copy for pair in zip(as_cooked(part, link), as_cooked(part, link, **other))
                        for copy in pair] for part in flow)
    merge(write(tmp_path / "in", link, records), tmp_path / "out", "--burst", "4096")
    assert read(tmp_path / "out") == (link, merged)


def test_interfaces_of_one_link_type_give_pcap_and_stay_apart(flow, tmp_path):
    records, merged = map(as_raw, flow)
    (tmp_path / "in").write_bytes(
        section() + interface(RAW_IP, 9000) + interface(RAW_IP, 65535)
        + b"".join(packets([record], index) for record in records for index in (0, 1)))
    merge(tmp_path / "in", tmp_path / "out", "--burst", "4096")
    assert read(tmp_path / "out") == (RAW_IP, [record for record in merged for _ in (0, 1)])


def test_interfaces_of_several_link_types_give_pcapng(flow, tmp_path):
    sources = [write(tmp_path / str(link), link, convert(flow[0])) for link, convert in
               [(IPOIB, list), (ETHERNET, as_ethernet), (RAW_IP, as_raw), (USER0, list)]]
    subprocess.run(["mergecap", "-w", tmp_path / "in", *sources], check=True)
    report = merge(tmp_path / "in", tmp_path / "out", "--burst", "4096")
    assert f"{4 * len(flow[0])} packets in, {3 * len(flow[1]) + len(flow[0])} out" in report
    assert [read_interface(tmp_path / "out", index, tmp_path) for index in range(4)] == \
        [flow[1], as_ethernet(flow[1]), as_raw(flow[1]), flow[0]]
    seen = tshark.fields(tmp_path / "out", "tcp", "frame.interface_id", "frame.time_epoch")
    assert {index for index, _ in seen} == set("012")
    assert [time for _, time in seen] == sorted(time for _, time in seen)


def test_late_link_type_is_named_and_the_cure_works(flow, tmp_path):
    (tmp_path / "in").write_bytes(
        section() + interface(IPOIB) + packets(flow[0])
        + section(">") + interface(RAW_IP, order=">") + packets(as_raw(flow[0]), order=">"))
    done = tool("--burst", "4096", tmp_path / "in", tmp_path / "out")
    assert done.returncode == 1 and "damaged" not in done.stderr
    assert f"another link type at packet {len(flow[0]) + 1}" in done.stderr
    assert read(tmp_path / "out")[1] == flow[1]
    merge(tmp_path / "in", tmp_path / "out", "--burst", "4096",
          re.search(r"give (\S+);", done.stderr)[1])
    assert read_interface(tmp_path / "out", 1, tmp_path) == as_raw(flow[1])


def test_every_clock_and_packet_block_of_pcapng_is_read(tmp_path):
    clocks = [(6, 5_000_001), (12, 5_123_456_789_999), (0x80 | 40, 11 << 39)]
    (tmp_path / "in").write_bytes(
        section() + b"".join(interface(ETHERNET, 4, resolution, 100) for resolution, _ in clocks)
        + b"".join(packets([(ticks, 1, b"a")], index) for index, (_, ticks) in enumerate(clocks))
        + block(5, bytes(12))
        + block(2, struct.pack("<HH4I", 0, 9, 0, 1, 1, 1) + b"b")
        + block(3, struct.pack("<I", 6) + b"cdef"))
    merge(tmp_path / "in", tmp_path / "out")
    assert read(tmp_path / "out")[1] == [
        (105_000_001_000, 1, b"a"), (105_123_456_789, 1, b"a"), (105_500_000_000, 1, b"a"),
        (100_000_001_000, 1, b"b"), (0, 6, b"cdef")]


@pytest.mark.parametrize("damage, message", [
    (packets([(0, 1, b"a")])[:-1], "truncated block"),
    (packets([(0, 1, b"a")])[:-1] + b"\1", "two lengths differ"),
    (packets([(0, 1, b"a")], index=1), "interface that was not described"),
    (struct.pack("<3I", 6, 8, 0), "impossible length"),
    (struct.pack("<3I", 6, 1 << 31, 0), "longer than 16 MB"),
    (block(6, bytes(16)), "block is too short"),
    (block(6, struct.pack("<5I", 0, 0, 0, 1, 1)), "packet is longer than its block"),
    (packets([(0, 262145, bytes(262145))]), "longer than 262144 bytes"),
    (block(1, struct.pack("<8xHH", 2, 1)), "option is longer than its block"),
    (interface(ETHERNET, resolution=20), "impossible time resolution"),
    (interface(ETHERNET) * 65535, "over 65535 interfaces"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_damage_to_pcapng_is_named(damage, message, tmp_path):
    good = [(1, 4, b"good")]
    (tmp_path / "in").write_bytes(section() + interface(ETHERNET) + packets(good) + damage)
    done = tool(tmp_path / "in", tmp_path / "out")
    assert done.returncode == 1 and "damaged after packet 1: " in done.stderr
    assert message in done.stderr and read(tmp_path / "out")[1] == good


@pytest.mark.full
def test_no_damage_to_pcapng_crashes_the_tool(flow, tmp_path):
    short = [(time, length, frame[:30]) for time, length, frame in as_cooked(flow[0][:3], SLL2)]
    sound = section() + interface(SLL2) + interface(SLL) + packets(short) + packets(short, 1)
    dice = random.Random(1)
    for _ in range(300):
        data = bytearray(sound)
        for _ in range(dice.randint(1, 4)):
            data[dice.randrange(len(data))] = dice.choice([0, 1, 2, 3, 4, 12, 0x81, 0xff])
        (tmp_path / "in").write_bytes(data)
        done = tool(tmp_path / "in", tmp_path / "out")
        assert (done.returncode, done.stderr.count("\n")) in [(0, 0), (1, 1)], data.hex()


def test_needs_no_root(tmp_path):
    done = tool(IPV4_CAPTURE, tmp_path / "out", prefix=["unshare", "--map-user=65534"])
    assert (done.returncode, done.stderr) == (0, "")


def test_damaged_file_is_named_and_its_good_packets_are_kept(tmp_path):
    (tmp_path / "in").write_bytes(IPV4_CAPTURE.read_bytes()[:-10])
    done = tool("--burst", "1", tmp_path / "in", tmp_path / "out")
    records = read(IPV4_CAPTURE)[1][:-1]
    assert done.returncode == 1
    assert f"is damaged after packet {len(records)}: truncated" in done.stderr
    assert read(tmp_path / "out")[1] == records


@pytest.mark.parametrize("content, message", [
    (None, "No such file"),
    (b"", "not a readable pcap or pcapng file: truncated"),
    (b"This is not a capture at all.", "not a readable pcap or pcapng file: unknown file format"),
    ((CAPTURES / "04-dhcp.erf.pcap").read_bytes(), "link type 197 (ERF)"),
    (b"\nThis is not a capture either.", "not a readable pcap or pcapng file: unknown file format"),
    (section(), "not a readable pcap or pcapng file: it has no interface"),
    (gzip.compress(IPV4_CAPTURE.read_bytes()), "is compressed: pipe it through zcat"),
], ids=["missing", "empty", "text", "erf", "newline", "no_interface", "gzip"])
def test_unusable_input_is_explained_and_nothing_is_written(content, message, tmp_path):
    if content is not None:
        (tmp_path / "in").write_bytes(content)
    done = tool(tmp_path / "in", tmp_path / "out")
    assert done.returncode == 1 and message in done.stderr
    assert not (tmp_path / "out").exists()


def test_unusable_output_is_explained(tmp_path):
    source = tmp_path / "in"
    source.write_bytes(IPV4_CAPTURE.read_bytes())
    (tmp_path / "alias").symlink_to(source)
    for target, message in [(tmp_path / "alias", "is the input file"),
                            (tmp_path / "no/out", "No such file"),
                            ("/dev/full", "is incomplete: No space left")]:
        done = tool(source, target)
        assert done.returncode == 1 and message in done.stderr
    done = tool(source, tmp_path / "out", prefix=["sh", "-c", '"$0" "$@" >/dev/full'])
    assert done.returncode == 1 and "cannot print the report: No space left" in done.stderr
    assert source.read_bytes() == IPV4_CAPTURE.read_bytes()


@pytest.mark.parametrize("args", ["", "in", "in out more", "--what in out", "--burst 0 in out",
                                  "--burst 4097 in out", "--burst 3x in out"])
def test_bad_arguments_get_the_usage(args):
    done = tool(*args.split())
    assert done.returncode == 2 and "usage:" in done.stderr and done.stdout == ""
