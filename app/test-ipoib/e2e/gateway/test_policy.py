# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""VLANs, impossible sources, reverse-path filtering and access rules, frame by frame."""

import ipaddress
import random
import signal
import struct

import pytest

from harness import packets
from harness.packets import tcp, udp

ANY = {4: "0.0.0.0/0", 6: "::/0"}
ON_VLAN = {4: "10.2.0.2", 6: "2001:db8:2::2"}
ALL_PORTS = "0 : 65535"


def rule(kind, version, src=None, dst=None, sport=ALL_PORTS, dport=ALL_PORTS, protocol="0/0"):
    return f"{kind}{src or ANY[version]} {dst or ANY[version]} {sport} {dport} {protocol}\n"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("access")
    for version in ANY:
        (folder / str(version)).write_text(rule("R", version))
    return {version: folder / str(version) for version in ANY}


@pytest.fixture(scope="module")
def shared_rig(make_shared_rig, files):
    made = make_shared_rig("--addr=1.100,10.2.0.1/16", "--addr=1.100,2001:db8:2::1/64",
                           "--addr=1.200,10.3.0.1/16", "--mtu=1.200,1300",
                           *(f"--access_ipv{version}={path}" for version, path in files.items()))
    made.b.send(packets.arp(1, made.b.mac, ON_VLAN[4], "10.2.0.1"),
                packets.solicitation(made.b.mac, ON_VLAN[6], "2001:db8:2::1"), tags=[100])
    made.b.send(packets.arp(1, made.b.mac, "10.3.0.2", "10.3.0.1"), tags=[200])
    return made


@pytest.fixture
def permit(rig, files):
    """Puts access rules in force, until the test ends."""
    def load(version, *rules):
        files[version].write_text("".join(rules))
        return rig.router.reload()

    yield load
    for version, path in files.items():
        path.write_text(rule("R", version))
    rig.router.reload()


def tag_of(frame):
    return struct.unpack_from(">H", frame, 14)[0] if frame[12:14] == b"\x81\0" else None


def passes(rig, *sent):
    """Whether each packet crosses. None may get an answer."""
    back, crossed = rig.exchange(*sent)
    assert not back
    start = 12 if sent[0][0] >> 4 == 4 else 8
    arrived = {each[start:] for each in crossed}
    return [each[start:] in arrived for each in sent]


def test_a_vlan_is_routed_to_and_from_within_the_loop(rig, version):
    host, before = rig.a.address(version), rig.router.counters()
    rig.a.send(udp(host, ON_VLAN[version], size=1400))
    rig.b.send(udp(ON_VLAN[version], host) + bytes(10), tags=[5 << 13 | 100])
    [back], [there] = rig.settle()
    assert (tag_of(there), there[:12], len(there)) == (100, rig.b.mac + rig.b.router_mac, 1418)
    assert tag_of(back) is None and len(back) == 14 + len(udp(ON_VLAN[version], host))
    assert packets.parse_ip(there[18:]).checksum_ok() and packets.parse_ip(back[14:]).checksum_ok()
    assert (rig.router.counters() - before)["slow_path"] == 3  # settle()'s own


def test_each_vlan_has_its_own_addresses_neighbours_and_mtu(rig):
    for tags in [], [100], [200]:
        rig.b.send(packets.arp(1, rig.b.mac, "0.0.0.0", "10.2.0.1"), tags=tags)
    rig.b.send(udp("10.2.0.2", "10.3.0.2"), udp("10.2.0.2", "10.3.0.2", size=1301), tags=[100])
    # ARP does not wait for the access rules, so a probe may overtake packets of its own burst.
    reply, crossed, error = rig.settle()[1] + rig.settle()[1]
    assert [tag_of(frame) for frame in (reply, crossed, error)] == [100, 200, 100]
    assert packets.parse_ip(error[18:]).src == "10.2.0.1"
    assert error[18 + 26:18 + 28] == (1300).to_bytes(2, "big")
    assert "10.2.0.2 1.100 02:00:00:00:01:02 reachable" in rig.router.listing("neighbours")


def test_a_rule_file_routes_to_a_vlan(rig):
    rig.load("R64.0.0.0/8 1.100 10.2.0.2")
    rig.a.send(udp("10.0.0.2", "64.0.0.1"))
    assert [tag_of(frame) for frame in rig.settle()[1]] == [100]
    assert rig.route("64.0.0.1") == "R64.0.0.0/8 1.100 10.2.0.2"


