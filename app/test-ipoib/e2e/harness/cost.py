# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What a packet costs inside the burst functions. doc/performance.rst gives the method."""

import json
import os
import platform
import re
import statistics
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Iterable, Optional, Sequence

from . import callgrind, eal, packets
from .agent import Agent
from .bed import Bed
from .lab import FORGED_LIDS, MULTICAST_QPN, Packet, forged_gid
from .paths import BUILD, ROOT
from .port import Flag, Port, RxOffload, TxOffload
from .remote import Wire
from .wait import wait_for

BURST = 32
BATCH = 256
LEAD = 128  # packets that pass before a clock starts
RING = 512
SAMPLES = 3
PORTS, TURNS = 6, 2  # of each path, for cycles
# Of a large table, so many peers, spread evenly over it, have traffic.
MAX_TALKING = 1024
PEER_QPN = 0x48
MEASURED = "measured_?x_burst*"  # the agent's functions that callgrind counts
FLOORS = ("net_null", "net_ring")
RECORDED = ROOT / "app/test-ipoib/e2e/perf/recorded.json"

# A lab with this file allows every case.
PARTITIONS = "Default=0x7fff, ipoib, mtu=5: ALL=full;"
RECEIVED_GROUP, SENT_GROUP = "239.1.2.3", "239.1.2.4"
MSS, SEGMENTS = 1448, 8
IMIX = (50, 580, 50, 50, 1500, 50, 580, 50, 580, 50, 580, 50)
ESP = 50
BRIDGED_HOSTS = 256

# Instructions or cycles, by the name of the case, the path, and "rx" or "tx".
Costs = dict[tuple[str, str, str], float]


@dataclass(frozen=True)
class Setup:
    """What a case asks of its port."""

    l2: str = "ether"
    mtu: int = 2044
    checksums: bool = False
    segmentation: bool = False
    bridging: bool = False
    queues: int = 1
    copybreak: Optional[int] = None
    peers: int = 64


@dataclass(frozen=True)
class Case:
    name: str
    targets: Optional[tuple[int, int]] = None  # of Rx and Tx, in instructions on the vector path
    setup: Setup = Setup()
    sizes: tuple[int, ...] = (50,)  # of the IP packets, in turn
    burst: int = BURST  # 0 for polls that find nothing
    protocol: int = packets.UDP
    ipv6: bool = False
    grh: bool = False
    multicast: bool = False
    padding: int = 0
    shape: str = "plain"  # of what is sent: or chain, clone, pools
    cold: bool = False

    @property
    def directions(self) -> list[str]:
        return ["rx", "tx"] if self.burst else ["rx"]


PLAIN = Case("Plain", (85, 95))
CASES = [
    PLAIN,
    Case("IMIX", (85, 100), sizes=IMIX),
    Case("Bursts of 4", (115, 160), burst=4),
    Case("Another protocol (ESP)", (85, 100), protocol=ESP),
    Case("Padded frames", (85, 100), sizes=(30,), padding=16),
    Case("Multicast", (140, 150), multicast=True),
    Case("Bridging 256 hosts", (120, 140), Setup(bridging=True)),
    Case("IP and UDP checksums", (175, 215), Setup(checksums=True)),
    Case("Checksums on IMIX", (250, 310), Setup(checksums=True), sizes=IMIX),
    Case("MTU 4,092, default mbufs", (105, 100), Setup(mtu=4092)),
    Case("Chains of two, 1,000 bytes", (85, 240), sizes=(986,), shape="chain"),
    Case("Clones, 1,000 bytes", (85, 240), sizes=(986,), shape="clone"),
    Case("Two pools in turn", (85, 135), shape="pools"),
    Case("RSS over 4 queues", (160, 95), Setup(queues=4)),
    Case("Copybreak, copied", (135, 95), Setup(copybreak=256)),
    Case("LRO and TSO, a segment", (560, 620), Setup(segmentation=True), protocol=packets.TCP),
    Case("IPv6", ipv6=True),
    Case("Native framing", setup=Setup(l2="native")),
    Case("With a GRH", grh=True),
    Case("4,092 bytes in two mbufs", setup=Setup(mtu=4092), sizes=(4092,), shape="chain"),
    Case("Bridged IPv6 IMIX, checksums", setup=Setup(bridging=True, checksums=True), sizes=IMIX,
         ipv6=True),
    Case("A lone packet", burst=1),
    Case("An empty poll", burst=0),
]
FULL_SUBNET = Case("48,000 peers", setup=Setup(peers=48000))
COLD = replace(PLAIN, name="Plain, beyond L2", targets=None, cold=True)


