# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""rdma-core's own programs are the model's independent check."""

import re
import subprocess

import pytest

from harness.lab import Lab

# The servers listen on every address, so both ends get a network namespace.
PAIR = """
ip link set lo up
"$IBLAB" exec h1 "$@" >/dev/null &
until ss -Hltn | grep -q .; do kill -0 $! || exit 1; sleep 0.01; done
"$IBLAB" exec h2 "$@" 127.0.0.1 && wait $!
"""


@pytest.fixture(scope="module")
def lab():
    with Lab() as made:
        yield made


@pytest.mark.parametrize("command", [
    "ibv_ud_pingpong -c -n 50",
    "ibv_ud_pingpong -c -n 600 -e -g 0 -s 4096",
    "ibv_rc_pingpong -c -n 50 -s 65520",
    "ibv_rc_pingpong -n 50 -N -s 16 -e",
    "ibv_srq_pingpong -c -n 200",
    "ib_send_bw -F -c UD -n 200",
    "ib_send_bw -F -c RC -n 200",
    pytest.param("ibv_ud_pingpong -e -n 70000 -s 8", marks=pytest.mark.full),
    pytest.param("ibv_srq_pingpong -e -n 70000 -s 8", marks=pytest.mark.full),
])
def test_traffic_between_two_hosts(lab, command):
    before = lab.counters("h1")
    output = lab.run("h1", "unshare", "-rn", "sh", "-c", PAIR, "sh", *command.split(),
                     timeout=250).stdout
    assert "invalid data" not in output
    assert (lab.counters("h1") - before)["rx_packets"] >= 50
    assert lab.diagnoses() == []


@pytest.mark.parametrize("command, expected", [
    ("ibv_devinfo -v", r"(?s)mlx5_0.*PORT_ACTIVE.*InfiniBand.*GID\[ *0\]:\s+fe80"),
    ("/usr/sbin/ibstat", r"(?s)State: Active.*Base lid: 2\n"),
    ("/usr/sbin/ibnetdiscover", r'(?s)Switch.*"sm mlx5_0".*"h1 mlx5_0".*"h2 mlx5_0"'),
    ("/usr/sbin/saquery -N", r"(?s)(NodeRecord dump.*){4}"),
    ("/usr/sbin/saquery -g", r"ff12:401b:ffff::ffff:ffff"),
    ("/usr/sbin/sminfo", r"sm lid 1 .*SMINFO_MASTER"),
    ("/usr/sbin/ibroute -D 0,1", r"0x0003 003"),
    ("ls /dev/infiniband /sys/class/infiniband", r"(?s)umad0.*uverbs0.*mlx5_0"),
])
def test_description(lab, command, expected):
    assert re.search(expected, lab.run("h1", *command.split()).stdout)


def test_wireshark_dissects_the_capture():
    with Lab(capture=True) as lab:
        lab.run("h1", "/usr/sbin/saquery", "-N")
        for command in "ibv_ud_pingpong -n 2 -g 0", "ibv_rc_pingpong -n 2 -s 2500":
            lab.run("h1", "unshare", "-rn", "sh", "-c", PAIR, "sh", *command.split())
        summary = subprocess.run(["tshark", "-r", lab.flush_capture()], text=True, check=True,
                                 capture_output=True).stdout
    for packet in ("SubnAdmGetTableResp(NodeRecord)", "UD Send Only", "RC Send First",
                   "RC Send Middle", "RC Send Last", "RC Acknowledge"):
        assert packet in summary
    assert "Malformed" not in summary


def test_the_help_describes_every_setting_and_counter(lab):
    text = "".join(lab.iblab("help", topic) for topic in ("settings", "flaws", "counters"))
    # Names with a dot come in families.
    names = {name for command in ("set", "counters") for target in ("h1", "subnet")
             for name in re.findall(r"(?m)^\w+\b(?!\.)", lab.iblab(command, target))}
    assert len(names) > 100 and names - set(re.findall(r"\w+", text)) == set()
