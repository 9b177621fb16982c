# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""usage: iblab kernel HOST start [--cpus=N]
       iblab kernel HOST status
       iblab kernel HOST up|down|hide INTERFACE
       iblab kernel HOST address INTERFACE IPV4/LENGTH
       iblab kernel HOST join|leave INTERFACE IPV4
       iblab kernel HOST child INTERFACE PKEY
"""

import ipaddress
import re
import sys
import time
from dataclasses import dataclass

import channel
import hosts
from channel import GuestError

SETTLE_SECONDS = 60
# ib_ipoib asks again for ever, so a group that has been refused this often is taken to stay so.
REFUSALS = 3

# Prints each interface, then the multicast addresses that the IP stack wants on them.
LIST = """
list='cd /sys/class/net; for i in ib*; do [ ! -e $i ] || {
    read flags <$i/flags; read state <$i/operstate; read all <$i/broadcast
    read address <$i/address; echo link $i $flags $state $all $address; }; done
    cat /proc/net/dev_mcast'
eval "$list"
[ ! -e /run/netns/hidden ] || ip netns exec hidden sh -c "$list"
"""


@dataclass
class Interface:
    name: str
    up: bool
    carrier: bool
    pkey: int
    qpn: int
    wanted: set[bytes]  # the ends of MGIDs, after the P_Key
    groups: dict[ipaddress.IPv6Address, int]

    def has_its_groups(self) -> bool:
        attached = {mgid.packed[6:] for mgid in self.groups}
        broadcast = bytes(6) + b"\xff" * 4
        return attached == (self.wanted | {broadcast} if self.up else set())


def _interfaces(host: str) -> list[Interface]:
    lines = [line.split() for line in channel.shell(host, LIST).splitlines()]
    ports = {ipaddress.IPv6Address(gid).packed[8:]: iblab_name for iblab_name, gid
             in re.findall(r"^(\S+) .* gid=(\S+)", hosts.iblab("status"), re.M)}
    found = []
    for _, name, flags, state, broadcast, text in (line for line in lines if line[0] == "link"):
        address = bytes.fromhex(text.replace(":", ""))
        qpn = int.from_bytes(address[1:4], "big")
        attached = re.findall(rf"number={qpn:#x} mgid=(\S+) packets=(\d+)",
                              hosts.iblab("objects", ports[address[12:]], "kernel"))
        found.append(Interface(
            name, bool(int(flags, 0) & 1), state == "up",
            int("".join(broadcast.split(":")[8:10]), 16), qpn,
            {bytes.fromhex(line[4])[10:] for line in lines
             if line[0] != "link" and line[1] == name},
            {ipaddress.IPv6Address(mgid): int(packets) for mgid, packets in attached}))
    return found


def _requests(host: str) -> tuple[int, int]:
    """How many joins and leaves the host has sent, and how many were answered."""
    text = "".join(hosts.iblab("counters", f"{host}:{index}") for index in hosts.adapters(host))
    sent, answered = (sum(map(int, re.findall(rf"mad_{way}\.03\.\w+\.0038 (\d+)", text)))
                      for way in ("tx", "rx"))
    return sent, answered


def _change(host: str, name: str, script: str) -> None:
    """Runs SCRIPT, and waits until the interface has its groups and the SA has gone quiet."""
    if not re.fullmatch(r"ib[\w.]*", name, re.ASCII):
        raise GuestError(f"{name}: no such interface")
    first = last = _requests(host)
    channel.shell(host, f"[ -e /sys/class/net/{name} ] || "
                        f"{{ echo {name}: no such interface; exit 1; }}\n{script}")
    deadline = time.monotonic() + SETTLE_SECONDS
    while time.monotonic() < deadline and re.search(
            rf"^{host}:\d+ \S+ state=active", hosts.iblab("status"), re.M):
        interface, = (each for each in _interfaces(host) if each.name == name)
        now = _requests(host)
        sent, answered = now[0] - first[0], now[1] - first[1]
        if interface.has_its_groups():
            if now == last and answered >= sent and interface.carrier == interface.up:
                return
        elif not interface.groups and (sent >= REFUSALS or not _has_partition(host, interface)):
            return
        last = now


def _has_partition(host: str, interface: Interface) -> bool:
    tables = "".join(re.findall(rf"^{host}:.*", hosts.iblab("status"), re.M))
    return any(f"{interface.pkey & 0x7fff | member:#06x}" in tables for member in (0, 0x8000))


def _start(host: str, cpus: int) -> None:
    if hosts.is_running(host):
        raise GuestError(f"the kernel of {host} runs already")
    if not hosts.adapters(host):
        raise GuestError(f"no host '{host}' with an InfiniBand adapter: 'iblab status' lists them")
    hosts.start([host], cpus=cpus)
    # A link-local address is then of use at once.
    channel.shell(host, "for each in /proc/sys/net/ipv6/conf/*/accept_dad; do echo 0 >$each; done")


def _status(host: str) -> None:
    for each in _interfaces(host):
        print(f"{each.name} up={each.up:d} carrier={each.carrier:d} pkey={each.pkey:#x} "
              f"qpn={each.qpn:#x}")
        for mgid, packets in each.groups.items():
            print(f"{each.name} mgid={mgid} packets={packets}")


def _run(words: list[str]) -> None:
    """Raises ValueError for wrong usage."""
    match words:
        case [host, "start"]:
            _start(host, 2)
        case [host, "start", option] if re.fullmatch("--cpus=[1-8]", option):
            _start(host, int(option[-1]))
        case [host, "status"]:
            _status(host)
        case [host, "up" | "down" as state, name]:
            _change(host, name, f"ip link set {name} {state}")
        case [host, "hide", name]:
            _change(host, name, f"""
                [ -e /run/netns/hidden ] || ip netns add hidden
                state=$(ip -brief link show {name} up); ip link set {name} netns hidden
                [ -z "$state" ] || ip -n hidden link set {name} up""")
        case [host, "address", name, prefix] if "/" in prefix:
            _change(host, name, f"ip -4 address flush dev {name}; "
                                f"ip address add {ipaddress.IPv4Interface(prefix)} dev {name}")
        case [host, "join" | "leave" as verb, name, group] if \
                ipaddress.IPv4Address(group).is_multicast:
            _change(host, name, f"ip address {'add' if verb == 'join' else 'delete'} {group}/32 "
                                f"dev {name} autojoin")
        case [host, "child", name, pkey] if 0 < int(pkey, 0) <= 0xffff and int(pkey, 0) != 0x8000:
            _change(host, name, f"ip link add link {name} name {name}.{int(pkey, 0) | 0x8000:04x} "
                                f"type ipoib pkey {int(pkey, 0):#x}")
        case _:
            raise ValueError


def main(words: list[str]) -> int:
    try:
        _run(words)
    except ValueError:
        print(__doc__, end="", file=sys.stderr)
        return 2
    return 0