def name_of(key: tuple[str, str, str]) -> str:
    """Of a count in the RECORDED file."""
    return ": ".join(key)


def frame_start(frame: bytes) -> bytes:
    """A frame as the agent's cost_send takes it."""
    return len(frame).to_bytes(2, "big") + frame[:126].ljust(126)


def has_avx2() -> bool:
    return {"avx2", "bmi2", "movbe"} <= set(Path("/proc/cpuinfo").read_text().split())


def paths() -> list[str]:
    return ["vector"] * has_avx2() + ["scalar", "verbs"]


def plug(bed: Bed, agent: Agent, path: str, **devargs: object) -> Port:
    """A probed port on the vector, scalar or verbs path."""
    agent.call("simd_limit", bits=128 if path == "scalar" else None)
    try:
        return bed.plug(agent, datapath="verbs" if path == "verbs" else "direct", **devargs)
    finally:
        agent.call("simd_limit")


def _l2_size() -> int:
    size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size")
    return int(size.read_text().strip("K\n")) << 10 if size.exists() else 2 << 20


def _bridged_host(number: int) -> tuple[bytes, str, str]:
    """Its MAC, and its IPv4 and IPv6 addresses."""
    number %= BRIDGED_HOSTS
    return bytes([2, 0, 0, 0, 1, number]), f"10.9.0.{number}", f"fd00::9:{number:x}"


