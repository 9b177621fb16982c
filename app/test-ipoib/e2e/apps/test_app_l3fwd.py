# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""DPDK's l3fwd and l3fwd-power, which know no ARP, route between two Linux hosts."""

import pytest

from harness import apps, eal
from harness.wait import wait_for

# l3fwd-power has these two IPv4 routes built in.
NETS = [("1.1.1.", "2001:db8:1::"), ("2.1.1.", "2001:db8:2::")]
FAR = "198.51.100.7"
NEXT_HOP = "02:00:00:00:aa:01"


def ports(**second):
    return [eal.vdev(n, ip=[f"{v4}1", f"{v6}1"], **(second if n else {}))
            for n, (v4, v6) in enumerate(NETS)]


@pytest.fixture
def ends(linux):
    for host, (v4, v6), (other4, other6) in zip(linux, NETS, reversed(NETS)):
        host.add_addresses(f"{v4}10/24", f"{v6}10/64")
        host.ip(f"route replace {other4}0/24 via {v4}1", f"route replace {other6}/64 via {v6}1")
    return linux


def l3fwd(bed, folder, vdevs, *options, config="(0,0,0),(1,0,0)", lcores=1):
    (folder / "v4").write_text(f"R1.1.1.0/24 0\nR2.1.1.0/24 1\nR{FAR}/32 1\n")
    (folder / "v6").write_text("".join(f"R2001:0db8:000{n + 1}{':0000' * 5}/64 {n}\n"
                                       for n in range(2)))
    return apps.example(bed, "h1", "l3fwd", vdevs,
                        ["-p3", f"--config={config}", f"--rule_ipv4={folder}/v4",
                         f"--rule_ipv6={folder}/v6", *options], "entering main loop", lcores)


@pytest.mark.parametrize("options", [
    pytest.param([], id="lpm"),
    pytest.param(["--lookup=fib"], id="fib", marks=pytest.mark.full),
    pytest.param(["-P", "--parse-ptype"], id="promiscuous", marks=pytest.mark.full)])
def test_l3fwd_routes_ipv4_and_ipv6(subnet, ends, tmp_path, options):
    l1, l2 = ends
    with l3fwd(subnet, tmp_path, ports(), *options), l2.serve():
        for address in ("2.1.1.10", "2001:db8:2::10"):
            l1.ping(address, sizes=[0, 1400])
        l1.send_udp("2.1.1.10", 1400)
        assert l1.neighbour("1.1.1.1")[4:] == subnet.lab.gid("h1")
        assert l1.neighbour("2.1.1.10") is None


def test_l3fwd_reaches_a_pinned_next_hop_over_two_queues(subnet, ends, tmp_path):
    l1, l2 = ends
    l1.ip(f"route add {FAR} via 1.1.1.1")
    l2.ip("link set lo up", f"address add {FAR}/32 dev lo")
    with l3fwd(subnet, tmp_path, ports(peer=f"{NEXT_HOP}@2.1.1.10"), f"--eth-dest=1,{NEXT_HOP}",
               "--max-pkt-len=2058", config="(0,0,0),(0,1,1),(1,0,0),(1,1,1)", lcores=2), \
            l2.serve():
        l1.ping(FAR, sizes=[2016])
        l1.send_tcp(FAR, *[50_000] * 4)


def test_l3fwd_power_sleeps_and_is_woken_by_packets(subnet, ends):
    l1, _ = ends
    with apps.example(subnet, "h1", "l3fwd-power", ports(),
                      ["-p3", "--config=(0,0,0),(1,0,0)", "--interrupt-only"],
                      "entering main interrupt loop") as program:
        def woken():
            l1.ping("2.1.1.10", count=3)
            return all(f"waked up from rx interrupt on port {n}" in program.output for n in (0, 1))
        wait_for(woken, "an interrupt on each port")
        assert "RX interrupt won't enable" not in program.output
