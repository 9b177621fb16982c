# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""With --kernel: Linux is the control plane, and the router forwards as Linux would."""

import ipaddress
import json
import random
import select
import signal

import pytest

from harness import packets
from harness.packets import udp
from harness.router import Router
from harness.wait import wait_for

GATEWAYS = range(10, 14)
NETS = {4: "64.0.0.0/8", 6: "2400::/16"}
FAR = {4: "64.0.0.1", 6: "2400::1"}


@pytest.fixture(scope="module")
def shared_rig(make_shared_rig):
    return make_shared_rig("--kernel", "--vlan=1.100", memory=768)


@pytest.fixture
def rig(shared_rig):
    for version in 4, 6:
        shared_rig.namespace.run("ip", f"-{version}", "route", "flush", "proto", "boot")
        for host in GATEWAYS:
            shared_rig.b.introduce(version, host, bytes([2, 0, 0, 0, 0, host]))
    shared_rig.ip()
    shared_rig.introduce()
    return shared_rig


def via(rig, version, host):
    return f"via {rig.b.address(version, host)}"


def taken(rig, *sent):
    """The gateway that each packet goes to. None may be lost."""
    hosts = []
    for start in range(0, len(sent), 64):
        rig.a.send(*sent[start:start + 64])
        hosts += [rig.b.receive()[5] for _ in sent[start:start + 64]]
    return hosts


def gateway_of(rig, version, destination=None):
    return taken(rig, udp(rig.a.address(version), destination or FAR[version]))[0]


def flows(rig, version, count=512):
    return [udp(rig.a.address(version), FAR[version], sport=1000 + n) for n in range(count)]


def link(rig, name):
    return json.loads(rig.namespace.run("ip", "-json", "link", "show", name).stdout)[0]


def test_a_mirror_has_its_ports_mac_mtu_and_carrier(rig):
    for name, cable, mtu in ("gw0", rig.a, 1500), ("gw1", rig.b, 1400), ("gw1.100", rig.b, 1400):
        shown = link(rig, name)
        assert (shown["address"], shown["mtu"]) == (cable.router_mac.hex(":"), mtu)
        assert "LOWER_UP" in shown["flags"]
    rig.ip("link set tap0 down")
    wait_for(lambda: "NO-CARRIER" in link(rig, "gw0")["flags"], "the carrier to go")
    rig.ip("link set tap0 up")
    wait_for(lambda: link(rig, "gw0")["operstate"] == "UP", "the carrier to return")
    with pytest.raises(OSError, match="Network is down"):
        rig.a.read()


def test_the_kernel_gets_its_own_packets_and_no_others(rig, version):
    before = rig.router.counters()
    rig.a.send(packets.echo_request(rig.a.address(version), rig.b.address(version, 1), b"own"))
    assert packets.parse_ip(rig.a.receive()[14:]).src == rig.b.address(version, 1)
    assert taken(rig, *[udp(rig.a.address(version), rig.b.address(version, 10))] * 50) == [10] * 50
    rig.settle()
    counted = rig.router.counters() - before
    assert (counted["forwarded"], counted["echo_replies"]) == (50, 0)
    assert counted["slow_path"] == counted["to_kernel"] == 1 + 3  # with settle()'s own


def test_an_address_is_the_routers_for_as_long_as_the_kernel_has_it(rig, version):
    rig.ip(f"route add {NETS[version]} {via(rig, version, 10)}")
    for _ in range(2):
        assert gateway_of(rig, version) == 10
        rig.ip(f"address add {FAR[version]} dev lo")
        rig.a.send(packets.echo_request(rig.a.address(version), FAR[version], b"own"))
        assert rig.a.receive().endswith(b"own")
        assert rig.exchange(udp(FAR[version], rig.b.address(version))) == ([], [])
        rig.ip(f"address delete {FAR[version]}/{32 if version == 4 else 128} dev lo")