class Subject:
    """A started port on h1 that has met its peers, or a port of one of the FLOORS."""

    def __init__(self, bed: Bed, agent: Agent, path: str, setup: Setup) -> None:
        self._bed = bed
        self._lids = FORGED_LIDS[:setup.peers:max(setup.peers // MAX_TALKING, 1)][:MAX_TALKING]
        self._arrivals: dict[Case, list[Packet]] = {}
        self._frames: dict[Case, bytes] = {}
        self._next = 0
        self._other_pool = agent.pool(1023, cache=256)
        self.path = path
        self.port = port = (Port(agent, path) if path in FLOORS
                            else plug(bed, agent, path, l2=setup.l2, copybreak=setup.copybreak))
        rx = (RxOffload.SCATTER * (setup.mtu > 2044) | RxOffload.TCP_LRO * setup.segmentation
              | (RxOffload.IPV4_CKSUM | RxOffload.UDP_CKSUM) * setup.checksums)
        tx = (TxOffload.MULTI_SEGS | TxOffload.TCP_TSO * setup.segmentation
              | (TxOffload.IPV4_CKSUM | TxOffload.UDP_CKSUM) * setup.checksums)
        conf = {} if path in FLOORS else {"mtu": setup.mtu, "rx_offloads": rx, "tx_offloads": tx,
                                          "max_lro_pkt_size": 65535}
        port.setup(setup.queues, pool=agent.pool(4095, cache=512), rx_descriptors=RING,
                   tx_descriptors=RING, **conf).start()
        self._to = [port.mac] if path in FLOORS else self._meet(setup.peers)
        if setup.bridging:
            self._bridge()

    def _meet(self, peers: int) -> list[bytes]:
        def address(lid: int) -> bytes:
            return packets.link_address(PEER_QPN, forged_gid(lid))

        port = self.port
        info = port.ipoib()
        self._where = info.lid, packets.qpn_of(info.addr)
        self._gid = packets.gid_of(info.addr)
        for first in range(0, peers, BATCH):
            lids = FORGED_LIDS[first:min(first + BATCH, peers)]
            self._inject(self._packet(lid, packets.arp(
                1, address(lid), f"10.0.{lid >> 8}.{lid & 255}", "10.0.0.1")) for lid in lids)
            assert port.result("cost_receive", count=len(lids)) == len(lids), self._trouble()
            wait_for(lambda: self._knows(address(lids[-1])), "the port to learn its peers")
        to = [port.resolve(address(lid)) for lid in self._lids]
        for first in range(0, len(to), BATCH):
            self._send_all([port.frame(each, packets.udp("10.0.0.1", "10.0.0.2"))
                            for each in to[first:first + BATCH]])
        return to

    def _send_all(self, frames: Sequence[bytes]) -> None:
        expected = self.port.stats()["opackets"] + len(frames)
        self.port.send(*frames)
        wait_for(lambda: self.port.stats()["opackets"] == expected, "the frames to leave")

    def _bridge(self) -> None:
        self.port.call("promiscuous_enable")
        hosts = [_bridged_host(number) for number in range(BRIDGED_HOSTS)]
        self._send_all([packets.ether(self._to[0], mac, packets.arp(1, mac, v4, "10.0.0.2"))
                        for mac, v4, _ in hosts])
        self._send_all([packets.ether(self._to[0], mac, packets.udp(v6, "fd00::2"))
                        for mac, _, v6 in hosts])
        self.port.wait_xstat("hosts", 2 * BRIDGED_HOSTS - 1)

    def _knows(self, address: bytes) -> bool:
        try:
            return bool(self.port.peer_mac(address))
        except FileNotFoundError:
            return False

    def _trouble(self) -> object:
        return self.path, self.port.xstats().nonzero()

    def _packet(self, lid: int, packet: bytes, grh: bool = False) -> Packet:
        return Packet(*self._where, packets.ipoib(packet), lid, PEER_QPN, sgid=forged_gid(lid),
                      dgid=self._gid if grh else None)

    def _inject(self, batch: Iterable[Packet]) -> None:
        with self._bed.lab.forger() as forger:
            forger.send_all(batch)

    @staticmethod
    def _ip_packet(case: Case, number: int, sending: bool) -> bytes:
        """The packets of a case repeat after 768, a multiple of each cycle in them."""
        ours, theirs = ("fd00::1", "fd00::2") if case.ipv6 else ("10.0.0.1", "10.0.0.2")
        if case.setup.bridging:
            _, v4, v6 = _bridged_host(number)
            ours = v6 if case.ipv6 else v4
        src, dst = (ours, theirs) if sending else (theirs, ours)
        if case.multicast:
            dst = SENT_GROUP if sending else RECEIVED_GROUP
        size = case.sizes[number % len(case.sizes)]
        if case.protocol == packets.TCP:
            return packets.tcp(src, dst, bytes(MSS * (SEGMENTS if sending else 1)),
                               sport=1024 + number // (1 if sending else SEGMENTS) % 64,
                               seq=number * MSS, ident=number)
        if case.protocol != packets.UDP:
            return packets.ip(src, dst, case.protocol, packets.pattern(size - 20, number))
        return packets.udp(src, dst, sport=1024 + number % 256, size=size) + bytes(case.padding)

    def _make_arrivals(self, case: Case) -> list[Packet]:
        run = SEGMENTS if case.setup.segmentation else 1
        made = [self._packet(self._lids[number // run % len(self._lids)],
                             self._ip_packet(case, number, False), case.grh)
                for number in range(max(768, len(self._lids)))]
        if not case.multicast:
            return made
        self.port.join(RECEIVED_GROUP)
        with Wire(self._bed) as wire:
            mlid = wire.mlid(RECEIVED_GROUP)
            wire.mlid(SENT_GROUP)
        return [replace(packet, dlid=mlid, dqpn=MULTICAST_QPN, dgid=packets.mgid(RECEIVED_GROUP))
                for packet in made]

    def _arrive(self, case: Case, count: int) -> None:
        if self.path == "net_ring":
            self._send(case, count, 1)
        elif self.path not in FLOORS:
            if case not in self._arrivals:
                self._arrivals[case] = self._make_arrivals(case)
            each = self._arrivals[case]
            self._inject(each[n % len(each)] for n in range(self._next, self._next + count))
            self._next += count

    def _make_frames(self, case: Case) -> bytes:
        if case.multicast:
            self._send_all([self.port.frame(SENT_GROUP, packets.udp("10.0.0.1", SENT_GROUP))])
        frames = []
        for number in range(max(256 if case.setup.bridging else 64, len(self._to))
                            * (3 if len(case.sizes) > 1 else 1)):
            to = (self.port.resolve(SENT_GROUP) if case.multicast
                  else self._to[number % len(self._to)])
            frame = self.port.frame(to, self._ip_packet(case, number, True))
            if case.setup.bridging:
                frame = frame[:6] + _bridged_host(number)[0] + frame[12:]
            frames.append(frame_start(frame))
        return b"".join(frames)

    def _send(self, case: Case, count: int, rounds: int, lead: int = 0) -> list[float]:
        """COUNT and LEAD are packets on the wire."""
        if case not in self._frames:
            self._frames[case] = self._make_frames(case)
        mbuf: dict[str, object] = {"other": self._other_pool.name, "clones": case.shape == "clone"}
        if case.shape in ("plain", "chain"):
            mbuf = {"head": self.port.l2_len + 28 if case.shape == "chain" else None}
        if case.sizes[0] > 2044:
            mbuf = {"head": self.port.l2_len + 2044}
        if case.setup.checksums:
            mbuf["ol_flags"] = Flag.TX_UDP_CKSUM | (
                Flag.TX_IPV6 if case.ipv6 else Flag.TX_IPV4 | Flag.TX_IP_CKSUM)
        each = SEGMENTS if case.setup.segmentation else 1
        if case.setup.segmentation:
            mbuf = {"head": self.port.l2_len + 40, "tso_segsz": MSS,
                    "ol_flags": Flag.TX_IPV4 | Flag.TX_IP_CKSUM | Flag.TX_TCP_SEG}
        reply = self.port.call("cost_send", pool=self.port.pool.name, count=(lead + count) // each,
                               lead=lead // each, rounds=rounds, burst=case.burst // each,
                               frames=self._frames[case], evict=case.cold * 4 * _l2_size(), **mbuf)
        assert reply["ret"] == (lead + count) // each * rounds, self._trouble()
        return [cycles / count for cycles in reply["cycles"]]

    def prepare(self, case: Case, direction: str, timed: bool) -> None:
        """Does what must come before a run(), and is no part of it."""
        # Ports that are timed side by side get one another's multicast.
        if self.path == "net_ring" or (timed and self.path not in FLOORS):
            self.port.call("cost_receive", count=2 * RING)
        if direction == "rx" and case.burst:
            self._arrive(case, timed * LEAD + BATCH)

    def run(self, case: Case, direction: str, timed: bool) -> tuple[int, Sequence[float]]:
        """Returns how many packets or polls it took, and some readings of the cycles for each."""
        port, lead = self.port, timed * LEAD
        if direction == "tx":
            # The adapter completes each burst before the next, unless that would disturb a clock.
            count, rounds = (BATCH, 2) if timed else (BURST, 768 // BURST)
            return count * rounds, self._send(case, count, rounds, lead)
        if not case.burst:
            reply = port.call("cost_poll", count=BATCH)
            assert reply["ret"] == 0, self._trouble()
            return BATCH, [reply["cycles"] / BATCH]
        reply = port.call("cost_receive", count=lead + BATCH, lead=lead, burst=case.burst,
                          queues=port.rx_queues, merged=case.setup.segmentation,
                          evict=case.cold * 4 * _l2_size(),
                          pool=port.pool.name if timed and not case.cold else None)
        assert reply["ret"] == lead + BATCH, self._trouble()
        return BATCH, [reply["cycles"] / reply["timed"]]


def _by_port(cases: Iterable[Case]) -> Iterable[list[Case]]:
    groups: dict[Setup, list[Case]] = {}
    for case in cases:
        groups.setdefault(case.setup, []).append(case)
    return groups.values()


def _label(key: tuple[str, str, str], number: int) -> str:
    return "/".join([*key, str(number)]).replace(" ", "_")


def sample(subject: Subject, cases: Sequence[Case]) -> Costs:
    """Runs CASES in an agent under callgrind. Returns how many packets or polls each sample has."""
    units: Costs = {}
    agent = subject.port.agent
    for case, direction in ((case, each) for case in cases for each in case.directions):
        key = case.name, subject.path, direction
        for number in range(-1, SAMPLES):
            subject.prepare(case, direction, timed=False)
            agent.call("cost_dump", label="set-up")
            units[key] = subject.run(case, direction, timed=False)[0]
            agent.call("cost_dump", label=_label(key, number))
    return units


def least(units: Costs, out_file: Path) -> Costs:
    """Of a few samples, since a peer's first packet after a sweep costs more. On a slow machine
    a sweep falls into most of them."""
    parts = callgrind.read(out_file).parts
    return {key: min(parts[_label(key, number)] for number in range(SAMPLES)) / count
            for key, count in units.items()}


def instructions(bed: Bed, cases: Sequence[Case], on: Sequence[str],
                 keep: Optional[Path] = None) -> Costs:
    """KEEP is a folder in which to leave callgrind's files."""
    units: Costs = {}
    with tempfile.TemporaryDirectory() as folder:
        out_file = (keep or Path(folder)) / "callgrind.out"
        agent = bed.new_agent("h1", callgrind.prefix([MEASURED], out_file))
        for path in on:
            for group in _by_port(cases):
                subject = Subject(bed, agent, path, group[0].setup)
                units |= sample(subject, group)
                if path == "net_ring":
                    subject.port.drain()
                agent.clean_up()
        agent.close()
        return least(units, out_file)


def _timed_cpu() -> str:
    return str(max(os.sched_getaffinity(0)))


def _timed_eal() -> list[str]:
    memory = "--no-huge" if eal.hugepages_missing(64) else "--in-memory"
    return ["--no-pci", "-l", _timed_cpu(), "-m", "128", memory, *eal.ALONE]


def cycles(bed: Bed, cases: Sequence[Case], on: Sequence[str]) -> Costs:
    """Medians. The paths take turns, so that a change of load meets them all. Where a port's
    memory lies moves its figure by a tenth, so each path has many ports, one after another.

    The process keeps to one processor, and so finds what the model wrote in that one's cache.
    A reading follows 128 other packets, with the model paused, on hugepages if there are any.
    COLD walks through four times the L2's size once the packets are in their mbufs; on receive
    the other cases first touch the pool.
    """
    readings: dict[tuple[str, str, str], list[float]] = {}
    agent = bed.new_agent("h1", ["taskset", "-c", _timed_cpu()], eal=_timed_eal())
    for group in [*_by_port(cases)] * PORTS:
        subjects = [Subject(bed, agent, path, group[0].setup) for path in on]
        for case, direction in ((case, each) for case in group for each in case.directions):
            for subject in subjects * TURNS:
                for number in range(-1, SAMPLES):
                    subject.prepare(case, direction, timed=True)
                    taken = subject.run(case, direction, timed=True)[1]
                    if number >= 0:
                        readings.setdefault((case.name, subject.path, direction), []).extend(taken)
        for subject in subjects:
            if subject.path == "net_ring":
                subject.port.drain()
        agent.clean_up()
    agent.close()
    return {key: statistics.median(values) for key, values in readings.items()}


def compiler() -> str:
    """Counts can be compared only between builds for which this is the same."""
    info = BUILD / "meson-info"
    comment = subprocess.check_output(["readelf", "-p", ".comment", BUILD / "librte_net_ipoib.so"],
                                      text=True)
    # The C library's start-up files name gcc even where clang has built the rest.
    names = sorted(set(re.findall(r"(GCC|clang)\b.* (\d+)\.\d+\.\d+", comment)))
    options = {each["name"]: each["value"]
               for each in json.loads((info / "intro-buildoptions.json").read_text())}
    return (f"{', '.join(map(' '.join, names))} -O{options['optimization']} on "
            f"{platform.machine()}, sanitizers: {options['b_sanitize']}")
