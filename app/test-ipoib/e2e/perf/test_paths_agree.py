# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite perf: the vector, scalar and verbs paths make the same of the same random traffic."""

import dataclasses
import random

import pytest

from harness import cost, packets
from harness.lab import Packet, forged_gid
from harness.port import RxOffload, pump
from harness.remote import BROADCAST, Wire
from harness.wait import wait_for

MAC = packets.mac("02:00:00:00:00:01")
MODES = {"vector": "Vector AVX2 direct", "scalar": "Scalar direct", "verbs": "Verbs"}
# Around the limits of two blocks, of inlining, of copybreak and of the MTU.
EDGES = [28, 29, 32, 55, 56, 57, 60, 61, 64, 65, 119, 120, 121, 212, 213, 242, 243, 2044]
LAST = packets.udp("10.0.0.2", "10.0.0.1", b"the end of a batch")
RING = 128


def random_packet(rng):
    """Returns an EtherType, a packet, and whether that must pass unchanged."""
    ipv6 = rng.random() < 0.3
    ends = ("fd00::2", "fd00::1") if ipv6 else ("10.0.0.2", "10.0.0.1")
    size = rng.choice([rng.choice(EDGES), rng.randrange(28, 140), rng.randrange(28, 300)])
    data = rng.randbytes(max(size - (48 if ipv6 else 28), 0))
    port = rng.choice([9, 63, 64, 69, 71, 72, 0x4300, rng.randrange(100, 65536)])
    packet = rng.choice([packets.udp(*ends, data, dport=port),
                         packets.tcp(*ends, data[12:], dport=port)])
    kind = packets.type_of(packet)
    if rng.random() < 0.9:
        return kind, packet, True
    at = rng.randrange(10)
    return *rng.choice([
        (kind, packet[:at] + rng.randbytes(1) + packet[at + 1:]),
        (kind, packet[:rng.randrange(len(packet))]),
        (kind, packet + bytes(rng.randrange(1, 20))),
        # Without DF, so that sending it draws no ICMP error.
        (packets.IPV4, packets.ip("10.0.0.2", "10.0.0.1", 253, bytes(2025), fragment=0)),
        (kind, packets.udp(*ends, data, dport=rng.choice([67, 68]))),
        (kind, packets.echo_request(*ends, data)),
        (kind, packets.ip(*ends, packets.UDP, bytes(8) + data[:99], options=b"\1\4\0\0\0\0"
                          if ipv6 else b"\1\1\1\1")),
        (kind, packets.ip(*ends, packets.UDP, bytes(8) + data, fragment=rng.choice([1, 0x2000]))),
        (rng.choice([packets.IPV4 + packets.IPV6 - kind, 0x88b5]), packet),
    ]), False


def is_subsequence(some, whole):
    rest = iter(whole)
    return all(each in rest for each in some)


def outcome(port):
    counts = {**port.stats(), **port.xstats()}
    return {name: count for name, count in counts.items()
            if name in ("ipackets", "ibytes", "opackets", "obytes") or "_drop_" in name}


def comparable(port):
    return lambda m: dataclasses.replace(m, port=m.port == port.id, pool=m.pool == port.pool.name,
                                         rss=0)


def assert_all_equal(results):
    for name, result in results.items():
        assert result == results["verbs"], name