def test_it_agrees_with_the_kernel_after_random_changes(rig, version):
    chance, net = random.Random(version), ipaddress.ip_network(NETS[version])
    bits, known, probes = net.max_prefixlen, set(), []
    # Linux reports a carrier up to a second late, and the router then reads all tables.
    wait_for(lambda: all(link(rig, name)["operstate"] == "UP"
                         for name in ("gw0", "gw1", "gw1.100")), "the carriers")
    rig.ip(f"route add {net} {via(rig, version, 10)} metric 9")
    dumps = rig.router.counters()["kernel_dumps"]
    for _ in range(4):
        lines = []
        for _ in range(300):
            if known and chance.random() < 0.4:
                known.remove(gone := chance.choice(sorted(known)))
                lines.append("route delete %s metric %d" % gone)
                continue
            address = net[chance.getrandbits(2) << bits - 20 | chance.getrandbits(10)]
            prefix = ipaddress.ip_network((address, chance.choice(
                [17, 18, 20, *range(bits - 10, bits + 1)])), strict=False)
            known.add(route := (prefix, chance.randint(1, 3)))
            lines.append(f"route replace {prefix} metric {route[1]} "
                         + via(rig, version, chance.choice(GATEWAYS)))
            probes += [str(address), str(prefix[-1] + 1)]
        # Without root, netlink's buffer may hold few messages, and a lost one costs a dump.
        for start in range(0, len(lines), 100):
            rig.ip(*lines[start:start + 100])
        asked = chance.sample(probes, 256)
        answers = rig.namespace.ip(*(f"route get {each}" for each in asked)).split(" via ")[1:]
        assert taken(rig, *(udp(rig.a.address(version), each) for each in asked)) == [
            int(ipaddress.ip_address(answer.split()[0])) & 255 for answer in answers]
    assert rig.router.counters()["kernel_dumps"] == dumps


def test_routes_change_without_a_lost_packet(rig, version):
    inner = "64.0.0.0/25" if version == 4 else "2400::/100"
    rig.ip(f"route add {NETS[version]} {via(rig, version, 10)}")
    changes = [f"route add {inner} {via(rig, version, 11)}",
               f"route replace {inner} {via(rig, version, 12)}", f"route delete {inner}"]
    churn = rig.namespace.spawn(
        "sh", "-c", 'for n in $(seq 100); do for line; do echo "$line"; sleep 0.002; done; done '
        "| ip -batch -", "sh", *changes)
    seen = set()
    while churn.poll() is None:
        seen.update(taken(rig, *[udp(rig.a.address(version), FAR[version])] * 64))
    assert churn.returncode == 0 and seen <= {10, 11, 12} and len(seen) > 1


def test_routes_of_one_metric_take_turns_as_in_linux(rig):
    rig.ip(f"route add 64.0.0.0/8 {via(rig, 4, 10)}", f"route append 64.0.0.0/8 {via(rig, 4, 11)}")
    assert gateway_of(rig, 4) == 10
    for change, host, winner in ("prepend", 12, 12), ("delete", 10, 12), ("delete", 12, 11):
        rig.ip(f"route {change} 64.0.0.0/8 {via(rig, 4, host)}")
        assert gateway_of(rig, 4) == winner


@pytest.mark.parametrize("make, remove", [
    (["address add 10.9.0.1/24 dev gw1", "route add 64.0.0.0/8 via 10.1.0.10 src 10.9.0.1"],
     "address delete 10.9.0.1/24 dev gw1"),
    (["nexthop add id 7 via 10.1.0.10 dev gw1", "route add 64.0.0.0/8 nhid 7"],
     "nexthop delete id 7"),
    (["link set gw1.100 up", "route add 64.0.0.0/8 dev gw1.100"], "link set gw1.100 down")],
    ids=["address", "nexthop", "link"])
def test_a_route_that_linux_drops_without_a_word_goes(rig, make, remove):
    rig.ip(*make)
    assert rig.route(FAR[4]) != "none"
    rig.ip(remove, "link set gw1.100 up")
    assert rig.route(FAR[4]) == "none"


def test_multipath_spreads_flows_by_weight_and_keeps_each_on_one_hop(rig, version):
    rig.ip(f"route add {NETS[version]} " + " ".join(
        f"nexthop {via(rig, version, host)} weight {weight}"
        for host, weight in ((10, 1), (11, 1), (12, 2))))
    before = rig.router.counters()
    first = taken(rig, *flows(rig, version))
    assert taken(rig, *flows(rig, version)) == first
    assert (rig.router.counters() - before)["slow_path"] == 0
    assert [first.count(host) for host in (10, 11, 12)] == pytest.approx([128, 128, 256], rel=0.25)
    assert rig.route(FAR[version]).startswith(f"R{NETS[version]} multipath 1 ")
    if version == 4:
        assert len(set(taken(rig, *(packets.ip("10.0.0.2", FAR[4], 17, bytes([n] * 8), ident=1,
                                               fragment=0x2000 | n) for n in range(32))))) == 1
    else:
        rig.ip(f"route delete {NETS[6]} {via(rig, 6, 12)}")
        assert set(taken(rig, *flows(rig, 6, 64))) == {10, 11}


