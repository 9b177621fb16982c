# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The instructions that flow rules add to a packet, for rule sets such as programs make."""

import ipaddress
import random
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Iterable, Optional, Sequence

from . import callgrind, cost, flow, packets
from .bed import Bed

TARGET = 150
UNUSED = -1  # In place of a number of rules: the port before it had any.
SERVICES = (22, 25, 53, 80, 111, 123, 443, 988, 2049, 3306, 5432, 6379, 8080, 9100)


@dataclass(frozen=True)
class Flow:
    peer: int
    src: str
    dst: str
    protocol: int
    sport: int
    dport: int

    def packet(self) -> bytes:
        if self.protocol == packets.TCP:
            return packets.tcp(self.src, self.dst, bytes(22), sport=self.sport, dport=self.dport)
        return packets.udp(self.src, self.dst, bytes(22), sport=self.sport, dport=self.dport)

    def ip(self, src: Optional[int] = None, dst: Optional[int] = None, **more: flow.Field) -> str:
        """An item that matches prefixes of its addresses."""
        both = f"{self.src}/{src}" if src else None, f"{self.dst}/{dst}" if dst else None
        return flow.ipv6(*both, **more) if ":" in self.src else flow.ipv4(*both, **more)

    def ports(self, sport: bool = False, dport: bool = False) -> str:
        both = self.sport if sport else None, self.dport if dport else None
        return flow.tcp(*both) if self.protocol == packets.TCP else flow.udp(*both)


def _random_flow(rand: random.Random, ipv6: bool) -> Flow:
    """Between hosts of a site that has 64 networks of 64 subnets."""
    def host() -> str:
        network, subnet = rand.randrange(64), rand.randrange(64)
        if ipv6:
            return str(ipaddress.IPv6Address(0x20010db8 << 96 | network << 80 | subnet << 64
                                             | rand.getrandbits(64)))
        return f"10.{network}.{subnet}.{rand.randrange(1, 255)}"
    return Flow(rand.randrange(cost.Setup.peers), host(), host(),
                rand.choice([packets.TCP, packets.UDP]), rand.randrange(32768, 61000),
                rand.choice(SERVICES))


# Makes the rule of a number for a flow. It is given the frame's two MACs.
Maker = Callable[[random.Random, int, Flow, tuple[bytes, bytes]], str]


def _address(rand: random.Random, number: int, one: Flow, macs: tuple[bytes, bytes]) -> str:
    """As dperf and flow_filtering make them."""
    return flow.rule([flow.eth(), one.ip(dst=128 if ":" in one.dst else 32)],
                     [flow.queue((number + 1) % 4)])


def _connection(rand: random.Random, number: int, one: Flow, macs: tuple[bytes, bytes]) -> str:
    whole = 128 if ":" in one.dst else 32
    return flow.rule([flow.ETH, one.ip(whole, whole), one.ports(True, True)],
                     [flow.mark(number), flow.COUNT])


def _megaflow(rand: random.Random, number: int, one: Flow, macs: tuple[bytes, bytes]) -> str:
    """As Open vSwitch's partial offload makes them, for a router with some port filters."""
    dst, dport = rand.choice([(24, False), (32, False), (24, True), (32, True)])
    items = [flow.eth(*macs, packets.IPV4, has_vlan=False),
             one.ip(dst=dst, proto=one.protocol, fragment=(0, 0x3fff)), one.ports(dport=dport)]
    return flow.rule(items, [flow.mark(number), flow.rss(0, 1, 2, 3)])


def _access(rand: random.Random, number: int, one: Flow, macs: tuple[bytes, bytes]) -> str:
    """An ordered list with 45 masks: five for the source, three for the destination and three
    for the protocol and port. Every fourth rule drops."""
    lengths = (32, 48, 64, 128) if ":" in one.dst else (8, 16, 24, 32)
    items = [flow.ETH, one.ip(rand.choice((0, *lengths)), rand.choice(lengths[1:]))]
    items += rand.choice([[], [one.ports()], [one.ports(dport=True)], [one.ports(dport=True)]])
    return flow.rule(items, [flow.COUNT] + [flow.DROP] * (number % 4 == 3), number)


