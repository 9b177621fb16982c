# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The commands that the pages show work as they stand, and the reference is whole."""

import re
import shlex

import pytest

from harness import eal, packets
from harness.manual import Reader, blocks, commands, shown
from harness.paths import ROOT
from harness.wait import wait_for

COMMAND = re.compile(r"\$ |testpmd>|--vdev|\(|(cc|export|ip|meson|modprobe) |"
                     r"(build/|devtools/|dpdk-|sphinx-)[\w./-]+ ")
NOT_RUN = {
    "modprobe -r": "would unload the machine's modules",
    "devtools/test.sh": "would run the tests themselves",
    "devtools/bench.sh": "suite perf compares its figures",
}
SMALL = "--no-pci --no-huge -m 1024"


@pytest.fixture
def reader(tmp_path):
    with Reader(tmp_path) as made:
        yield made


def on_h1(reader, bed):
    return reader.shell(prefix=bed.lab.prefix("h1"))


def uninstalled(command):
    """The command for a checkout whose driver is built but not installed."""
    return (command.replace("dpdk-ipoib-doctor", "build/dpdk-ipoib-doctor")
            .replace("--vdev", "-d build/librte_net_ipoib.so --vdev"))


def test_every_block_of_commands_has_a_test():
    sources = "".join(path.read_text() for path in ROOT.glob("app/test-ipoib/e2e/*/*.py"))
    tested = {shown(*found) for found in
              re.findall(r'\b(?:shown|commands)\("(\w+)", "([^"]+)"\)', sources)}
    pages = ["README", *(path.stem for path in ROOT.glob("doc/*.rst"))]
    assert [(page, block) for page in pages for block in blocks(page) if COMMAND.match(block)
            and block not in tested and not any(text in block for text in NOT_RUN)] == []


def test_the_harmless_testpmd_receives_and_sends_nothing(reader, make_bed):
    testpmd = uninstalled(commands("README", "rxonly")[-1])
    bed = make_bed()
    peer, shell = bed.port("h2"), on_h1(reader, bed)
    shell.start(testpmd, "RX-packets")

    def received():
        peer.send_to("255.255.255.255", packets.arp(1, peer.mac, "10.0.0.2", "10.0.0.1"))
        return re.search("RX-packets: [1-9]", shell.output)
    wait_for(received, "a packet")
    shell.interrupt()
    assert bed.lab.counters("h1")["tx_packets"] == 0


def test_the_doctor(reader, make_bed):
    [doctor] = commands("troubleshooting", "doctor --self-test")
    assert doctor == commands("README", "rxonly")[1]
    bed = make_bed()
    bed.expect_diagnoses = True  # It sends with a bad key on purpose.
    assert "Use --vdev=" in on_h1(reader, bed).run(uninstalled(doctor))


def test_opensm_takes_the_partitions_file(make_bed):
    bed = make_bed(hosts=1, partitions=shown("start", "ALL=full"))
    groups = bed.lab.run("h1", "/usr/sbin/saquery", "-g").stdout
    rates = dict(re.findall(r"(?s)ff12:401b:(\w+)::ffff:ffff.*?Rate\.+(\w+)", groups))
    assert rates == {"ffff": "0x83", "8001": "0x87"}, "10 and 40 Gb/s"
    assert bed.port("h1", pkey="0x8001").link_up()


@pytest.mark.full
def test_a_real_hosts_steps_end_in_a_ping(reader):
    """The hosts run the real kernel, and the one with DPDK may not open umad."""
    (reader.folder / "partitions.conf").write_text(shown("start", "ALL=full"))
    dpdk, other = (f"build/iblab exec {host} " for host in ("l1", "l2"))
    shell = reader.shell("build/iblab up", "build/iblab linux up l1 l2",
                         "build/iblab partitions partitions.conf restart",
                         "build/iblab set l1 umad_access=0")
    shell.run(*(host + line for host in (dpdk, other) for line in commands("start", "type ipoib")))
    [doctor], [testpmd] = commands("start", "--self-test"), commands("start", "icmpecho")
    assert "Use --vdev=" in shell.run(dpdk + uninstalled(doctor), timeout=300)
    reader.shell().start(dpdk + uninstalled(testpmd), "Press enter to exit")
    shell.run(*(other + line for line in commands("start", "ping -c")))


def test_the_lab(reader):
    printed = reader.shell().run(*commands("lab", "ibv_devinfo"))
    assert "PORT_ACTIVE" in printed and "ff12:401b:ffff::ffff:ffff" in printed
    assert (reader.folder / "fabric.pcap").stat().st_size > 500