def test_a_group_of_next_hops_is_followed(rig):
    rig.ip(*(f"nexthop add id {host} {via(rig, 4, host)} dev gw1" for host in (10, 11, 12)),
           "nexthop add id 1 group 10/11/12", "route add 64.0.0.0/8 nhid 1")
    for change, hosts in ((f"nexthop replace id 12 {via(rig, 4, 13)} dev gw1", {10, 11, 13}),
                          ("nexthop delete id 11", {10, 13}),
                          ("nexthop replace id 1 group 10", {10})):
        rig.ip(change)
        assert set(taken(rig, *flows(rig, 4, 64))) == hosts
    rig.ip("nexthop flush")


@pytest.mark.parametrize("kind, counter, errors", [
    ("blackhole", "drop_blackhole", {4: [], 6: []}),
    ("unreachable", "drop_unreachable", {4: [(3, 1)], 6: [(1, 0)]}),
    ("prohibit", "drop_prohibited", {4: [(3, 13)], 6: [(1, 1)]})])
def test_a_route_that_refuses_holds_against_a_default(rig, version, kind, counter, errors):
    rig.ip(f"route add default {via(rig, version, 10)}", f"route add {kind} {NETS[version]}")
    before = rig.router.counters()
    back, crossed = rig.exchange(udp(rig.a.address(version), FAR[version]))
    assert [tuple(packets.parse_ip(each).body[:2]) for each in back] == errors[version]
    assert not crossed and (rig.router.counters() - before)[counter] == 1
    rig.ip(f"route delete {kind} {NETS[version]}")
    assert gateway_of(rig, version) == 10


def test_unnumbered_next_hops_work_both_ways_that_frr_makes_them(rig):
    rig.ip(f"route add 64.0.0.0/8 via inet6 {rig.b.address(6, 11)}",
           "neighbour add 169.254.0.1 lladdr 02:00:00:00:00:0c dev gw1 nud permanent",
           "route add 65.0.0.0/8 via 169.254.0.1 dev gw1 onlink")
    rig.a.send(udp("10.0.0.2", "64.0.0.1"), udp("10.0.0.2", "65.0.0.1"))
    assert [(frame[5], frame[12:14]) for frame in rig.settle()[1]] == [(11, b"\x08\0"),
                                                                       (12, b"\x08\0")]
    rig.ip("neighbour delete 169.254.0.1 dev gw1")
    assert "169.254.0.1" not in " ".join(rig.router.listing("neighbours"))


def test_the_mtu_of_a_route_or_of_a_mirror_counts(rig):
    def told(destination):
        [error], _ = rig.exchange(udp("10.0.0.2", destination, size=1390))
        return int.from_bytes(error[26:28], "big")

    rig.ip("route add 64.0.0.0/8 via 10.1.0.10 mtu 1300", "link set gw1 mtu 1350")
    assert told(FAR[4]) == 1300
    wait_for(lambda: rig.exchange(udp("10.0.0.2", "10.1.0.2", size=1390))[0], "the lower MTU")
    assert told("10.1.0.2") == 1350
    rig.ip("link set gw1 mtu 9000 address 02:00:00:00:00:99")
    rig.router.expect("gw1 cannot have an MTU of 9000")
    wait_for(lambda: rig.exchange(udp("10.0.0.2", "10.1.0.2", size=1400))[1], "the port's MTU")
    assert (link(rig, "gw1")["mtu"], link(rig, "gw1")["address"]) == (1400, "02:00:00:00:01:01")


def test_a_route_through_another_interface_is_left_to_the_kernel(rig):
    with open(rig.namespace.tap("other"), "rb", buffering=0) as other:
        rig.namespace.sysctl("net.ipv6.conf.other.disable_ipv6", 1)
        rig.namespace.sysctl("net.ipv4.conf.gw0.forwarding", 1)
        rig.ip("link set other arp off up", "route add 64.0.0.0/8 dev other")
        rig.a.send(udp("10.0.0.2", FAR[4], b"far"))
        assert select.select([other], [], [], 30)[0] and other.read(2000).endswith(b"far")


