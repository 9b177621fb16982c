# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The distribution's testpmd: its forwarding modes and its commands."""

import re

import pytest

from harness import manual, packets
from harness.wait import wait_for

A, B = "10.0.0.1", "10.0.0.2"
PEER_MAC = "02:00:00:00:aa:02"


def forwarding(pmd, mode):
    pmd.command("stop")
    pmd.command(f"set fwd {mode}")
    assert f"{mode} packet forwarding" in pmd.command("start")


@pytest.fixture
def beside_a_peer(bed):
    """testpmd at address A, and a port at B that it knows as its forwarding peer."""
    peer = bed.port("h2", ip=B)
    pmd = bed.testpmd("h1", f"--eth-peer=0,{PEER_MAC}", ip=A, peer=f"{PEER_MAC}@{B}")
    pmd.wait_link()
    return pmd, peer


def to_testpmd(peer, packet):
    peer.send(packets.ether(packets.mac("02:00:00:00:aa:01"), peer.mac, packet))


def test_modes_that_send_a_packet_back(beside_a_peer):
    pmd, peer = beside_a_peer
    for mode in ("macswap", "mac", "csum", "5tswap"):
        forwarding(pmd, mode)
        sent = packets.udp(B, A, mode.encode().ljust(200), sport=5, dport=6)
        to_testpmd(peer, sent)
        swapped = packets.udp(A, B, mode.encode().ljust(200), sport=6, dport=5)
        back = peer.expect(lambda m: mode.encode() in m.packet)
        assert back.packet == (swapped if mode == "5tswap" else sent), mode


def test_csum_mode_with_checksum_and_segmentation_offload(beside_a_peer):
    pmd, peer = beside_a_peer
    for line in ("port stop 0", "csum set ip hw 0", "csum set tcp hw 0", "tso set 500 0",
                 "port start 0"):
        pmd.command(line)
    pmd.wait_link()
    forwarding(pmd, "csum")
    data = packets.pattern(1400)
    to_testpmd(peer, packets.tcp(B, A, data))
    segments = [packets.parse_ip(peer.expect(lambda m: m.ether_type == packets.IPV4).packet)
                for _ in range(3)]
    assert all(segment.checksum_ok() for segment in segments)
    assert b"".join(segment.body[20:] for segment in segments) == data


def test_modes_that_only_send_or_only_receive(beside_a_peer):
    pmd, peer = beside_a_peer
    sink = peer.sink()
    for mode in ("txonly", "flowgen"):
        pmd.command("stop")
        before = peer.stats()["ipackets"]
        forwarding(pmd, mode)
        wait_for(lambda: peer.stats()["ipackets"] > before + 2000, f"packets of {mode}")
    forwarding(pmd, "rxonly")
    sink.stop()
    for _ in range(20):
        to_testpmd(peer, packets.udp(B, A, size=1000))
    wait_for(lambda: pmd.xstats()["rx_good_bytes"] >= 20 * 1014, "the packets")


def test_flow_commands(bed):
    peer = bed.port("h2", ip=B)
    pmd = bed.testpmd("h1", "--rxq=2", "--txq=2", "--disable-rss", ip=A)
    pmd.wait_link()
    for line in (*manual.commands("flow", "flow create"),
                 "flow create 0 ingress pattern eth / ipv4 src is 10.9.0.0 src prefix 16 / end "
                 "actions drop / end",
                 "flow create 0 priority 1 ingress pattern eth / ipv6 / tcp / end "
                 "actions mark id 3 / rss / end"):
        assert "created" in pmd.command(line)
    assert "item VLAN is not supported" in pmd.command(
        "flow validate 0 ingress pattern eth / vlan / end actions drop / end")
    forwarding(pmd, "rxonly")
    for source in "10.9.1.1", B:
        to_testpmd(peer, packets.udp(source, A, dport=53 if source == B else 54))
    wait_for(lambda: pmd.xstats()["rx_q1_packets"] == 1, "the query")
    assert pmd.xstats()["rx_drop_by_rule"] == 1
    assert re.search(r"hits: 1\b", pmd.command("flow query 0 0 count"))
    assert "destroyed" in pmd.command("flow destroy 0 rule 0")


def test_icmpecho_answers_linux_with_no_device_argument(subnet, linux):
    l1, _ = linux
    l1.add_addresses("10.0.0.101/24")
    pmd = subnet.testpmd("h1")
    pmd.wait_link()
    forwarding(pmd, "icmpecho")
    l1.ping(A, sizes=[0, 1472])