def test_an_unknown_or_second_tag_is_dropped_and_a_priority_tag_is_none(rig):
    before = rig.router.counters()
    for tags in [101], [4095], [100, 100], [0, 100], [3 << 13]:
        rig.b.send(udp("10.1.0.2", "10.0.0.2"), tags=tags)
    assert len(rig.settle()[0]) == 1
    assert (rig.router.counters() - before)["drop_protocol"] == 4


def test_no_packet_with_an_impossible_source_is_forwarded(rig):
    sources = {"10.1.0.2": ["10.0.0.1", "10.1.0.1", "10.2.0.1", "10.0.255.255", "10.3.255.255",
                            "255.255.255.255", "240.0.0.1", "0.1.2.3"],
               "2001:db8:1::2": ["2001:db8::1", "2001:db8:1::1", "2001:db8:2::1", "::1"]}
    for dst, impossible in sources.items():
        before = rig.router.counters()
        # Options and a TTL that runs out lead elsewhere than a plain packet does.
        sent = [packet for src in impossible for packet in (
            udp(src, dst), udp(src, dst, ttl=1),
            packets.ip(src, dst, 253, b"", options=bytes(6 if ":" in dst else 4)))]
        assert rig.exchange(*sent) == ([], [])
        assert (rig.router.counters() - before)["drop_bad_address"] == len(sent)
    possible = "169.1.1.1", "10.0.0.255", "10.0.1.1"
    assert all(passes(rig, *(udp(src, "10.1.0.2") for src in possible)))


@pytest.mark.parametrize("mode, expected", [
    ("strict", [True, False, False]), pytest.param("loose", [True, True, False],
                                                   marks=pytest.mark.full)])
def test_reverse_path_filtering(make_rig, mode, expected):
    rig = make_rig(f"--rp-filter={mode}")
    for version, stranger in (4, "64.0.0.1"), (6, "2400::1"):
        for host in 2, 3:  # a neighbour that is known, and one that is not
            sources = rig.a.address(version, host), rig.b.address(version, host), stranger
            assert passes(rig, *(udp(src, rig.b.address(version)) for src in sources)) == expected
    assert rig.router.counters()["drop_reverse_path"] == 4 * expected.count(False)


def test_the_first_rule_that_matches_decides_and_counts(rig, permit, version):
    chance, base = random.Random(version), ipaddress.ip_address(rig.a.address(version, 0x100))
    far = ipaddress.ip_address("64.0.0.0" if version == 4 else "2400::")
    rig.files[version].write_text(f"R{ANY[version]} 1 {rig.b.address(version)}")

    def network(first):
        return ipaddress.ip_network((first + chance.randrange(256),
                                     first.max_prefixlen - chance.randint(2, 7)), strict=False)

    def ports():
        return chance.choice([(0, 65535), sorted(chance.sample(range(250, 262), 2))])

    rules = [(chance.choice("@R"), network(base), network(far), ports(), ports(),
              chance.choice([(6, 255), (17, 255), (0, 0)])) for _ in range(200)]
    permit(version, *(rule(kind, version, src, dst, "%d : %d" % tuple(sport),
                           "%d:%d" % tuple(dport), "%d/%#x" % protocol)
                      for kind, src, dst, sport, dport, protocol in rules))
    flows = {(base + chance.randrange(256), far + chance.randrange(256), chance.randrange(250, 262),
              chance.randrange(250, 262), chance.choice([6, 17])) for _ in range(600)}

    def line_of(src, dst, sport, dport, protocol):
        return next((n + 1 for n, each in enumerate(rules) if src in each[1] and dst in each[2]
                     and each[3][0] <= sport <= each[3][1] and each[4][0] <= dport <= each[4][1]
                     and protocol & each[5][1] == each[5][0]), 0)

    def counts():
        return [int(line.split()[2]) for line in rig.router.listing("access")
                if line.startswith(f"ipv{version}")]

    lines, before = [line_of(*flow) for flow in flows], counts()
    sent = [(tcp if protocol == 6 else udp)(str(src), str(dst), sport=sport, dport=dport)
            for src, dst, sport, dport, protocol in flows]
    assert len(set(lines)) > 50 and 0 in lines
    for _ in range(2):  # The second time, the lcore remembers the flows.
        assert passes(rig, *sent) == [line != 0 and rules[line - 1][0] == "R" for line in lines]
    assert counts() == [old + 2 * lines.count(line) for line, old in enumerate(before)]


