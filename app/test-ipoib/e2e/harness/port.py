# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""An ethdev port of an agent."""

import enum
import os
import time
from dataclasses import dataclass
from typing import Any, Callable, Optional, Sequence, Union

from . import eal, packets
from .agent import TIMEOUT, Agent, Counts, Job, Pool, Reply
from .netns import Namespace
from .wait import wait_for

# The most mbufs of a pool that a receive ring keeps at hand, with bursts of up to 32.
SPARES = 63


class RxOffload(enum.IntFlag):
    VLAN_STRIP = 1 << 0
    IPV4_CKSUM = 1 << 1
    UDP_CKSUM = 1 << 2
    TCP_CKSUM = 1 << 3
    TCP_LRO = 1 << 4
    VLAN_FILTER = 1 << 9
    SCATTER = 1 << 13
    TIMESTAMP = 1 << 14
    RSS_HASH = 1 << 19


class TxOffload(enum.IntFlag):
    IPV4_CKSUM = 1 << 1
    UDP_CKSUM = 1 << 2
    TCP_CKSUM = 1 << 3
    TCP_TSO = 1 << 5
    UDP_TSO = 1 << 6
    OUTER_IPV4_CKSUM = 1 << 7
    MULTI_SEGS = 1 << 15
    MBUF_FAST_FREE = 1 << 16


class Flag(enum.IntFlag):
    """RTE_MBUF_F_*"""

    RX_RSS_HASH = 1 << 1
    RX_FDIR = 1 << 2
    RX_L4_CKSUM_BAD = 1 << 3
    RX_IP_CKSUM_BAD = 1 << 4
    RX_IP_CKSUM_GOOD = 1 << 7
    RX_L4_CKSUM_GOOD = 1 << 8
    RX_LRO = 1 << 16
    TX_UDP_SEG = 1 << 42
    TX_TUNNEL_VXLAN = 1 << 45
    TX_TUNNEL_IPIP = 3 << 45
    TX_TCP_SEG = 1 << 50
    TX_TCP_CKSUM = 1 << 52
    TX_UDP_CKSUM = 3 << 52
    TX_IP_CKSUM = 1 << 54
    TX_IPV4 = 1 << 55
    TX_IPV6 = 1 << 56
    TX_OUTER_IP_CKSUM = 1 << 58
    TX_OUTER_IPV4 = 1 << 59
    TX_OUTER_IPV6 = 1 << 60


class Rss(enum.IntFlag):
    IPV4 = 1 << 2
    FRAG_IPV4 = 1 << 3
    IPV4_TCP = 1 << 4
    IPV4_UDP = 1 << 5
    IPV4_OTHER = 1 << 7
    IPV6 = 1 << 8
    FRAG_IPV6 = 1 << 9
    IPV6_TCP = 1 << 10
    IPV6_UDP = 1 << 11
    IPV6_OTHER = 1 << 13
    IPV6_EX = 1 << 15
    IPV6_TCP_EX = 1 << 16
    IPV6_UDP_EX = 1 << 17
    ESP = 1 << 27
    L4_DST_ONLY = 1 << 60
    L4_SRC_ONLY = 1 << 61
    L3_DST_ONLY = 1 << 62
    L3_SRC_ONLY = 1 << 63
    IP = IPV4 | FRAG_IPV4 | IPV4_OTHER | IPV6 | FRAG_IPV6 | IPV6_OTHER | IPV6_EX
    TCP = IPV4_TCP | IPV6_TCP | IPV6_TCP_EX
    UDP = IPV4_UDP | IPV6_UDP | IPV6_UDP_EX
    ALL = IPV4 | IPV4_TCP | IPV4_UDP | IPV6 | IPV6_TCP | IPV6_UDP


@dataclass(frozen=True)
class Mbuf(packets.Frame):
    """A frame with what its mbuf said."""

    queue: int
    segments: tuple[int, ...]  # their lengths
    port: int
    ol_flags: int
    packet_type: int
    rss: int
    mark: int  # -1 for none
    tso_segsz: int
    headroom: int
    private: int
    pool: str
    timestamp: int  # 0 for none


@dataclass(frozen=True)
class IpoibInfo:
    """struct rte_pmd_ipoib_info"""

    addr: bytes
    broadcast: bytes
    lid: int
    pkey: int
    datagram_mtu: int
    native: int
    connected: int


# A frame to send: bytes, or the segments of a chain.
Outgoing = Union[bytes, Sequence[bytes]]
# A port, a MAC or an IPoIB link address; or an IP group or broadcast address, as text.
Destination = Union["Port", bytes, str]


