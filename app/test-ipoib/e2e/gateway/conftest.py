# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The router between two Ethernet cables, at whose far ends a test writes and reads frames."""

import socket
import struct
from contextlib import ExitStack, contextmanager

import pytest

from harness import packets
from harness.netns import Namespace
from harness.router import Router, listen_on
from harness.wait import wait_for

SOL_PACKET, PACKET_AUXDATA, TP_STATUS_VLAN_VALID = 263, 8, 0x10
MARK = "100.64.0.1"
LENGTHS = (4, 16), (6, 64)
BATCH = 64  # frames that neither the port's ring nor a socket can lose


class Cable:
    """The far end of port NUMBER, whose subnets are 10.NUMBER/16 and 2001:db8:NUMBER::/64."""

    def __init__(self, namespace, number):
        self.number = number
        self.mac = bytes([2, 0, 0, 0, number, 2])
        self.router_mac = bytes([2, 0, 0, 0, number, 1])
        self.vdev = f"--vdev=net_tap{number},iface=tap{number},mac={self.router_mac.hex(':')}"
        # Made before the router starts, so that the socket sees its very first frame.
        namespace.ip(f"tuntap add tap{number} mode tap pi multi_queue", f"link set tap{number} up")
        self.socket = listen_on(namespace, f"tap{number}")
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 22)
        self.socket.setsockopt(SOL_PACKET, PACKET_AUXDATA, 1)

    def address(self, version, host=2):
        if version == 4:
            return f"10.{self.number}.{host >> 8}.{host & 255}"
        return packets.ip_text(packets.ip_bytes(f"2001:db8:{self.number}::{host:x}"))

    def send(self, *sent, to=None, mac=None, tags=()):
        for packet in sent:
            frame = packets.ether(to or self.router_mac, mac or self.mac, packet)
            self.socket.send(frame[:12] + b"".join(struct.pack(">HH", 0x8100, tag) for tag in tags)
                             + frame[12:])

    def read(self):
        """The next frame, with the VLAN tag that the kernel has taken off."""
        frame, [(_, _, extra)], _, _ = self.socket.recvmsg(1 << 16, 64)
        status, tag = struct.unpack("I12xH2x", extra)
        if status & TP_STATUS_VLAN_VALID:
            return frame[:12] + struct.pack(">HH", 0x8100, tag) + frame[12:]
        return frame

    def receive(self, wanted=lambda frame: True):
        """The next frame that is WANTED, announcements aside."""
        while is_announcement(frame := self.read()) or not wanted(frame):
            pass
        return frame

    def settle(self):
        """The frames that come before the answer to an ARP probe, which teaches nothing."""
        self.send(packets.arp(1, self.mac, "0.0.0.0", self.address(4, 1)))
        frames = []
        while not is_barrier(frame := self.receive()):
            frames.append(frame)
        return frames

    def introduce(self, version, host=2, mac=None):
        """Asks for the router's link address, and so makes a host known."""
        own, router, mac = self.address(version, host), self.address(version, 1), mac or self.mac
        self.send(packets.arp(1, mac, own, router) if version == 4
                  else packets.solicitation(mac, own, router), mac=mac)


def is_barrier(frame):
    return frame[12:14] == b"\x08\x06" and frame[38:42] == bytes(4)


def is_announcement(frame):
    if frame[12:14] == b"\x81\0":
        frame = frame[:12] + frame[16:]
    if frame[12:14] == b"\x08\x06":
        return frame[28:32] == frame[38:42]
    return frame[:6] in (packets.group_mac("ff02::1"), packets.group_mac("ff02::16"))