class Trial:
    """A port on each path, all on one adapter and with one MAC, and peers that they know."""

    def __init__(self, bed, wire, general=False, **devargs):
        self.bed, self.wire = bed, wire
        self.nodes = [wire.node(number) for number in range(5)]
        agent = bed.agent("h1")
        self.ports = {path: cost.plug(bed, agent, path, mac=MAC, **devargs).setup(
            rx_descriptors=RING, tx_descriptors=RING, pool=agent.pool(1023, cache=64))
            for path in cost.paths()}
        if general:
            self.ports["general"] = bed.plug(agent, mac=MAC, **devargs).setup(
                rx_descriptors=RING, rx_offloads=RxOffload.SCATTER, pool=agent.pool(1023, 1200))
        for path, port in self.ports.items():
            port.start()
            if path in MODES:
                mode = port.call("burst_mode")
                assert mode["rx"] == mode["tx"] == MODES[path]
            for node in self.nodes:
                node.ask(port)

    def receive(self, port, batch, burst):
        info = port.ipoib()
        self.wire.forger.send_all(
            Packet(info.lid, packets.qpn_of(info.addr), payload, node.lid, node.qpn, sgid=node.gid,
                   dgid=packets.gid_of(info.addr) if grh or self.bed.lab.vfs else None)
            for node, payload, grh in [*batch, (self.nodes[0], packets.ipoib(LAST), False)])
        got = []
        wait_for(lambda: got.extend(port.poll(RING, 0, burst=burst))
                 or got and got[-1].packet == LAST, "the batch")
        return list(map(comparable(port), got))

    def send(self, port, batch, **options):
        frames = [port.frame(to, packet, kind) for to, kind, packet, _ in batch]
        port.send(*([frame[:cut], frame[cut:]] if 0 < cut < len(frame) else frame
                    for frame, (*_, cut) in zip(frames, batch)), **options)
        port.send_to(self.nodes[0].address, LAST)
        seen = []
        while (got := self.wire.receive()).payload != packets.ipoib(LAST):
            # The rate of these depends on the clock.
            if not packets.too_big_mtu(got.payload[4:].ljust(48)):
                seen.append(dataclasses.replace(got, sqpn=0))
        port.agent.release()
        return seen