class Port:
    """Hot-plugs a port. Calls without a method here are port.call("rx_queue_stop", queue=1)."""

    pool: Pool  # set by setup(): it feeds the Rx queues, and frames to send come from it

    def __init__(self, agent: Agent, driver: str = "net_ipoib", **devargs: object) -> None:
        self.agent = agent
        self.is_ipoib = driver == "net_ipoib"
        text = (eal.devargs(devargs) if self.is_ipoib
                else ",".join(f"{key}={value}" for key, value in devargs.items()))
        self.name = agent.attach(driver, text)
        self.id = agent.devices[self.name]
        self.native = "l2=native" in text
        self.l2_len = packets.NATIVE_LEN if self.native else packets.ETHER_LEN
        self.rx_queues = 0
        self.mac = bytes.fromhex(self.call("mac")["mac"])

    def call(self, command: str, **args: Any) -> Reply:
        return self.agent.call(command, port=self.id, **args)

    def result(self, command: str, **args: Any) -> int:
        return self.agent.result(command, port=self.id, **args)

    # Set-up.

    def configure(self, rx_queues: int = 1, tx_queues: int = 1, **conf: object) -> None:
        """CONF: mtu, rx_offloads, tx_offloads, rss_hf, rss_key, lsc, rmv, rx_interrupts,
        max_lro_pkt_size."""
        self.call("configure", rx_queues=rx_queues, tx_queues=tx_queues, **conf)
        self.rx_queues = rx_queues

    def setup_rx(self, queue: int, *pools: Pool, descriptors: int = 512, **conf: object) -> None:
        """Several POOLS go into rx_mempools. CONF: deferred, free_thresh, offloads, socket."""
        self.call("rx_queue_setup", queue=queue, pools=",".join(pool.name for pool in pools),
                  descriptors=descriptors, **conf)

    def setup_tx(self, queue: int, descriptors: int = 512, **conf: object) -> None:
        self.call("tx_queue_setup", queue=queue, descriptors=descriptors, **conf)

    def setup(self, rx_queues: int = 1, tx_queues: int = 1, *, pool: Optional[Pool] = None,
              rx_descriptors: int = 512, tx_descriptors: int = 512, **conf: object) -> "Port":
        """Configures the port and all its queues. By default a net_ipoib port has an MTU of
        2044, multi-segment Tx, link interrupts, scatter if the MTU needs it, and RSS if it has
        several queues."""
        if self.is_ipoib:
            large = int(str(conf.get("mtu") or 0)) > 2044
            conf = {"mtu": 2044, "lsc": True, "tx_offloads": TxOffload.MULTI_SEGS,
                    "rx_offloads": RxOffload.SCATTER * large,
                    "rss_hf": Rss.ALL if rx_queues > 1 else None, **conf}
        self.configure(rx_queues, tx_queues, **conf)
        self.pool = pool or self.agent.pool(2047 + 2 * rx_queues * rx_descriptors
                                            + tx_queues * tx_descriptors)
        for queue in range(rx_queues):
            self.setup_rx(queue, self.pool, descriptors=rx_descriptors)
        for queue in range(tx_queues):
            self.setup_tx(queue, tx_descriptors)
        return self

    def start(self, wait: bool = True) -> "Port":
        """Waits for the link too."""
        self.call("start")
        if wait:
            self.wait_link()
        return self

    def stop(self) -> None:
        self.call("stop")

    def close(self) -> None:
        """Stops, closes and unplugs."""
        self.stop()
        self.call("close")
        self.agent.detach(self.name)

    def set_mac(self, mac: bytes) -> None:
        self.call("set_mac", mac=mac)
        self.mac = mac

    def set_mtu(self, mtu: int) -> None:
        self.call("set_mtu", mtu=mtu)

    def set_multicast_list(self, *macs: bytes) -> None:
        self.call("set_multicast_list", macs=b"".join(macs))

    # State.

    def info(self) -> Counts:
        return self.agent.counts("info", port=self.id)

    def clock(self) -> int:
        return int(self.call("clock")["ticks"])

    def link_up(self) -> bool:
        return bool(self.call("link")["up"])

    def wait_link(self, up: bool = True, timeout: float = TIMEOUT) -> None:
        wait_for(lambda: self.link_up() == up, f"the link to be {'up' if up else 'down'}", timeout)

    def events(self) -> list[str]:
        """All so far: link up, link down, reset, removed, recovering, recovered..."""
        return list(self.call("events")["events"])

    def stats(self) -> Counts:
        return self.agent.counts("stats", port=self.id)

    def xstats(self) -> Counts:
        return self.agent.counts("xstats", port=self.id)

    def wait_xstat(self, name: str, value: int = 1, poll: bool = False) -> None:
        """Waits until a counter has reached VALUE. With POLL, nothing may be received meanwhile."""
        def reached() -> bool:
            assert not (poll and (came := self.drain())), f"{came} came"
            return self.xstats()[name] >= value
        try:
            wait_for(reached, f"{name} to reach {value}")
        except TimeoutError as error:
            raise TimeoutError(f"{error}: {self.xstats().nonzero()}") from None

    # rte_pmd_ipoib.h

    def ipoib(self) -> IpoibInfo:
        reply = self.call("ipoib_info")
        fields: dict[str, Any] = {key: bytes.fromhex(value) if isinstance(value, str) else value
                                  for key, value in reply.items() if key != "ret"}
        return IpoibInfo(**fields)

    @property
    def address(self) -> bytes:
        """The port's IPoIB link address."""
        return self.ipoib().addr

    @property
    def own(self) -> bytes:
        """The link address that the application puts into ARP and ND."""
        return self.address if self.native else self.mac

    def peer_add(self, address: bytes) -> bytes:
        return bytes.fromhex(self.call("peer_add", addr=address)["mac"])

    def peer_mac(self, address: bytes) -> bytes:
        return bytes.fromhex(self.call("peer_mac", addr=address)["mac"])

    def peer_address(self, mac: bytes) -> bytes:
        return bytes.fromhex(self.call("peer_addr", mac=mac)["addr"])

    def join(self, group: str, wait: bool = True) -> None:
        self.call("group_join", ip=packets.ip_bytes(group))
        if wait:
            self.wait_joined(group)

    def leave(self, group: str) -> None:
        self.call("group_leave", ip=packets.ip_bytes(group))

    def joined(self, group: str) -> bool:
        return bool(self.result("group_joined", ip=packets.ip_bytes(group)))

    def wait_joined(self, group: str, joined: bool = True) -> None:
        wait_for(lambda: self.joined(group) == joined, f"membership of {group} to be {joined}")

    # Single frames.

    def resolve(self, to: Destination) -> bytes:
        """The link address in this port's framing. With l2=ether a peer is added if need be."""
        if isinstance(to, str):
            return packets.group_address(to) if self.native else packets.group_mac(to)
        if isinstance(to, Port):
            to = to.address if to.is_ipoib else to.mac
        return to if self.native or len(to) == 6 else self.peer_add(to)

    def frame(self, to: Destination, packet: bytes, ether_type: Optional[int] = None) -> bytes:
        if self.native:
            return packets.native(self.resolve(to), packet, ether_type)
        return packets.ether(self.resolve(to), self.mac, packet, ether_type)

    def offer(self, *frames: Outgoing, queue: int = 0, pool: Optional[Pool] = None,
              timeout: float = 0, **mbuf: object) -> int:
        """Calls the Tx burst until TIMEOUT, by default once, and returns how many it took.

        MBUF: ol_flags, tso_segsz and the header lengths, such as l2_len; prepare (call tx_prepare);
        headroom (65535 leaves no tailroom); hold (keep a reference, for held()).
        """
        text = ",".join(frame.hex() if isinstance(frame, bytes) else ".".join(map(bytes.hex, frame))
                        for frame in frames)
        return self.result("send", frames=text, queue=queue, pool=(pool or self.pool).name,
                           timeout_ms=int(1000 * timeout), **mbuf)

    def send(self, *frames: Outgoing, **options: Any) -> None:
        """Like offer(), but every frame must be taken."""
        taken = self.offer(*frames, timeout=TIMEOUT, **options)
        assert taken == len(frames), f"the port took {taken} of {len(frames)} frames"

    def send_to(self, to: Destination, *ip_packets: bytes, **options: Any) -> None:
        address = self.resolve(to)
        self.send(*(self.frame(address, packet) for packet in ip_packets), **options)

    def poll(self, count: int, timeout: float, queue: Optional[int] = None,
             **options: object) -> list[Mbuf]:
        """At most COUNT frames, from one queue or all. OPTIONS: hold (keep the mbufs), burst."""
        found = self.call("receive", count=count, timeout_ms=int(1000 * timeout), queue=queue,
                          queues=self.rx_queues if queue is None else 1, **options)["frames"]
        return [self._mbuf(*pair) for pair in zip(found[::2], found[1::2])]

    def receive(self, count: int = 1, queue: Optional[int] = None, timeout: float = TIMEOUT,
                **options: object) -> list[Mbuf]:
        """Exactly COUNT frames."""
        found = self.poll(count, timeout, queue, **options)
        if len(found) < count:
            raise TimeoutError(f"{len(found)} of {count} frames came: {self.xstats().nonzero()}")
        return found

    def drain(self, queue: Optional[int] = None) -> list[Mbuf]:
        """The frames that are there now."""
        return self.poll(1 << 30, 0, queue)

    def expect(self, wanted: Callable[[Mbuf], object], timeout: float = TIMEOUT) -> Mbuf:
        """The next frame that is WANTED; those before it are dropped."""
        deadline = time.monotonic() + timeout
        while not wanted(found := self.receive(timeout=max(deadline - time.monotonic(), 0))[0]):
            pass
        return found

    def held(self) -> list[Mbuf]:
        """What the mbufs that the application holds contain now."""
        return [self._mbuf(0, fields) for fields in self.agent.call("held")["frames"]]

    def _mbuf(self, queue: int, fields: Reply) -> Mbuf:
        broken = fields.pop("broken")
        assert not broken, f"rte_mbuf_check: {broken}"
        segments = [bytes.fromhex(segment) for segment in fields.pop("segments")]
        return Mbuf(b"".join(segments), self.native, queue, tuple(map(len, segments)), **fields)

    # Jobs. With thread=True each has an lcore of its own. Stop them before stopping the port.

    def job(self, command: str, **args: Any) -> Job:
        return Job(self.agent, self.result(command, **args))

    def generate(self, to: Destination, count: int = 0, *, size: int = 64, flows: int = 1,
                 src: str = "10.0.0.1", dst: str = "10.0.0.2", pool: Optional[Pool] = None,
                 **options: object) -> Job:
        """Sends COUNT stamped UDP packets of SIZE bytes (at least 44; 64 for IPv6), and more as
        allow() is called. Flows differ in source port. OPTIONS: queue, first_flow, thread,
        volley (send one more for each frame received), pace (send up to so many a second)."""
        udp_at = self.l2_len + (40 if ":" in src else 20)
        header = self.frame(to, packets.udp(src, dst, size=size))[:udp_at + 6] + bytes(2)
        return self.job("generate", header=header, len=self.l2_len + size, flow_offset=udp_at,
                        count=count, flows=flows, pool=(pool or self.pool).name, **options)

    def sink(self, queue: Optional[int] = None, **options: object) -> Job:
        """Counts a generator's packets, bytes, flows; corrupt, reordered, skipped; and other
        frames. OPTIONS: hold, thread."""
        return self.job("sink", queue=queue, queues=self.rx_queues if queue is None else 1,
                        **options)

    def echo(self, queue: int = 0, **options: object) -> Job:
        """Sends unicast IP back, with its link and IP addresses swapped. With interrupts=True
        it has a thread, which sleeps on the queue's interrupt and counts its wakeups."""
        return self.job("echo", queue=queue, native=self.native, **options)

    def bridge(self, namespace: Namespace, *addresses: str, interface: str = "ib0") -> Job:
        """Puts the namespace's stack behind the port, through a TAP with its MAC and MTU."""
        tap = namespace.tap(interface)
        try:
            job = self.job("bridge", descriptor=tap, queues=self.rx_queues, pool=self.pool.name)
        finally:
            os.close(tap)
        namespace.configure(interface, *addresses, mac=self.mac, mtu=self.result("mtu"))
        return job


