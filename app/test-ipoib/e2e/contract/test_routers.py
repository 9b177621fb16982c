# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The calls with which VPP and grout set a port up, in their order. Neither program runs here."""

from harness import packets
from harness.port import Flag, Rss, RxOffload, TxOffload, pump

MAC = packets.mac("02:00:00:00:dd:01")
LACP = packets.mac("01:80:c2:00:00:02")


def check_traffic(port, peer, size):
    job = port.echo()
    pump(peer.generate(port, size=size), peer.sink(), 600, window=100)
    assert job.counts()["packets"] == 600
    for each in port, peer:
        each.agent.call("jobs_stop")


def test_as_vpp(make_bed):
    """It asks for the largest frame, and its buffers are its own, with a header of 128 bytes."""
    bed = make_bed(hosts=2, partitions="Default=0x7fff, ipoib, mtu=5: ALL=full;")
    port = bed.plug("h1")
    info = port.info()
    mtu = min(info["max_rx_pktlen"] - 14, 9000)
    assert mtu == info["max_mtu"] == 4092
    port.configure(1, 3, mtu=mtu, rx_offloads=RxOffload.IPV4_CKSUM | RxOffload.SCATTER,
                   tx_offloads=TxOffload.OUTER_IPV4_CKSUM | TxOffload.IPV4_CKSUM |
                   TxOffload.TCP_CKSUM | TxOffload.UDP_CKSUM | TxOffload.MULTI_SEGS)
    port.set_mtu(mtu)
    port.pool = port.agent.pool(8191, cache=512, private=128, anonymous=True)
    for queue in range(3):
        port.setup_tx(queue, 1024)
    port.setup_rx(0, port.pool, descriptors=1024)
    peer = bed.port("h2", mtu=mtu, pool=bed.pool("h2", 2047, 128 + mtu))
    for _ in range(2):
        port.start().set_mac(MAC)
        port.call("promiscuous_disable")
        port.call("allmulticast_enable")
        check_traffic(port, peer, mtu)
        port.call("allmulticast_disable")
        port.stop()
    assert port.xstats()["tx_bounced"] == 0


def test_as_grout(bed):
    """It finds a port by all its arguments, and stops it for each change."""
    arguments = {"ip": "10.0.0.2/24", "mac": MAC.hex(":"), "pkey": "0xffff"}
    port, peer = bed.plug("h1", **arguments), bed.port("h2")
    device = ",".join([port.name, *(f"{key}={value}" for key, value in arguments.items())])
    assert port.agent.result("find_device", device=device) == port.id
    port.pool = port.agent.pool(4095, 2048, cache=512, private=64)
    for tx_queues in 2, 4:
        port.configure(1, tx_queues, rss_hf=Rss.IP | Rss.TCP | Rss.UDP, lsc=True,
                       rx_interrupts=True, rx_offloads=RxOffload.IPV4_CKSUM | RxOffload.TCP_CKSUM |
                       RxOffload.UDP_CKSUM | RxOffload.VLAN_STRIP)
        port.setup_rx(0, port.pool)
        for queue in range(tx_queues):
            port.setup_tx(queue)
        port.call("allmulticast_enable")
        port.start(wait=False).call("set_link_up")
        port.stop()
        port.set_mtu(1500)
        port.start()
        for mac in packets.group_mac("ff02::1:ff00:2"), LACP:
            port.call("add_mac", mac=mac)
        port.wait_joined("ff02::1:ff00:2")
        peer.drain()
        peer.send_to(port, packets.udp("10.0.0.1", "10.0.0.2"))
        flags = Flag.RX_RSS_HASH | Flag.RX_IP_CKSUM_GOOD | Flag.RX_L4_CKSUM_GOOD
        assert port.expect(lambda m: m.ether_type == packets.IPV4).ol_flags == flags
        check_traffic(port, peer, 1500)
        port.call("reset")
