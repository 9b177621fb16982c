# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""rte_flow on an agent's port.

    rule = flow.create(port, [ETH, ipv4(dst="10.0.0.0/8"), udp(dport=53)], [mark(7), queue(1)])
"""

import ipaddress
import struct
from typing import Any, Iterable, Optional, Sequence, Union

from .agent import Reply
from .port import Port

ETH, IPV4, IPV6, UDP, TCP, ICMP, ICMP6 = "ETH", "IPV4", "IPV6", "UDP", "TCP", "ICMP", "ICMP6"
DROP, FLAG, COUNT = "DROP", "FLAG", "COUNT"

# A number, an address or prefix, bytes, or a number and its mask. None matches anything.
Field = Union[None, int, str, bytes, tuple[int, int]]


def item(name: str, *fields: tuple[int, int, Field], last: bytes = b"") -> str:
    """Each of FIELDS has its offset and its length first."""
    spec, mask = bytearray(44), bytearray(44)
    for at, size, field in fields:
        bits = (1 << 8 * size) - 1
        if field is None:
            continue
        if isinstance(field, str):
            network = ipaddress.ip_interface(field)
            field = int(network.ip), int(network.netmask)
        elif isinstance(field, bytes):
            field = int.from_bytes(field, "big")
        value, bits = field if isinstance(field, tuple) else (field, bits)
        spec[at:at + size] = value.to_bytes(size, "big")
        mask[at:at + size] = bits.to_bytes(size, "big")
    return f"{name}:{spec.hex()}:{last.hex()}:{mask.hex()}"


def eth(dst: Field = None, src: Field = None, ether_type: Field = None,
        has_vlan: Optional[bool] = None) -> str:
    return item(ETH, (0, 6, dst), (6, 6, src), (12, 2, ether_type),
                (14, 1, None if has_vlan is None else (has_vlan, 1)))


def ipv4(src: Field = None, dst: Field = None, proto: Field = None, fragment: Field = None) -> str:
    return item(IPV4, (12, 4, src), (16, 4, dst), (9, 1, proto), (6, 2, fragment))


def ipv6(src: Field = None, dst: Field = None, proto: Field = None) -> str:
    return item(IPV6, (8, 16, src), (24, 16, dst), (6, 1, proto))


def udp(sport: Field = None, dport: Field = None) -> str:
    return item(UDP, (0, 2, sport), (2, 2, dport))


def tcp(sport: Field = None, dport: Field = None, flags: Field = None) -> str:
    return item(TCP, (0, 2, sport), (2, 2, dport), (13, 1, flags))


def queue(index: int) -> str:
    return f"QUEUE:{struct.pack('H', index).hex()}"


def mark(number: int) -> str:
    return f"MARK:{struct.pack('I', number).hex()}"


def rss(*queues: int, types: int = 0, key: bytes = b"", func: int = 0, level: int = 0) -> str:
    return ":".join(["RSS", struct.pack("IIQ", func, level, types).hex(), key.hex(),
                     struct.pack(f"{len(queues)}H", *queues).hex()])


def rule(items: Sequence[str], actions: Sequence[str], priority: int = 0) -> str:
    return f"{priority}/{','.join(items)}/{','.join(actions)}"


def call(port: Port, command: str, **args: Any) -> Reply:
    """A refusal raises OSError, with rte_flow's message."""
    reply = port.call(f"flow_{command}", **args)
    if "errno" in reply:
        raise OSError(reply["errno"], reply["message"])
    return reply


def create_all(port: Port, rules: Iterable[str], **attributes: int) -> list[int]:
    """ATTRIBUTES: group, ingress, egress, transfer."""
    return list(call(port, "create", rules=";".join(rules), **attributes)["flows"])


def create(port: Port, items: Sequence[str], actions: Sequence[str], priority: int = 0,
           **attributes: int) -> int:
    return create_all(port, [rule(items, actions, priority)], **attributes)[0]


def query(port: Port, handle: int, reset: bool = False) -> tuple[int, int]:
    """Its hits and bytes."""
    reply = call(port, "query", flow=handle, reset=reset)
    return reply["hits"], reply["bytes"]