@pytest.mark.parametrize("copybreak, count", [(None, 4400), (256, 600)])
def test_same_mbufs(bed, wire, framing, copybreak, count):
    """The longer run passes the end of the CQ."""
    rng = random.Random(f"{framing} {copybreak}")
    trial = Trial(bed, wire, general=True, copybreak=copybreak)
    while count > 0:
        made = [random_packet(rng) for _ in range(rng.randrange(1, RING // 2))]
        with_grh = rng.choice([0.02, 0.02, 0.02, 0.9])
        batch = [(rng.choice(trial.nodes), packets.ipoib(packet, kind), rng.random() < with_grh)
                 for kind, packet, _ in made]
        burst = rng.choice([1, 7, 32, 32, 100])
        results = {path: trial.receive(port, batch, burst) for path, port in trial.ports.items()}
        assert ([(m.data, m.packet_type, m.ol_flags) for m in results.pop("general")]
                == [(m.data, m.packet_type, m.ol_flags) for m in results["verbs"]])
        assert_all_equal(results)
        assert is_subsequence((packet for _, packet, sound in made if sound),
                              (m.packet for m in results["verbs"]))
        count -= len(made)
    assert_all_equal({path: outcome(port) for path, port in trial.ports.items()})
    assert outcome(trial.ports["verbs"])["rx_drop_malformed"] > 0


def test_same_when_packets_come_and_go_one_by_one(bed, wire, framing):
    """Each ring is refilled and wraps with no burst of more than one packet."""
    rng = random.Random(framing)
    trial = Trial(bed, wire)
    node = trial.nodes[0]
    made = [random_packet(rng) for _ in range(RING + 32)]
    results = {}
    for path, port in trial.ports.items():
        results[path] = []
        for kind, packet, _ in made:
            before = sum(outcome(port).values())
            node.send_raw(port, packets.ipoib(packet, kind))
            wait_for(lambda: results[path].extend(map(comparable(port), port.drain()))
                     or sum(outcome(port).values()) > before, "the packet")
            results[path] += trial.send(port, [(node.address, kind, packet, 0)])
    assert len(results["verbs"]) > len(made)
    assert_all_equal(results)
    assert_all_equal({path: outcome(port) for path, port in trial.ports.items()})


def test_a_grh_names_the_sender_whatever_its_lid_and_qpn(bed, wire, framing):
    """A known peer's LID and QPN are no proof, since one router's LID stands for many GIDs."""
    trial = Trial(bed, wire)
    known, other = trial.nodes[0], wire.node(0)
    other.gid = forged_gid(known.lid + 1000)
    for port in trial.ports.values():
        for node in known, other, known:
            node.send(port, LAST, grh=True)
        first, second, third = (m.source for m in port.receive(3))
        assert first == third != second


def test_a_known_peer_s_broadcast_stays_one(bed, wire, framing):
    trial = Trial(bed, wire)
    trial.nodes[0].send(BROADCAST, LAST)
    for port in trial.ports.values():
        assert port.receive()[0].destination == port.resolve(BROADCAST)[-16:]


@pytest.mark.parametrize("inline", [None, 0])
def test_same_wire(bed, wire, framing, inline):
    rng = random.Random(f"{framing} {inline}")
    trial = Trial(bed, wire, inline=inline)
    other = bed.pool("h1", 511, private=16)
    for _ in range(30):
        made = [random_packet(rng) for _ in range(rng.randrange(1, RING))]
        batch = [(rng.choice(trial.nodes).address, kind, packet,
                  rng.randrange(80) * (rng.random() < 0.02)) for kind, packet, _ in made]
        options = rng.choice([{}, {}, {}, {"hold": True}, {"odd_pool": other.name},
                              {"pool": other}, {"headroom": 65535}])
        results = {path: trial.send(port, batch, **options) for path, port in trial.ports.items()}
        assert_all_equal(results)
        assert is_subsequence((packets.ipoib(packet) for _, packet, sound in made if sound),
                              (each.payload for each in results["verbs"]))
    assert_all_equal({path: outcome(port) for path, port in trial.ports.items()})
    assert outcome(trial.ports["verbs"])["tx_drop_malformed"] > 0


def test_same_wire_after_a_send_error(make_bed):
    bed = make_bed(hosts=1)
    with Wire(bed) as wire:
        trial = Trial(bed, wire)
        sent = [packets.udp("10.0.0.1", "10.0.0.2", size=size) for size in EDGES]
        bed.lab.fault("h1", "send-error")
        for port in trial.ports.values():
            port.send_to(trial.nodes[0].address, *sent)
            # It takes a burst to read the error; an empty frame goes nowhere.
            wait_for(lambda: port.offer(b"") and port.xstats()["tx_drop_adapter_error"] == 1,
                     "the error to be counted")
            assert [trial.nodes[0].receive() for _ in sent[1:]] == sent[1:]


def test_same_mbufs_after_a_receive_error(make_bed):
    bed = make_bed(hosts=1)
    rng = random.Random(0)
    with Wire(bed) as wire:
        trial = Trial(bed, wire)
        for errors in 1, 2:
            bed.lab.fault("h1", "qp-error")
            for port in trial.ports.values():
                port.wait_xstat("qp_recoveries", errors, poll=True)
            batch = [(rng.choice(trial.nodes), packets.ipoib(packet, kind), False)
                     for kind, packet, _ in (random_packet(rng) for _ in range(RING // 2))]
            assert_all_equal({path: trial.receive(port, batch, 32)
                              for path, port in trial.ports.items()})
        assert_all_equal({path: outcome(port) for path, port in trial.ports.items()})


def test_same_on_connections(make_bed):
    """The packets go to a peer and come back; some fill one mbuf, and some several."""
    bed = make_bed(hosts=2)
    rng = random.Random(0)

    def start(host, path):
        return cost.plug(bed, bed.agent(host), path, mode="connected", control="umad",
                         mac=MAC if host == "h1" else None).setup(
            mtu=9000, rx_descriptors=2048, pool=bed.pool(host, 8191)).start()

    def cross(sender, receiver, batch):
        sender.send_to(receiver, *batch, LAST)
        got = []
        wait_for(lambda: got.extend(receiver.drain()) or got and got[-1].packet == LAST, "them")
        return [(m.packet, m.segments, m.packet_type, m.ol_flags) for m in got]

    peer = start("h2", "verbs")
    ports = {path: start("h1", path) for path in cost.paths()}
    for _ in range(12):
        batch = [packet if sound and rng.random() < 0.95 else
                 packets.udp("10.0.0.2", "10.0.0.1", size=rng.randrange(2000, 9001))
                 for _, packet, sound in (random_packet(rng) for _ in range(rng.randrange(1, 64)))]
        results = {path: (cross(port, peer, batch), cross(peer, port, batch))
                   for path, port in ports.items()}
        assert_all_equal(results)
        assert [[each[0] for each in way] for way in results["verbs"]] == [[*batch, LAST]] * 2
    assert all(port.xstats()["connections_out"] == 1 for port in ports.values())


@pytest.mark.full
@pytest.mark.parametrize("path", cost.paths())
def test_counters_of_16_bits_wrap(bed, path):
    a, b = (cost.plug(bed, bed.agent(host), path).setup().start() for host in ("h1", "h2"))
    assert pump(a.generate(b, size=50), b.sink(), 70000)["packets"] == 70000
