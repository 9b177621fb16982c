# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The instructions per packet that flow rules add, and the time that it takes to make them."""

import re
import subprocess
import sys
import tempfile

from harness import callgrind, cost, flow, flow_cost
from harness.bed import Bed, Site
from harness.paths import BUILD

COUNTS = (1, 10, 100, 1000)
KINDS = ("hits", "others")
LIBRARIES = [str(BUILD / "app/test-ipoib/bench/ipoib-flow-bench"),
             "--no-huge", "--no-pci", "--no-shconf", "--no-telemetry", "-m", "512", "--"]


def key(packet: bytes, ipv6: bool) -> bytes:
    """Its protocol, addresses and ports."""
    return (packet[6:7] + bytes(3) + packet[8:44]) if ipv6 else (
        packet[9:10] + bytes(3) + packet[12:24])


def key_and_mask(rule: str, ipv6: bool) -> list[bytes]:
    """Of a rule for an IP header, and perhaps for the one after it."""
    ip, *l4 = (each.split(":") for each in rule.split("/")[1].split(",")[1:])
    found = []
    for field, protocol in (1, 6 if l4 and l4[0][0] == flow.TCP else 17), (3, 255):
        headers = bytearray.fromhex(ip[field])[:40 if ipv6 else 20]
        headers += bytes.fromhex(l4[0][field]) if l4 else bytes(4)
        headers[6 if ipv6 else 9] = protocol * bool(l4)
        found.append(key(headers, ipv6))
    return found


def libraries(each: flow_cost.RuleSet, count: int) -> tuple[float, float, float]:
    """The instructions of a lookup in rte_acl and in one rte_hash, and rte_acl's milliseconds for
    a build, which it needs after each change."""
    with tempfile.NamedTemporaryFile("w") as file:
        for rule, one in zip(flow_cost.rules_for(each, count), flow_cost.flows_for(each, count)):
            line = b"".join([*key_and_mask(rule, each.ipv6), key(one.packet(), each.ipv6)])
            print(line.hex(" ", 4), file=file, flush=True)
        command = [*LIBRARIES, "10" if each.ipv6 else "4", file.name]
        parts = callgrind.profile(command, ["rte_acl_classify", "rte_hash_lookup_bulk"]).parts
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return (parts["rte_acl"] / count, parts["rte_hash"] / count,
            float(re.findall(r"^build (\d+)", output, re.M)[0]) / 1000)


def creation(bed: Bed, count: int) -> float:
    """Microseconds for each rule."""
    port = bed.port("h1")
    rules = (flow.rule([flow.ipv4(dst=(10 << 24) + n), flow.tcp(dport=80)], [flow.mark(n)])
             for n in range(count))
    taken = flow.call(port, "create", rules=";".join(rules))["microseconds"]
    port.close()
    return float(taken / count)


def main() -> int:
    with Site(hosts=1, partitions=cost.PARTITIONS) as site, Bed(site, quiet=True) as bed:
        times = {count: creation(bed, count) for count in (1024, 8192, 65536)}
        added = flow_cost.added(bed, flow_cost.SETS, COUNTS, cost.paths()[0])

    print(f"Instructions that rules add to a packet (at most {flow_cost.TARGET}), for flows that "
          "they were made for / for other flows")
    print(f"{'Rules':34}" + "".join(f"{count:12}" for count in COUNTS) + "   All gone")
    for each in flow_cost.SETS:
        cells = [[added[each.name, count, kind] for kind in KINDS] for count in COUNTS]
        print(f"{each.name:34}" + "".join(f"{hits:6.0f} /{others:4.0f}" for hits, others in cells)
              + f"{round(added[each.name, 0, 'others']):11}"
              + "  MISSED" * (max(max(cell) for cell in cells) > flow_cost.TARGET))
    for count, each_rule in times.items():
        print(f"Making {count} rules one by one: {each_rule:.1f} microseconds each")
    print(f"{f'Lookups alone, {COUNTS[-1]} rules':34}rte_acl  rte_hash, a mask  rte_acl's build")
    for each in flow_cost.SETS[:4]:
        acl, one_mask, build = libraries(each, COUNTS[-1])
        print(f"{each.name:34}{acl:7.0f}{one_mask:18.0f}{build:14.0f} ms")
    return max(added.values()) > flow_cost.TARGET


if __name__ == "__main__":
    sys.exit(main())