def test_nothing_hides_a_port_from_its_rule(rig, permit, version):
    src, dst = rig.a.address(version), rig.b.address(version)
    permit(version, rule("@", version, dport="22 : 22"), rule("R", version, dport="1 : 99"),
           rule("R", version, protocol="253/0xff"))

    def piece(body, offset, protocol=6):
        if version == 4:
            return packets.ip(src, dst, protocol, body, fragment=0x2000 | offset)
        return packets.ip(src, dst, 44, struct.pack(">BxHI", protocol, offset << 3 | 1, 7) + body)

    for port, allowed in (22, False), (80, True), (100, False):
        body = struct.pack(">HH", 1024, port) + bytes(20)
        assert passes(rig, packets.ip(src, dst, 6, body), piece(body + bytes(8), 0),
                      packets.ip(src, dst, 132, body + bytes(4)),
                      packets.ip(src, dst, 6, body + b"o", options=bytes(4 if version == 4 else 6)),
                      ) == [allowed] * 4
    like_80, like_22 = (struct.pack(">HH", port, port) * 4 for port in (80, 22))
    assert passes(rig, packets.ip(src, dst, 47, like_80), packets.ip(src, dst, 253, like_22),
                  piece(b"\0\x50", 0), piece(like_22 * 2, 3), piece(like_80 * 2, 3, 47)) == [
        False, True, False, True, False]


def test_a_forbidden_packet_gets_no_answer_but_the_router_stays_in_reach(rig, permit, version):
    permit(version, rule("@", version))
    src = rig.a.address(version)
    assert rig.exchange(udp(src, rig.b.address(version), ttl=1),
                        udp(src, rig.b.address(version, 9)),
                        udp(src, rig.b.address(version), size=1500)) == ([], [])
    assert len(rig.exchange(packets.echo_request(src, rig.a.address(version, 1)))[0]) == 1


def test_a_reload_loses_no_packet_and_no_count_and_a_faulty_one_changes_nothing(rig, permit, files):
    def count(line):
        return int(rig.router.listing("access")[line].split()[2])

    kept, forbidden = rule("R", 4, dport="9 : 9"), udp("10.0.0.2", "10.1.0.2", dport=10)
    permit(4, kept, rule("R", 4))
    assert passes(rig, forbidden) == [True]
    printed, sent = len(rig.router.output()), 0
    files[4].write_text(rule("@", 4, dport="10 : 10") + kept)
    rig.router.process.send_signal(signal.SIGHUP)
    while not sent or "routes in force" not in rig.router.output()[printed:]:
        sent += 32
        assert len(rig.exchange(*[udp("10.0.0.2", "10.1.0.2")] * 32)[1]) == 32
    assert count(2) == sent and passes(rig, forbidden) == [False]

    routes = rig.router.listing("routes")
    rig.files[4].write_text("R99.0.0.0/8 1")
    said = permit(4, rule("R", 4), rule("@", 4, dport="70000 : 1"))
    assert "4:2: '70000' is not a port" in said and "old access rules and routes stay" in said
    assert passes(rig, forbidden) == [False] and rig.router.listing("routes") == routes


@pytest.mark.full
def test_an_ip_version_without_access_rules_is_not_forwarded(make_rig, files):
    rig = make_rig(f"--access_ipv4={files[4]}")
    assert "no IPv6 is forwarded" in rig.router.output()
    assert [passes(rig, udp(rig.a.address(v), rig.b.address(v))) for v in ANY] == [[True], [False]]


@pytest.mark.full
def test_a_port_with_only_vlans_takes_no_untagged_frames(make_rig):
    rig = make_rig("--kernel", "--vlan=1.100")
    rig.ip("address add 10.2.0.1/16 dev gw1.100", "link set gw1 down")
    for tags in [], [100]:
        rig.b.send(udp("10.2.0.2", "10.0.0.2", bytes(tags)), tags=tags)
    assert rig.a.receive().endswith(bytes([100]))