def test_default_testpmd_reflects_no_broadcast(bed):
    peer, pmd = bed.port("h2"), bed.testpmd("h1")
    pmd.wait_link()
    forwarding(pmd, "io")
    peer.send_to("255.255.255.255", packets.arp(1, peer.mac, B, A),
                 packets.udp(B, "255.255.255.255"))
    wait_for(lambda: pmd.xstats()["tx_drop_reflected"] == 2, "both frames to be dropped")
    assert peer.drain() == []


@pytest.mark.parametrize("mode", ["io", pytest.param("noisy", marks=pytest.mark.full)])
def test_forwarding_to_a_tap_carries_a_kernel_stack(subnet, linux, mode):
    l1, _ = linux
    l1.add_addresses("10.0.0.101/24", "2001:db8::101/64")
    pmd, _ = subnet.testpmd_stack("h1", f"{A}/24", "2001:db8::1/64")
    forwarding(pmd, mode)
    l1.ping(A)
    l1.ping("2001:db8::1")


def test_show_commands(bed):
    pmd = bed.testpmd("h1", "--rxq=2", "--txq=2")
    pmd.wait_link()
    for line, expected in {
        "show port info 0": r"(?s)name: net_ipoib.*Firmware-version: \d.*Link speed: \d+ Gbps",
        "show port summary 0": r"net_ipoib0 +net_ipoib +up",
        "show port stats 0": r"RX-packets: \d+",
        "show port xstats 0": r"rx_q1_?packets: 0",
        "show port 0 macs": r"Number of MAC address added: 1",
        "show port 0 ptypes": r"L3_IPV6_EXT_UNKNOWN",
        "show port 0 rss-hash key": r"RSS key:\s+[0-9A-F]{80}",
        "show port 0 rss reta 128 (0x3,0x0)": r"index=1, queue=1",
        "show port 0 rx_offload capabilities": r"IPV4_CKSUM UDP_CKSUM TCP_CKSUM",
        "show port 0 tx_offload capabilities": r"TCP_TSO",
        "show rxq info 0 1": r"(?s)Number of RXDs: \d+.*Burst mode: \w",
        "show txq info 0 1": r"(?s)Number of TXDs: \d+.*Burst mode: \w",
        "show port 0 rxq 0 desc 0 status": r"AVAILABLE",
        "show port 0 txq 0 desc 0 status": r"DONE",
        "show port 0 rxq 0 desc used count": r"[Uu]sed desc count = 0",
        "show device info all": r"net_ipoib0",
    }.items():
        assert re.search(expected, printed := pmd.command(line)), f"{line}: {printed}"


def test_port_commands_leave_a_working_port(beside_a_peer):
    pmd, peer = beside_a_peer
    for lines in (["port stop 0", "port config all rxq 3", "port config all txq 3",
                   "port config all rxd 256", "port config all txd 1024", "port start 0"],
                  ["port stop 0", "port config mtu 0 2044", "port start 0"],
                  ["port config all rss udp", "port config 0 rss reta (0,2),(1,2)"],
                  ["port 0 rxq 1 stop", "port 0 txq 1 stop", "port 0 rxq 1 start",
                   "port 0 txq 1 start"],
                  ["mac_addr set 0 02:00:00:00:cc:01", "set promisc 0 off", "set allmulti 0 on"],
                  ["port stop 0", "port close 0",
                   f"port attach net_ipoib1,ip={A},peer={PEER_MAC}@{B}", "port start 0"]):
        for line in lines:
            printed = pmd.command(line)
            assert not re.search("(?i)fail|error|invalid|not supp", printed), printed
        pmd.wait_link()
        forwarding(pmd, "macswap")
        packet = packets.udp(B, A, lines[0].encode() + lines[1].encode())

        def echoed():
            to_testpmd(peer, packet)
            return packet in [m.packet for m in peer.poll(1, 0.1)]
        wait_for(echoed, f"an echo after {lines}")
        pmd.command("stop")


def test_mcast_addr_commands(bed):
    pmd = bed.testpmd("h1")
    pmd.wait_link()

    def attached():
        return packets.mgid("239.1.2.3") in {each.mgid for each in bed.lab.objects("h1")}
    pmd.command("mcast_addr add 0 01:00:5e:01:02:03")
    assert "01:00:5E:01:02:03" in pmd.command("show port 0 mcast_macs")
    wait_for(attached, "the join")
    pmd.command("mcast_addr remove 0 01:00:5e:01:02:03")
    wait_for(lambda: not attached(), "the leave")
