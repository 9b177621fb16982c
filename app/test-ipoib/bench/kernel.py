# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Instructions per packet of Linux and of the driver, in one guest and on the same traffic.

The guest's clock counts instructions, and all of them are charged to the packets: the kernel's,
the application's and those of other threads. A thread of the lowest priority runs a loop of known
length whenever nothing else wants to run, and only that loop is not charged. Each run first
measures a load of known length, and stops if that is off by 1%.

Both sides are saturated. The processor stands still at each doorbell until the adapter has sent
everything and filled the receive ring again, so NAPI and the bursts get full batches. The DPDK
program that only receives rings no doorbell, and sleeps when its ring is empty. A run fails if a
packet is dropped on receipt, or if a router sends fewer than it receives.

Linux has no netfilter, reverse-path filter, early demultiplexing or mitigations. GRO is off for
small packets of many flows, and limited to what the adapter can segment when routing TCP; a router
has no queueing discipline. Each of those was the cheaper choice. The model has no interrupt
moderation, so Linux defers interrupts itself, with napi_defer_hard_irqs. QEMU counts each round of
a "rep" instruction, so the guest lacks ERMS, and TCP uses MSG_ZEROCOPY and MSG_TRUNC.

Run by itself, it takes arguments: the cases whose titles contain one of them are measured.
"""

import sys
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Callable, ContextManager, Optional, Sequence

from harness import eal, packets
from harness.bed import Bed, Site
from harness.lab import Packet
from harness.linux import Background, LinuxGuest, LinuxHost, Station
from harness.paths import BUILD
from harness.wait import wait_for

PROGRAMS = BUILD / "app/test-ipoib/bench/kernel"
LINUX, DPDK, SOURCE, NEXT_HOP, STREAM_PEER = (f"10.0.0.{n}" for n in (1, 2, 11, 12, 13))
FAR, NEXT_HOP_MAC = "10.253.0.0/16", "02:00:00:00:00:0c"
SMALL = 50  # the IP packet of a 64-byte frame
IMIX = [SMALL] * 7 + [576] * 4 + [1500]
MSS = 2004
TARGET = 14
# Millions of instructions to watch: tens of thousands of packets for either side.
WINDOWS = {LINUX: 80, DPDK: 20}
# The load gives way to the commands that measure it.
NICE = ["nice", "-n", "10"]
# Linux's settings. Each case names those that make it cheaper than the first line does.
USUAL = "ethtool -K ib0 gro on; tc qdisc replace dev ib0 root pfifo_fast"
NO_GRO = "ethtool -K ib0 gro off"
NO_QUEUE = "tc qdisc replace dev ib0 root noqueue"
# Beyond 17 segments GRO makes a list, which the adapter cannot segment.
SHORT_GRO, LONG_GRO = (f"ip link set ib0 gro_max_size {size}" for size in (16 * 2044, 65536))

Traffic = Callable[[str], list[bytes]]


def routed(sizes: Sequence[int]) -> Traffic:
    return lambda _: [packets.udp(SOURCE, f"10.253.{n % 64}.1", sport=1024 + n % 64,
                                  size=sizes[n * 5 % len(sizes)]) for n in range(768)]


def datagrams(flows: int) -> Traffic:
    return lambda to: [packets.udp(SOURCE, to, sport=1024 + n % flows, size=SMALL)
                       for n in range(1024)]


def stream(to: str) -> list[bytes]:
    return [packets.tcp(SOURCE, to, packets.pattern(MSS), seq=1 + n * MSS, ident=n)
            for n in range(512)]


@dataclass(frozen=True)
class Case:
    title: str
    job: str  # route, or what both programs call it
    traffic: Optional[Traffic] = None
    settings: Sequence[str] = ()


CASES = [
    Case("Route 64-byte frames", "route", routed([SMALL]), (NO_GRO, NO_QUEUE)),
    Case("Route IMIX", "route", routed(IMIX), (NO_GRO, NO_QUEUE)),
    Case("Receive small UDP, 64 flows", "receive-udp", datagrams(64), (NO_GRO,)),
    Case("Receive small UDP, one flow, UDP GRO", "receive-trains", datagrams(1)),
    Case("Send small UDP", "send-udp"),
    Case("Send small UDP, UDP GSO", "send-trains"),
    Case("Route bulk TCP", "route", lambda _: stream("10.253.0.1"), (SHORT_GRO, NO_QUEUE)),
    Case("Receive bulk TCP", "receive-tcp", stream, (LONG_GRO,)),
    Case("Send bulk TCP", "send-tcp"),
]


class Bench:
    """The guest, a port whose address the flood has, one that is the next hop, and a TCP peer."""

    def __init__(self, bed: Bed, linux: LinuxHost) -> None:
        self.lab, self.linux = bed.lab, linux
        self.source = bed.port("h1", l2="native")
        self.next_hop = bed.port("h2", ip=NEXT_HOP)
        self.peer = Station(bed.stack(bed.port("h3"), f"{STREAM_PEER}/24").prefix, "ib0")
        for host in "h2", "h3", linux.name:
            self.lab.set(host, rx_patience_ms=1000)
        self.lab.set(linux.name, lockstep=1)
        self.sink = self.next_hop.sink()
        linux.add_addresses(f"{LINUX}/24")
        linux.sysctl({"ipv4/ip_forward": 1, "ipv4/conf/all/send_redirects": 0,
                      "ipv4/conf/{}/send_redirects": 0, "ipv4/conf/all/rp_filter": 0,
                      "ipv4/conf/{}/rp_filter": 0, "ipv4/ip_early_demux": 0})
        linux.sh(f"ip route add {FAR} via {NEXT_HOP}")
        # The model has no interrupt moderation, so Linux gets its own: 100,000 instructions.
        linux.sh("cd /sys/class/net/ib0; echo 2 >napi_defer_hard_irqs; "
                 "echo 100000 >gro_flush_timeout")

    def meter(self, *arguments: object) -> dict[str, int]:
        words = self.linux.run(PROGRAMS / "ipoib-bench-meter", *arguments, timeout=600).stdout
        return {name: int(value) for name, value in (word.split("=") for word in words.split())}

    def check_method(self) -> float:
        """What the meter says of a load, over that load's known length."""
        counts = self.meter(200, "known")
        return counts["busy"] / counts["known"]

    def _start_ours(self, case: Case) -> Background:
        options = [*eal.options(prefix=self.linux.prefix), *eal.ALONE]
        if case.job == "route":
            (rules := self.lab.dir / "rules").write_text(f"R{FAR} 0 {NEXT_HOP}\n")
            return self.linux.start(*NICE, BUILD / "dpdk-l3fwd-ipoib", *options,
                                    eal.vdev(l2="native"), "--", f"--addr=0,{DPDK}/24",
                                    f"--rule_ipv4={rules}", ready="link up")
        frame = self.lab.dir / case.job
        frame.write_bytes(packets.tcp(DPDK, NEXT_HOP, bytes(32 * MSS)) if "tcp" in case.job
                          else packets.udp(DPDK, NEXT_HOP, size=SMALL))
        return self.linux.start(*NICE, PROGRAMS / "ipoib-bench-loop", *options,
                                eal.vdev(ip=DPDK, peer=f"{NEXT_HOP_MAC}@{NEXT_HOP}"), "--",
                                case.job, NEXT_HOP_MAC, frame, ready="^ready")

    def _start_linux(self, case: Case, stack: ExitStack) -> list[Background]:
        def start(station: Station, job: str, address: str) -> Background:
            return stack.enter_context(station.start(*NICE, PROGRAMS / "ipoib-bench-sockets", job,
                                                     address, ready="^ready"))

        # A receiver comes before softirqs and a sender after them, so that no work ends in a drop.
        nice = {"send": 0, "route": 10, "receive": 19}[case.job.split("-")[0]]
        self.linux.sh(f"renice --priority {nice} $(pgrep ksoftirqd)")
        if case.job == "receive-tcp":
            return [start(self.linux, case.job, LINUX), start(self.peer, "send-tcp", LINUX)]
        if case.job == "send-tcp":
            return [start(self.peer, "receive-tcp", STREAM_PEER),
                    start(self.linux, case.job, STREAM_PEER)]
        if case.job == "route":
            return []
        return [start(self.linux, case.job, LINUX if case.traffic else NEXT_HOP)]

    def _flood(self, address: str, traffic: Traffic) -> ContextManager[None]:
        def answer() -> Optional[bytes]:
            self.source.send_to("255.255.255.255",
                                packets.arp(1, self.source.address, SOURCE, address))
            replies = [packets.parse_arp(frame.packet) for frame in self.source.poll(64, 1)
                       if frame.ether_type == packets.ARP]
            return next((each.sender for each in replies if each.sender_ip == address), None)
        self.source.drain()
        qpn = packets.qpn_of(wait_for(answer, f"an answer from {address}", 120))
        lid, ours = self.lab.lid(self.linux.name), self.source.ipoib()
        return self.lab.forger().flood(
            Packet(lid, qpn, packets.ipoib(packet), ours.lid, packets.qpn_of(ours.addr))
            for packet in traffic(address))

    def _drops(self) -> int:
        counters = self.lab.counters(self.linux.name)
        return (counters["rx_no_buffer"] + counters["kernel.rx_no_buffer"] + int(self.linux.sh(
            "awk '/^Udp: [0-9]/ { print $4 }' /proc/net/snmp")))

    def measure(self, case: Case, side: str) -> float:
        """Instructions per packet, on Linux or on the driver, each known by its address."""
        receives, sends = not case.job.startswith("send"), not case.job.startswith("receive")
        with ExitStack() as stack:
            running = (self._start_linux(case, stack) if side == LINUX
                       else [stack.enter_context(self._start_ours(case))])
            flooded = case.traffic is not None and (side, case.job) != (LINUX, "receive-tcp")
            if flooded and case.traffic:
                stack.enter_context(self._flood(side, case.traffic))
                self.lab.set(self.linux.name, lockstep=2)
                stack.callback(self.lab.set, self.linux.name, lockstep=1)
            if sends and (side, case.job) != (LINUX, "send-tcp"):
                arrived = self.sink.counts()["other"]
                wait_for(lambda: self.sink.counts()["other"] > arrived + 2000, "traffic", 120)
            before = self._drops()
            counts = self.meter(WINDOWS[side])
            assert self._drops() == before, f"{case.title}: packets were dropped"
            assert all(each.process.poll() is None for each in running), \
                [each.read() for each in running]
        moved = counts["received" if receives else "sent"]
        assert moved > 5000, f"{case.title}: too few packets: {counts}"
        if case.job == "route":
            assert abs(counts["sent"] / moved - 1) < 0.03, f"{case.title}: lost packets: {counts}"
        return counts["busy"] / moved

    def compare(self, case: Case) -> tuple[float, float]:
        self.linux.sh("; ".join([USUAL, *case.settings]))
        return self.measure(case, LINUX), self.measure(case, DPDK)