class Rig:
    """Host 2 of each cable is known to the router."""

    def __init__(self, router, cables, files, namespace):
        self.namespace = namespace
        self.router = router
        self.a, self.b = cables
        self.files = files

    def introduce(self):
        for cable in self.a, self.b:
            cable.introduce(4)
            cable.introduce(6)
        self.settle()

    def settle(self):
        """The frames on each cable, once the router has dealt with all that was sent."""
        found = {self.a: [], self.b: []}
        for cable in self.a, self.b, self.a:
            found[cable] += cable.settle()
        return found[self.a], found[self.b]

    def exchange(self, *sent):
        """Sends on cable A. Returns the packets that came back, and those that crossed."""
        back, crossed = [], []
        for start in range(0, len(sent), BATCH):
            self.a.send(*sent[start:start + BATCH])
            for found, frames in zip((back, crossed), self.settle()):
                found += [frame[14:] for frame in frames]
        return back, crossed

    def load(self, rules4="#", rules6="#"):
        self.files[4].write_text(rules4)
        self.files[6].write_text(rules6)
        return self.router.reload()

    def route(self, address):
        return self.router.ask(f"/l3fwd/route,{address}")["route"]

    def ip(self, *lines):
        """Changes the kernel's tables, and returns once the router's lcores have followed."""
        self.namespace.ip(*lines, f"route add blackhole {MARK}")
        # The router finishes with one batch of messages before it reads the next.
        wait_for(lambda: self.route(MARK).startswith(f"R{MARK}/32"), "the router to follow")
        self.namespace.ip(f"route delete blackhole {MARK}")
        wait_for(lambda: not self.route(MARK).startswith(f"R{MARK}/32"), "the router to follow")

    def give_addresses(self):
        self.ip(*(f"address replace {cable.address(version, 1)}/{length} dev gw{cable.number}"
                  for cable in (self.a, self.b) for version, length in LENGTHS))


@contextmanager
def start_rig(folder, *options, introduce=True, prefix=(), **keywords):
    files = {version: folder / f"rules{version}" for version in (4, 6)}
    for path in files.values():
        path.write_text("#")
    with Namespace() as namespace:
        namespace.sysctl("net.ipv6.conf.default.disable_ipv6", 1)
        cables = Cable(namespace, 0), Cable(namespace, 1)
        namespace.sysctl("net.ipv6.conf.default.disable_ipv6", 0)
        tables = [] if "--kernel" in options else [
            *(f"--addr={cable.number},{cable.address(version, 1)}/{length}"
              for cable in cables for version, length in LENGTHS),
            f"--rule_ipv4={files[4]}", f"--rule_ipv6={files[6]}"]
        with cables[0].socket, cables[1].socket, Router(
                [*namespace.prefix, *prefix], [cable.vdev for cable in cables],
                [*tables, "--mtu=1,1400", "--interrupts", *options], **keywords) as router:
            made = Rig(router, cables, files, namespace)
            if not tables:
                for cable in cables:
                    wait_for(lambda: " state UP " in namespace.ip(f"link show gw{cable.number}"),
                             "the carrier")
                    # The kernel's own probes would come between the frames that a test expects.
                    namespace.ip(*(f"ntable change name {name} dev gw{cable.number} "
                                   "delay_probe 3600000" for name in ("arp_cache", "ndisc_cache")))
                made.give_addresses()
            if introduce:
                made.introduce()
            yield made


@pytest.fixture(scope="module")
def shared_rig(make_shared_rig):
    return make_shared_rig("--clamp-mss")


@pytest.fixture
def rig(shared_rig):
    """A router that the module's tests share. Port 0 has MTU 1500 and port 1 has 1400."""
    shared_rig.settle()
    return shared_rig


@pytest.fixture(scope="module")
def make_shared_rig(tmp_path_factory):
    """Starts a router for a module's tests, with further options."""
    with ExitStack() as stack:
        yield lambda *options, **keywords: stack.enter_context(start_rig(
            tmp_path_factory.mktemp("rig"), "--neighbour-time=3600", *options, **keywords))


@pytest.fixture
def make_rig(tmp_path):
    """Starts a router of the test's own, with further options."""
    with ExitStack() as stack:
        yield lambda *options, **keywords: stack.enter_context(
            start_rig(tmp_path, *options, **keywords))


@pytest.fixture(params=[4, 6], ids=["ipv4", "ipv6"])
def version(request):
    return request.param