def bond(*members: Port, **devargs: object) -> Port:
    """An active-backup bond that has its members and is not set up further."""
    key = eal.bonding("member=")
    devargs[key.rstrip("=")] = f",{key}".join(member.name for member in members)
    made = Port(members[0].agent, "net_bonding", mode=1, **devargs)
    made.configure()
    made.mac = bytes.fromhex(made.call("mac")["mac"])
    return made


def pump(generator: Job, sinks: Union[Job, Sequence[Job]], count: int, window: int = 256) -> Counts:
    """Sends COUNT more packets with at most WINDOW under way, since UD drops what finds no
    buffer. All must arrive intact and in order. Returns the sinks' totals."""
    jobs = [sinks] if isinstance(sinks, Job) else sinks

    def totals() -> Counts:
        each = [job.counts() for job in jobs]
        return Counts((name, sum(counts[name] for counts in each)) for name in each[0])

    before = totals()
    expected = before["packets"]
    for done in range(0, count, window):
        generator.allow(min(window, count - done))
        expected += min(window, count - done)
        if len(jobs) == 1:
            jobs[0].wait(expected)
        else:
            wait_for(lambda: totals()["packets"] >= expected, f"{expected} packets")
    after = totals()
    change = after - before
    assert change["packets"] == count, after
    assert not change["corrupt"] + change["reordered"] + change["skipped"], after
    return after
