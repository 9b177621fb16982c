# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The lab's stock hosts, checked with unmodified librdmacm programs and without the driver."""

import re
import subprocess
from contextlib import ExitStack

import pytest

from harness import packets
from harness.kernel import Kernel
from harness.lab import Lab, LabError
from harness.wait import wait_for

pytestmark = pytest.mark.full

PORT_SPACES = {"udp": "0x111", "ipoib": "0x2"}
GROUP = "239.1.2.3"


@pytest.fixture(scope="module", params=[False, True], ids=["physical", "virtual"])
def kernels(request):
    with Lab(hosts=2, vfs=request.param) as lab:
        yield [Kernel(lab, f"h{n}", f"10.0.0.{n}/24") for n in (1, 2)]


@pytest.fixture
def spawn():
    with ExitStack() as stack:
        def start(kernel, *command):
            process = stack.enter_context(subprocess.Popen(
                [*kernel.lab.prefix(kernel.host), "stdbuf", "-oL", *command], text=True,
                stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
            stack.callback(process.kill)
            return process
        yield start


def read_until(process, text):
    seen = ""
    while text not in seen:
        line = process.stdout.readline()
        assert line, f"no '{text}' in:\n{seen}"
        seen += line
    return seen


def assert_passes(process):
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0 and "data transfers complete" in output, output


def test_mckey(kernels, spawn):
    """mckey sleeps for 3 s, so both port spaces run at once."""
    one, two = kernels
    pkey = one.status()["pkey"]
    expected = {"ipoib": packets.mgid(GROUP, pkey)}
    expected["udp"] = expected["ipoib"][:3] + b"\1" + expected["ipoib"][4:]
    processes = []
    for name, space in PORT_SPACES.items():
        processes.append(spawn(two, "mckey", "-m", GROUP, "-b", "10.0.0.2", "-p", space))
        joined = re.search(r"dgid: (\S+)", read_until(processes[-1], "joined"))
        assert packets.ip_bytes(joined[1]) == expected[name]
        processes.append(spawn(one, "mckey", "-m", GROUP, "-b", "10.0.0.1", "-p", space, "-so"))
    for process in processes:
        assert_passes(process)
    wait_for(lambda: not set(expected.values()) & set(one.lab.groups()), "the groups to go")


@pytest.mark.parametrize("space", PORT_SPACES.values(), ids=PORT_SPACES)
def test_udaddy(kernels, spawn, space):
    server = spawn(kernels[1], "udaddy", "-p", space, "-c", "1")

    def client_passes():
        output = kernels[0].lab.run("h1", "udaddy", "-p", space, "-s", "10.0.0.2", check=False)
        # Status 1 is the refusal of a host where nobody listens yet.
        assert output.returncode == 0 or "UNREACHABLE, error: 1" in output.stdout, output.stdout
        return "data transfers complete" in output.stdout

    wait_for(client_passes, "udaddy's server")
    assert_passes(server)


def test_the_kernel_counts_its_users(kernels, spawn):
    one = kernels[0]
    mgid = packets.mgid(GROUP, one.status()["pkey"])
    one.command("join", "ib0", GROUP)
    user = spawn(one, "mckey", "-m", GROUP, "-b", "10.0.0.1", "-p", PORT_SPACES["ipoib"])
    read_until(user, "joined")
    one.command("leave", "ib0", GROUP)
    assert mgid in one.lab.groups("h1")
    user.kill()
    wait_for(lambda: mgid not in one.lab.groups("h1"), "the leave after the last user's death")


@pytest.mark.parametrize("words, complaint", [
    ("start", "runs already"), ("up ib7", "no such interface"), ("address ib0 10.0.0.1", "usage"),
    ("join ib0 10.0.0.1", "usage"), ("child ib0 0x8000", "usage")])
def test_bad_commands(kernels, words, complaint):
    with pytest.raises(LabError, match=complaint):
        kernels[0].command(*words.split())