def test_a_vlan_is_an_interface_of_its_own(rig):
    rig.ip("address replace 10.2.0.1/16 dev gw1.100")
    rig.b.send(packets.arp(1, rig.b.mac, "10.2.0.2", "10.2.0.1"), tags=[100])
    assert rig.b.receive()[12:18] == b"\x81\0\0\x64\x08\x06"
    rig.a.send(udp("10.0.0.2", "10.2.0.2"))
    assert rig.b.receive()[12:18] == b"\x81\0\0\x64\x08\0"
    for state, count in ("down", 0), ("up", 1):
        rig.ip(f"link set gw1.100 {state}")
        rig.b.send(udp("10.2.0.2", "10.0.0.2"), tags=[100])
        assert len(rig.settle()[0]) == count


def test_a_device_on_top_of_a_mirror_is_warned_of(rig):
    assert "on top of" not in rig.router.output()
    rig.ip("link add link gw1 name vrrp.1 type macvlan", "link delete vrrp.1")
    rig.router.expect("vrrp.1 lies on top of a mirror")


def test_reverse_path_filtering_follows_the_kernels(rig):
    sent = udp("10.0.0.2", "10.1.0.2"), udp("10.1.0.9", "10.1.0.2"), udp(FAR[4], "10.1.0.2")
    for name, mode, passed in ("gw0", 1, 1), ("all", 2, 2), ("all", 0, 1), ("gw0", 0, 3):
        rig.namespace.sysctl(f"net.ipv4.conf.{name}.rp_filter", mode)
        rig.ip()
        assert len(rig.exchange(*sent)[1]) == passed


def many_routes(rig, version, shift=0):
    """100,000 prefixes, with the gateway of each."""
    first = ipaddress.ip_network("64.0.0.0/24" if version == 4 else "2400::/48")
    return {type(first[0])(int(first[0]) + 3 * n * first.num_addresses): GATEWAYS[(n + shift) % 4]
            for n in range(100_000)}, first.prefixlen


@pytest.mark.full
def test_100000_routes_are_learnt_even_if_netlink_loses_them(rig, version):
    def drops():
        lines = rig.namespace.run("cat", "/proc/net/netlink").stdout.splitlines()[1:]
        return sum(int(line.split()[8]) for line in lines)

    def install(shift):
        routes, length = many_routes(rig, version, shift)
        hops = {host: via(rig, version, host) for host in GATEWAYS}
        rig.namespace.ip(*(f"route replace {each}/{length} {hops[host]}"
                           for each, host in routes.items()))
        return routes

    def check(routes):
        rig.ip()
        asked = random.Random(0).sample(list(routes), 512)
        assert taken(rig, *(udp(rig.a.address(version), str(each + 1)) for each in asked)) == [
            routes[each] for each in asked]

    rig.ip(f"route add {'65.255.0.0/16' if version == 4 else '2500::/16'} {via(rig, version, 10)}")
    total = rig.router.ask("/l3fwd/routes")["total"]
    check(install(0))
    before, dropped, shift = rig.router.counters(), drops(), 0
    rig.router.process.send_signal(signal.SIGSTOP)
    try:
        while drops() == dropped:
            routes = install(shift := shift + 1)
        rig.namespace.ip(f"route delete {'65.255.0.0/16' if version == 4 else '2500::/16'}")
    finally:
        rig.router.process.send_signal(signal.SIGCONT)
    wait_for(lambda: (rig.router.counters() - before)["kernel_dumps"], "a dump")
    check(routes)
    assert rig.router.ask("/l3fwd/routes")["total"] == total - 1 + 100_000
    assert (rig.router.counters() - before)["kernel_overruns"] > 0


@pytest.mark.full
def test_a_route_without_room_is_reported_and_the_rest_stay(make_rig):
    rig = make_rig("--kernel", memory=320)
    rig.ip(*(f"route add 2400:{n:x}::1/128 via 2001:db8:1::2" for n in range(1, 20_000)))
    rig.router.expect(r"\d+ of the kernel's routes are not in force")
    assert len(rig.exchange(udp("2001:db8::2", "2400:1::1"))[1]) == 1


def test_mirrors_outlast_the_router_and_a_deleted_one_ends_it(make_rig):
    rig = make_rig("--kernel")
    rig.ip("route add 64.0.0.0/8 via 10.1.0.2")
    rig.router.status = rig.router.stop(signal.SIGKILL)
    assert "LOWER_UP" not in link(rig, "gw0")["flags"]
    with Router(rig.namespace.prefix, [rig.a.vdev, rig.b.vdev],
                ["--kernel", "--interrupts"]) as rig.router:
        assert rig.route(FAR[4]) == "R64.0.0.0/8 1 10.1.0.2"
        rig.namespace.ip("link delete gw1")
        rig.router.expect("the interface of port 1 has been deleted")
        rig.router.status = 1
