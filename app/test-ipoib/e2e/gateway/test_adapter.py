# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The router on IPoIB ports whose adapter fails, and on partitions with a small MTU."""

import pytest

from harness import eal, packets
from harness.bed import Site
from harness.netns import Namespace
from harness.packets import udp
from harness.router import Router
from harness.wait import wait_for

PARTITIONS = "Default=0x7fff,ipoib: ALL=full;\nSmall=0x1,ipoib,mtu=3: ALL=full;"
ROUTER_MAC = packets.mac("02:00:00:00:00:01")
full = pytest.mark.full


@pytest.fixture(scope="module")
def site():
    with Site(hosts=3, adapters=2, partitions=PARTITIONS) as made:
        yield made


def host(bed, name, net, **devargs):
    """A node whose driver does ARP and ND for it, and sends to the router."""
    devargs.setdefault("ip", [f"10.{net}.0.2", f"2001:db8:{net + 1}::2"])
    return bed.port(name, ibdev="mlx5_0",
                    peer=[f"{ROUTER_MAC.hex(':')}@10.{net}.0.1",
                          f"02:00:00:00:00:06@2001:db8:{net + 1}::1"], **devargs)


def addresses(*ports):
    return [option for net, port in enumerate(ports) for option in (
        f"--addr={port},10.{net}.0.1/16", f"--addr={port},2001:db8:{net + 1}::1/64")]


def send(sender, packet):
    sender.send_to(ROUTER_MAC if packet[0] >> 4 == 4 else packets.mac("02:00:00:00:00:06"), packet)


def wait_until_crosses(sender, receiver, src, dst):
    def crossed():
        send(sender, udp(src, dst, b"across"))
        sender.poll(64, 0.01)
        return any(m.packet.endswith(b"across") for m in receiver.poll(64, 0.1))

    receiver.drain()
    wait_for(crossed, f"a packet to reach {dst}")


def wait_until_all_cross(near, far):
    for ends in ("10.0.0.2", "10.1.0.2"), ("2001:db8:1::2", "2001:db8:2::2"):
        wait_until_crosses(near, far, *ends)
        wait_until_crosses(far, near, *reversed(ends))


def answers(node, net):
    send(node, packets.echo_request(f"10.{net}.0.2", f"10.{net}.0.1", b"there"))
    return any(m.packet.endswith(b"there") for m in node.poll(64, 0.1))


@pytest.mark.parametrize("l2, lcores, kernel", [
    ("native", 2, False), pytest.param("ether", 1, False, marks=full),
    pytest.param("native", 1, True, marks=full), pytest.param("ether", 2, True, marks=full)])
def test_it_recovers_from_each_fault_while_its_other_port_goes_on(bed, l2, lcores, kernel):
    near, far = host(bed, "h2", 0), host(bed, "h3", 1)
    with Namespace() as namespace, Router(
            [*namespace.prefix, *bed.lab.prefix("h1")],
            [eal.vdev(n, ibdev=f"mlx5_{n}", l2=l2) for n in range(2)],
            [*(["--kernel"] if kernel else addresses(0, 1)), "--interrupts"],
            lcores=lcores) as router:
        for net in range(2 * kernel):
            namespace.configure(f"gw{net}", f"10.{net}.0.1/16", f"2001:db8:{net + 1}::1/64")
        wait_until_all_cross(near, far)
        for fault in "cq-overrun", "fatal", "remove":
            printed = len(router.output())
            bed.lab.fault("h1", fault)
            router.expect("port 0: link down", printed)
            wait_for(lambda: answers(far, 1), "the other port to answer")
            if fault != "cq-overrun":
                bed.lab.fault("h1", "restore")
            router.expect("port 0: net_ipoib0 is back(.|\n)*port 0: link up, MTU 2044", printed)
            wait_until_all_cross(near, far)
        assert "port 1: link down" not in router.output()
        assert "has no interrupt" not in router.output()
        assert router.counters()["adapter_faults"] == 3


def test_it_takes_no_other_adapter_and_exits_if_its_own_stays_away(bed):
    with Router(bed.lab.prefix("h1"), [eal.vdev(l2="native")],
                [*addresses(0), "--interrupts", "--recovery-time=1"]) as router:
        bed.lab.fault("h1", "remove")
        try:
            router.expect("only another adapter is there(.|\n)*has not come back in 1 s")
            router.status = 1
        finally:
            bed.lab.fault("h1", "restore")


@full
def test_a_bond_gets_its_failed_member_back(bed):
    node = host(bed, "h2", 0)
    with Router(bed.lab.prefix("h1"),
                [*(eal.vdev(n, ibdev=f"mlx5_{n}") for n in range(2)),
                 eal.bonding("--vdev=net_bonding0,mode=1,member=net_ipoib0,member=net_ipoib1")],
                [*addresses(2), "--interrupts"], ports=[2]) as router:
        for number, adapter in enumerate(["h1", "h1:1"]):
            wait_for(lambda: answers(node, 0), "an answer")
            bed.lab.fault(adapter, "fatal")
            router.expect(f"net_ipoib{number} has failed")
            node.drain()
            wait_for(lambda: answers(node, 0), "an answer through the other member")
            bed.lab.fault(adapter, "restore")
            router.expect(f"net_ipoib{number} is back")


def test_a_group_too_small_for_ipv6_carries_ipv4(bed):
    # DPDK 24.11 hot-plugs no device whose arguments exceed 127 bytes.
    near, far = host(bed, "h2", 0), host(bed, "h3", 1, pkey="0x8001", mtu=1020, ip="10.1.0.2")
    with Router(bed.lab.prefix("h1"),
                [eal.vdev(0, ibdev="mlx5_0", l2="native"),
                 eal.vdev(1, ibdev="mlx5_0", l2="native", pkey="0x8001")],
                [*addresses(0, 1), "--interrupts"]) as router:
        assert "port 1: link up, MTU 1020" in router.output()
        assert "too small for IPv6" in router.output()
        wait_until_crosses(near, far, "10.0.0.2", "10.1.0.2")
        send(near, packets.ip("10.0.0.2", "10.1.0.2", 253, bytes(1200), fragment=0))
        far.expect(lambda m: len(m.packet) == 1020)
        send(near, udp("10.0.0.2", "10.1.0.2", size=1021))
        near.expect(lambda m: m.packet[20:22] == b"\3\4" and m.packet[26:28] == b"\3\xfc")
        send(near, udp("2001:db8:1::2", "2001:db8:2::2"))
        near.expect(lambda m: m.ether_type == packets.IPV6 and m.packet[40:42] == b"\1\0")