def main(chosen: list[str]) -> int:
    ratios = {}
    with Site(hosts=3) as site, LinuxGuest(site.lab, options=["--count-instructions"]) as guest, \
            Bed(site, quiet=True) as bed:
        # A full ring with no queue before it, outside the measurements.
        bed.expect_warnings = "asks to queue packet|re-queue packet, ret:-100|callbacks suppressed"
        bench = Bench(bed, guest.hosts[0])
        reading = bench.check_method()
        print(f"Linux {guest.kernel()}\nA loop of known length reads as {reading:.3f} of it.\n")
        assert 1 <= reading < 1.01, "the guest's clock does not count instructions"
        print(f"{'Instructions per packet':40}{'Linux':>8}{'Driver':>8}{'Ratio':>8}")
        for case in CASES:
            if not chosen or any(word in case.title for word in chosen):
                linux, ours = bench.compare(case)
                ratios[case] = linux / ours
                print(f"{case.title:40}{linux:8.0f}{ours:8.0f}{linux / ours:8.1f}", flush=True)
    if CASES[0] in ratios:
        print(f"\nRouting a small packet takes {ratios[CASES[0]]:.1f} times fewer; the target is "
              f"{TARGET}.")
    return int(ratios.get(CASES[0], TARGET) < TARGET)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
