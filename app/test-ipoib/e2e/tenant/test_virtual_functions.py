# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""h1 and h2 are virtual functions behind one LID, in partition 0x8001; h3 has another LID."""

import subprocess

import pytest

from harness import packets, tshark
from harness.bed import Site
from harness.kernel import Kernel
from harness.paths import BUILD

LINK_TYPES = {"ether": packets.LINKTYPE_ETHERNET, "native": packets.LINKTYPE_IPOIB}


@pytest.fixture(scope="module")
def site():
    with Site(hosts=3, vfs=True, capture=True) as made:
        made.lab.add("physical")
        Kernel(made.lab, "h2", "10.0.0.2/24")
        yield made


@pytest.fixture
def ports(bed, framing):
    """The first two differ in nothing but their GIDs. h1 uses umad, and h2 rdmacm."""
    qpn = 0x1000 + max(int(line.split("=")[-1].split()[-1], 0) for host in ("h1", "h2")
                       for line in bed.lab.iblab("set", host).splitlines() if "next_qpn" in line)
    bed.lab.set("h2", next_qpn=qpn)
    # A newer Linux takes some QPs for itself when memory is first registered.
    two = bed.port("h2")
    bed.lab.set("h1", next_qpn=int.from_bytes(two.address[1:4], "big"))
    one, three = bed.port("h1"), bed.port("h3")
    assert one.ipoib().lid == two.ipoib().lid != three.ipoib().lid
    assert one.address[:4] == two.address[:4] and one.ipoib().pkey == 0x8001
    return one, two, three


def test_two_peers_behind_one_lid_get_their_own_replies(ports, datapath):
    *senders, receiver = ports
    sent = [packets.udp("10.0.0.11", "10.0.0.13", bytes([n])) for n in range(2)]
    for sender, packet in zip(senders, sent):
        sender.send_to(receiver, packet)
    frames = receiver.receive(2)
    assert frames[0].source != frames[1].source
    for frame in frames:
        receiver.send_to(frame.source, frame.packet)
    for sender, packet in zip(senders, sent):
        assert [frame.packet for frame in sender.receive() + sender.drain()] == [packet]


def test_two_functions_of_one_port_hear_each_other(ports):
    for sender, receiver in ports[:2], ports[1::-1]:
        for to in receiver, "255.255.255.255":
            sender.send_to(to, packet := packets.udp("10.0.0.11", "255.255.255.255"))
            assert receiver.receive()[0].packet == packet


def test_a_physical_port_reaches_a_function(bed, datapath):
    a, b = bed.port("physical", pkey="0x8001"), bed.port("h1")
    for sender, receiver in (a, b), (b, a):
        sender.send_to(receiver, packet := packets.udp("10.0.0.11", "10.0.0.13"))
        assert receiver.receive()[0].packet == packet


def test_gro_keeps_two_peers_behind_one_lid_apart(ports, framing, tmp_path):
    """Four segments of what looks like one stream: two from each."""
    one, two, receiver = ports
    frames = []
    for number, sender in enumerate([one, one, two, two]):
        sender.send_to(receiver, packets.tcp("10.0.0.11", "10.0.0.13", bytes([number]) * 1000,
                                             seq=1 + 1000 * number, ident=number))
        frames += receiver.receive()

    def payloads(data):
        files = packets.write_pcap(tmp_path / "in", data, LINK_TYPES[framing]), tmp_path / "out"
        subprocess.run([BUILD / "dpdk-ipoib-gro-pcap", *files], check=True, capture_output=True)
        return [sorted(set(frame[receiver.l2_len + 40:])) for frame in packets.read_pcap(files[1])]

    assert payloads(frame.data for frame in frames) == [[0, 1], [2, 3]]
    same_sender = frames[0].data[:receiver.l2_len]
    assert payloads(same_sender + frame.packet for frame in frames) == [[0, 1, 2, 3]]


def test_every_packet_has_a_grh_and_the_sa_is_asked_by_its_guid(bed):
    a, b = bed.port("h1"), bed.port("h3")
    a.send_to(b, packets.udp("10.0.0.11", "10.0.0.13"))
    b.receive()
    rows = tshark.fields(bed.lab.flush_capture(), f"infiniband.lrh.slid == {a.ipoib().lid} && "
                         "infiniband.bth.destqp != 0", "infiniband.bth.destqp",
                         "infiniband.bth.p_key", "infiniband.grh.dgid")
    seen = {(int(qpn, 0) == 1, int(pkey, 0), dgid) for qpn, pkey, dgid in rows}
    assert {row for row in seen if row[0]} == {(True, 0x7fff, "fe80::200:0:0:2")}
    assert (False, 0x8001, packets.ip_text(packets.gid_of(b.address))) in seen
    assert all(dgid for _, _, dgid in seen)
