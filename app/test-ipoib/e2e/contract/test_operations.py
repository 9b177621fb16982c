# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The operations that no other suite calls: each is served or refused."""

import errno

import pytest

from harness import packets
from harness.port import RxOffload
from harness.wait import wait_for

PACKET = packets.udp("10.0.0.1", "10.0.0.2")
FC_NONE, FC_FULL = 0, 3
VLAN_STRIP_AND_FILTER = 3
USER_FLAG, USER_MARK, TUNNEL_ID = 1, 2, 4


def refusal(port, command, **args):
    with pytest.raises(OSError) as error:
        port.call(command, **args)
    return error.value.errno


def test_the_rest_is_refused_and_does_no_harm(bed):
    port, peer = bed.port("h1"), bed.port("h2")
    results = dict(port.call("try_the_rest"))
    del results["ret"]
    # These two libraries have their own word for it.
    for call in "rte_mtr_capabilities_get", "rte_tm_capabilities_get":
        assert results.pop(call) == -errno.ENOSYS
    assert results and results == dict.fromkeys(results, -errno.ENOTSUP)
    peer.send_to(port, PACKET)
    assert port.receive()[0].packet == PACKET


def test_pause_frames_are_off_and_stay_so(bed):
    port = bed.port("h1")
    assert port.result("flow_control") == port.result("flow_control", mode=FC_NONE) == FC_NONE
    assert refusal(port, "flow_control", mode=FC_FULL) == errno.ENOTSUP
    assert "credits" in port.agent.log()


def test_vlan_offloads_may_be_on_but_no_vlan_can_be_added(bed):
    port = bed.port("h1", rx_offloads=RxOffload.VLAN_STRIP | RxOffload.VLAN_FILTER)
    for mask in 0, VLAN_STRIP_AND_FILTER:
        assert port.result("set_vlan_offload", mask=mask) == mask
    port.call("vlan_filter", vlan=0)
    port.call("vlan_filter", vlan=7, on=False)
    assert refusal(port, "vlan_filter", vlan=7) == errno.ENOTSUP
    assert "pkey=" in port.agent.log()
    bed.port("h2").send_to(port, PACKET)
    [frame] = port.receive()
    assert (frame.packet, frame.ol_flags) == (PACKET, 0)


def test_flags_and_marks_are_delivered_and_tunnel_ids_are_not(bed):
    port = bed.plug("h1")
    for asked, given in (USER_MARK | TUNNEL_ID, USER_MARK), (USER_FLAG, USER_FLAG):
        assert port.result("negotiate_metadata", features=asked) == given


def test_the_monitored_address_changes_with_the_next_packet(bed):
    port, peer = bed.port("h1", datapath="direct", rx_descriptors=16), bed.port("h2")
    for _ in range(40):
        port.call("monitor_start")
        assert not port.agent.result("monitor_fired")
        peer.send_to(port, PACKET)
        wait_for(lambda: port.agent.result("monitor_fired"), "the address to change")
        port.receive()
    port.stop()
    assert refusal(port, "monitor_start") == errno.EINVAL


@pytest.mark.parametrize("options", [{"datapath": "verbs"}, {"rx_queues": 2}, {"tx_queues": 2},
                                     {"mode": "connected"}], ids=str)
def test_no_one_address_is_offered_where_packets_come_several_ways(bed, options):
    assert refusal(bed.port("h1", **options), "monitor_start") == errno.ENOTSUP