def test_stock_hosts(reader):
    *setup, client, down = commands("lab_linux", "udaddy")
    shell = reader.shell(*setup)
    # The server does not say when it listens.
    wait_for(lambda: shell.succeeds(client), "udaddy to be answered")
    assert "data transfers complete" in shell.output
    shell.run(down)


@pytest.mark.full
def test_linux_hosts(reader):
    *setup, down = commands("lab_linux", "linux up")
    shell = reader.shell(*setup)
    table = (ROOT / "doc/lab_linux.rst").read_text()
    mode, child, dhcp, serve, send = re.findall(r"(?m)^[a-z].*  ``(.*?)``", table)
    l1, l2 = "build/iblab exec l1 ", "build/iblab exec l2 "
    reader.shell().start(l2 + serve, "ready")
    assert "arrived 1000000:" in shell.run(l2 + mode, l1 + send)
    reader.shell().start(l2 + "dnsmasq -d -p0 -9 -F 192.0.2.50,192.0.2.50", "started")
    reader.shell().start(l1 + dhcp, "DHCPv4 address 192.0.2.50")
    shell.run(l1 + child)
    shell.run(*(l2 + line for line in commands("gateway", "ip route add")), down)


@pytest.mark.full
@pytest.mark.parametrize("recipe, question, answer", [
    (lambda: commands("connected", "dpdk-testpmd"), "show port info 0", "MTU: 65520"),
    (lambda: commands("receive", "--multi-rx-mempool"), "show port info 0", "Link status: up"),
], ids=["connected", "receive"])
def test_an_interactive_testpmd(reader, make_bed, recipe, question, answer):
    [testpmd] = recipe()
    shell = on_h1(reader, make_bed())
    shell.run("export LD_LIBRARY_PATH=$PWD/build")
    shell.start(testpmd.replace("--no-pci", SMALL), "testpmd> ")
    shell.start(question, answer)
    shell.run("quit")


@pytest.mark.full
def test_clearing_up_after_a_crash(reader, make_bed):
    bed = make_bed()
    port = bed.port(bed.new_agent("h1"))
    port.join("239.1.2.3")
    port.agent.kill()
    [testpmd] = commands("multicast", "echo quit")
    on_h1(reader, bed).run(testpmd.replace("--no-pci", f"{SMALL} -d build/librte_net_ipoib.so"))
    assert bed.lab.groups("h1") == {}


def test_the_pcap_tool_prints_what_is_shown(reader):
    [command] = commands("gro", "$ build/dpdk-ipoib-gro-pcap")
    assert shown("gro", command).partition("\n")[2] in reader.shell().run(command)


def test_the_router_takes_the_addresses_and_rules(reader, bed):
    (reader.folder / "routes.cfg").write_text(shown("gateway", "next hop"))
    [router] = commands("gateway", "--vdev")
    # The Ethernet adapter is a stand-in.
    router = re.sub(r"-l \S+ -a \S+", shlex.join([*eal.options(), "--vdev=net_null0,no-rx=1"]),
                    router)
    shell = on_h1(reader, bed)
    shell.start(f"build/{router} --rule_ipv4 routes.cfg", "port 1: link up")
    assert shell.interrupt() == 0


@pytest.mark.full
def test_two_hosts_are_measured(reader):
    """The kernel's half runs over the loopback of the reader's namespace."""
    shell = reader.shell(
        "build/iblab up && build/iblab add otherhost && ip address add 10.0.0.2 dev lo",
        "export REMOTE='build/iblab exec'",
        "export EAL='--no-huge -m 256 --no-shconf --no-telemetry -d build/librte_net_ipoib.so'")
    [command] = commands("performance", "two-hosts.sh")
    printed = shell.run(f"build/iblab exec h1 {command}")
    assert len(re.findall(r"(?m)^(net_ipoib|ib0) +[\d.]*[1-9]", printed)) == 4


def test_every_counter_and_argument_is_in_the_reference(bed):
    text = "".join((ROOT / "doc" / page).read_text() for page in ("nic.rst", "connected.rst"))
    of_ethdev = re.compile(r"[rt]x_(good_|q\d|errors|missed|mbuf_alloc)")
    counters = [name for name in bed.port("h1").xstats() if not of_ethdev.match(name)]
    with pytest.raises(OSError):
        bed.plug("h1", unknown=1)
    arguments = re.findall(r" (\w+=)", bed.agent("h1").log().partition("the arguments are")[2])
    assert len(counters) > 50 and len(arguments) > 15
    assert [name for name in counters + arguments if f"``{name}" not in text] == []
