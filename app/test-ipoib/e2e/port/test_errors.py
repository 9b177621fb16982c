# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What goes wrong at set-up gets one message with cause and cure, and a retry works."""

import re

import pytest

from harness.bed import Site
from harness.port import pump
from harness.wait import wait_for


@pytest.fixture(scope="module")
def site():
    with Site(hosts=2) as made:
        made.lab.add("bare", "none")
        made.lab.add("eth", "ethernet")
        yield made


@pytest.fixture
def bed(bed):
    yield bed
    bed.lab.set("h1", umad_access=1, memlock=0, fail_verbs=0)


def messages(agent):
    """Without the notices of every probe: the port's control plane, and its largest MTU."""
    return [line for line in agent.log().splitlines() if line.startswith("net_ipoib")
            and not re.search(r"control=\w+, as |the MTU may be up to ", line)]


def assert_one_message(agent, *patterns):
    found = messages(agent)
    assert len(found) == 1, agent.log()
    for pattern in patterns:
        assert re.search(pattern, found[0]), found[0]


@pytest.mark.parametrize("key, value, cure", [
    ("colour", "red", "ibdev"), ("l2", "token-ring", "ether.*native"),
    ("mode", "fast", "datagram.*connected"), ("datapath", "x", "direct.*verbs"),
    ("control", "x", "umad.*rdmacm"), ("rx_spread", "x", "flow.*peer"), ("pkey", "0x10000", ""),
    ("pkey", "0x8000", ""), ("pkey", "12zz", ""), ("port", "0", ""), ("port", "-1", ""),
    ("port", "9", "ibstat"), ("mac", "02:00:00", ""), ("mac", "01:00:5e:00:00:01", "unicast"),
    ("ip", "10.0.0.256", ""), ("peer", "nonsense", ""), ("copybreak", "99999", ""),
    ("inline", "99999", ""), ("inline", "", ""), ("ibdev", "mlx5_7", "ibv_devices")])
def test_a_bad_device_argument(bed, key, value, cure):
    with pytest.raises(OSError):
        bed.plug("h1", **{key: value})
    assert_one_message(bed.agent("h1"), f"{key}|{value or key}", cure)


@pytest.mark.parametrize("host, cause, cure", [("bare", "no InfiniBand adapter", "ib_uverbs"),
                                               ("eth", "Ethernet mode", "net_mlx5")])
def test_no_infiniband_port(bed, host, cause, cure):
    with pytest.raises(OSError):
        bed.plug(host)
    assert_one_message(bed.agent(host), cause, cure)


def test_no_permission_on_the_umad_device(bed):
    bed.lab.set("h1", umad_access=0)
    with pytest.raises(OSError):
        bed.port("h1", control="umad")
    assert_one_message(bed.agent("h1"), "umad", "[Pp]ermission|access")
    bed.lab.set("h1", umad_access=1)
    bed.port("h1", control="umad")


def test_a_low_locked_memory_limit(bed, datapath):
    bed.lab.set("h1", memlock=1)
    agent = bed.new_agent("h1", ["prlimit", "--memlock=65536:"])
    with pytest.raises(OSError):
        bed.port(agent)
    assert_one_message(agent, "locked", "ulimit -l")


def test_a_partition_that_the_port_is_not_in(bed):
    port = bed.plug("h1", pkey="0x8555").setup().start(wait=False)
    wait_for(lambda: messages(port.agent), "a message")
    assert_one_message(port.agent, "555", "partition")
    assert not port.link_up()


def test_no_subnet_manager_until_later(make_bed):
    bed = make_bed(hosts=1, sm=False)
    port = bed.plug("h1").setup().start(wait=False)
    wait_for(lambda: messages(port.agent), "a message")
    assert not port.link_up()
    assert_one_message(port.agent, "subnet manager", "OpenSM")
    bed.lab.sm("start")
    port.wait_link()


def test_any_one_verbs_call_may_fail(bed, datapath):
    agent, peer = bed.agent("h1"), bed.port("h2")
    sink, idle = peer.sink(), bed.lab.objects("h1")
    for call in range(1, 1000):
        agent.forget_log()
        before = bed.lab.counters("h1")
        bed.lab.set("h1", fail_verbs=call)
        try:
            port = bed.port("h1")
        except OSError:
            assert messages(agent), f"call {call} failed in silence"
            agent.clean_up()
            assert bed.lab.objects("h1") == idle, f"call {call}"
            continue
        bed.lab.set("h1", fail_verbs=0)
        pump(port.generate(peer, first_flow=call), sink, 10)
        agent.clean_up()
        if not (bed.lab.counters("h1") - before)["injected_failures"]:
            break
    assert 10 < call < 999