@dataclass(frozen=True)
class RuleSet:
    name: str
    make: Maker
    ipv6: bool = False
    queues: int = 1
    rx_spread: str = "flow"


def _both(each: RuleSet) -> list[RuleSet]:
    return [each, replace(each, name=f"{each.name}, IPv6", ipv6=True)]


SETS = [
    *_both(RuleSet("Connections: MARK, COUNT", _connection)),
    *_both(RuleSet("Access list: COUNT, DROP", _access)),
    *_both(RuleSet("Addresses: QUEUE", _address, queues=4)),
    RuleSet("Open vSwitch: MARK, RSS", _megaflow, queues=4),
    RuleSet("Addresses: QUEUE, rx_spread=peer", _address, queues=4, rx_spread="peer"),
]

# By the name of the set, its number of rules, and "hits" or "others".
Added = dict[tuple[str, int, str], float]


def flows_for(each: RuleSet, count: int) -> list[Flow]:
    rand = random.Random(1)
    return [_random_flow(rand, each.ipv6) for _ in range(count)]


def rules_for(each: RuleSet, count: int, to: bytes = b"", peers: Sequence[bytes] = ()) -> list[str]:
    """A rule for each of flows_for(). The MACs matter only to a set that matches them."""
    rand = random.Random(2)
    return [each.make(rand, number, one, (to, peers[one.peer] if peers else b""))
            for number, one in enumerate(flows_for(each, count))]


class _Subject(cost.Subject):
    def add_rules(self, each: RuleSet, count: int) -> None:
        flow.create_all(self.port, rules_for(each, count, self.port.mac, self._to))

    def receive(self, flows: Sequence[Flow], label: str) -> None:
        before = self.port.xstats()
        self._inject(self._packet(self._lids[one.peer], one.packet()) for one in flows)
        self.port.agent.call("cost_dump", label="set-up")
        got = self.port.result("cost_receive", count=len(flows), queues=self.port.rx_queues)
        self.port.agent.call("cost_dump", label=label)
        dropped = (self.port.xstats() - before)["rx_drop_by_rule"]
        assert got + dropped == len(flows), self._trouble()


def added(bed: Bed, sets: Iterable[RuleSet], counts: Sequence[int], path: str,
          keep: Optional[Path] = None) -> Added:
    """"hits" are flows that rules were made for. "others" are any of the site's, and mostly miss.
    Both are compared with such traffic before the first rule, by the least of a few samples.
    The count 0 is added, for the port once its rules are gone."""
    labels: dict[tuple[str, int, str], list[str]] = {}
    with tempfile.TemporaryDirectory() as folder:
        out_file = (keep or Path(folder)) / "callgrind.out"
        agent = bed.new_agent("h1", callgrind.prefix(["measured_rx_burst*"], out_file))
        shape = subject = None
        for number, each in enumerate(sets):
            if subject is None or shape != (each.queues, each.rx_spread):
                agent.clean_up()
                shape, bed.devargs["rx_spread"] = (each.queues, each.rx_spread), each.rx_spread
                subject = _Subject(bed, agent, path, cost.Setup(queues=each.queues))
            rand, flows = random.Random(3), flows_for(each, max(counts))
            for count in (UNUSED, *counts, 0):
                if count > 0:
                    subject.add_rules(each, count)
                for kind in ["hits"] * (count > 0) + ["others"]:
                    names = [f"{number}/{count}/{kind}/{n}" for n in range(cost.SAMPLES)]
                    labels[each.name, count, kind] = names
                    batch = [rand.choice(flows[:count]) if kind == "hits"
                             else _random_flow(rand, each.ipv6) for _ in range(cost.BATCH)]
                    for name in ["warm-up"] * (count == UNUSED) + names:
                        subject.receive(batch, name)
                flow.call(subject.port, "flush")
        agent.clean_up()
        agent.close()
        parts = callgrind.read(out_file).parts
    each_packet = {key: min(parts[name] for name in names) / cost.BATCH
                   for key, names in labels.items()}
    return {key: value - each_packet[key[0], UNUSED, "others"]
            for key, value in each_packet.items() if key[1] != UNUSED}
