# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite faults: the adapter fails, and so does each call and allocation in turn."""

import errno
import itertools
from pathlib import Path

import pytest

from harness import packets
from harness.kernel import Kernel
from harness.lab import Packet
from harness.paths import BUILD
from harness.port import RxOffload
from harness.wait import wait_for

FAILING_ALLOCATOR = BUILD / "app/test-ipoib/agent/libipoib-failing-allocator.so"


def test_an_overrun_cq_asks_for_a_reset_which_brings_the_port_back(scene):
    a = scene.a
    scene.lab.fault("h1", "cq-overrun", packets.qpn_of(a.address))
    wait_for(lambda: "reset" in a.events(), "the reset event")
    assert not a.link_up() and "rte_eth_dev_reset" in a.agent.log()
    scene.stop_traffic()
    a.call("reset")
    a.setup(pool=a.pool).start()
    scene.start_traffic()
    scene.wait_recovered()


@pytest.mark.parametrize("fault", ["fatal", "remove"])
def test_a_lost_adapter_raises_the_removal_event_and_the_port_closes(make_scene, fault):
    scene = make_scene(rmv=True)
    scene.start_traffic(1000)
    scene.wait_recovered()
    scene.lab.fault("h1", fault)
    wait_for(lambda: "removed" in scene.a.events(), "the removal event")
    assert not scene.a.link_up()
    scene.a.wait_xstat("tx_drop_link_down")
    scene.stop_traffic()
    scene.a.stop()
    with pytest.raises(OSError) as refusal:
        scene.a.start()
    assert refusal.value.errno == errno.EIO
    scene.a.close()
    if scene.flavour.control == "umad":
        scene.lab.fault("h1", "restore")
        scene.a = scene.port("h1")
        scene.start_traffic()
        scene.wait_recovered()


def test_a_removed_adapter_leaves_nothing_without_net_mlx4(make_bed):
    """Where that plugin is loaded, it sets libibverbs up for everybody."""
    bed = make_bed(hosts=1)
    hide = "".join(f"mount --bind {path.with_name('librte_net_null.so')} {path} && "
                   for path in Path("/usr/lib").glob("*/dpdk/pmds-*/librte_net_mlx4.so"))
    agent = bed.new_agent("h1", ["unshare", "-rm", "sh", "-c", hide + 'exec "$@"', "sh"])
    port = bed.port(agent, rmv=True)
    bed.lab.fault("h1", "remove")
    wait_for(lambda: "removed" in port.events(), "the removal event")


def test_datagrams_longer_than_the_buffers_do_not_stop_the_queue(scene):
    with scene.lab.forger() as forger:
        qpn, lid = packets.qpn_of(scene.a.address), scene.lab.lid("h1")
        for size in (2045, 2049, 4092):
            payload = packets.ipoib(packets.udp("10.0.0.9", "10.0.0.1", size=size))
            forger.send(Packet(lid, qpn, payload, pkey=0x8001))
        scene.a.wait_xstat("rx_drop_oversize", 3)
    scene.wait_flowing()
    assert scene.a.xstats()["qp_recoveries"] == 0


def live_through(bed, agent, pool, peer):
    """Probes, starts and exchanges packets. A call that fails must work when it is repeated."""
    def again_if_refused(call):
        try:
            return call()
        except OSError:
            assert "net_ipoib" in agent.log(), "the failure was not explained"
            return call()

    port = again_if_refused(lambda: bed.plug(agent, ip="10.0.0.1", copybreak=128))
    again_if_refused(lambda: port.setup(2, 2, pool=pool, rx_descriptors=64, rx_interrupts=True,
                                        rx_offloads=RxOffload.TCP_LRO))
    again_if_refused(port.start)
    for sender, receiver in ((port, peer), (peer, port)):
        packet = packets.udp("10.0.0.7", "10.0.0.8", size=1000)

        def arrived():
            again_if_refused(lambda: sender.send_to(receiver, packet))
            return any(m.packet == packet for m in receiver.poll(64, 0.02))
        wait_for(arrived, "a packet")
    port.close()


@pytest.mark.timeout(900)
@pytest.mark.parametrize("what", ["verbs", "umad", "allocation"])
def test_each_fails_in_turn(make_bed, flavour, what):
    bed = make_bed()
    bed.devargs = vars(flavour)
    for host in bed.lab.hosts if flavour.control == "rdmacm" else []:
        Kernel(bed.lab, host).bring_up_partitions()
    preload = ["sh", "-c", f'LD_PRELOAD="{FAILING_ALLOCATOR} $LD_PRELOAD" exec "$@"', "sh"]
    agent = bed.new_agent("h1", preload if what == "allocation" else [])
    pool, peer = agent.pool(2047), bed.port("h2")
    live_through(bed, agent, pool, peer)

    def owned():
        return agent.counts("heap"), [o for o in bed.lab.objects("h1") if o.pid == agent.pid]
    before = owned()

    for nth in itertools.count(1):
        agent.forget_log()
        if what == "allocation":
            agent.call("fail_allocation", nth=nth)
        else:
            bed.lab.set("h1", **{f"fail_{what}": nth})
        live_through(bed, agent, pool, peer)
        assert owned() == before, nth
        assert pool.in_use() == 0, nth
        if what == "allocation":
            state = agent.counts("fail_allocation", nth=0)
            assert state["live"] == 0, nth
            if state["pending"]:
                break
        elif bed.lab.counters("h1")["injected_failures"] < nth:
            break
    assert nth > 5 or (what, flavour.control) == ("umad", "rdmacm")
