# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""DPDK's examples, unmodified and from cold, with the device arguments that the table in
doc/applications.rst gives them. Most stand between Linux hosts in two partitions."""

import re
import signal
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path

import pytest

from harness import apps, eal, packets
from harness.bed import Bed, Site
from harness.checkout import build_option
from harness.linux import LinuxGuest
from harness.paths import ROOT
from harness.processes import eal_options, shared_memory
from harness.wait import wait_for

SOURCE = Path(build_option("dpdk_src"), "examples")
SECOND = "0x8002"
# The status of a program that has no handler for Ctrl-C.
KILLED = -signal.SIGINT
LOOP = "(?i)entering .*loop"
EVENTS = "--vdev=event_sw0"
HOP = packets.mac("02:00:00:00:aa:01")
# Where a program's folder is not the example's.
EXAMPLE_OF = {"ethtool-app": "ethtool",
              **dict.fromkeys(["server", "node", "efd_server", "efd_node"], "server_node_efd")}
ELSEWHERE = {"l3fwd": "apps/test_app_l3fwd.py", "l3fwd-power": "apps/test_app_l3fwd.py",
             "symmetric_mp": "processes/test_examples.py",
             "client_server_mp": "processes/test_examples.py"}


def table():
    """Pairs of an example and what the manual says that it needs."""
    page = (ROOT / "doc/applications.rst").read_text()
    rows = re.findall(r"(?m)^   \* - (``.*(?:\n {7}.*)*)\n {5}- (.*(?:\n {7}.*)*)", page)
    return [(name, needs) for names, needs in rows for name in re.findall("``(.+?)``", names)]


def in_this_dpdk(name):
    return {"flow_classify": eal.release() < (23, 11),
            "l2fwd-macsec": eal.release() >= (23, 7)}.get(name, True)


def test_the_table_has_every_example_that_uses_a_port_and_all_that_it_claims_have_a_test():
    def example(file):
        parts = file.relative_to(SOURCE).parts
        return parts[parts[0] == "multi_process"]
    users = {example(file) for file in SOURCE.rglob("*.c") if "rte_eth_dev_" in file.read_text()}
    assert sorted(name for name, _ in table() if in_this_dpdk(name)) == sorted(users)

    here = Path(__file__)
    tested = {EXAMPLE_OF.get(name, name) for name in re.findall(r'Run\("(.+?)"', here.read_text())}
    tested |= {name for name, file in ELSEWHERE.items()
               if name.removesuffix("_mp") in (here.parents[1] / file).read_text()}
    assert {name for name, needs in table() if not re.match("Cannot|Not run", needs)} == tested


@pytest.fixture(scope="module")
def site():
    partitions = f"Default=0x7fff, ipoib : ALL=full;\nSecond={SECOND}, ipoib : ALL=full;"
    with Site(hosts=2, partitions=partitions) as made, LinuxGuest(made.lab, 2) as guest:
        l1, l2 = guest.hosts
        hosts = l1, l2.add_child(int(SECOND, 16))
        for host in hosts:
            # On a busy machine the SA may need more than ARP's three seconds.
            host.sysctl({"ipv4/neigh/{}/mcast_solicit": 20})
        yield made, hosts


@pytest.fixture
def bed(site, devargs):
    with Bed(site[0], devargs) as made:
        yield made


@pytest.fixture
def ends(site):
    """A Linux host in each partition. They know no neighbour."""
    yield site[1]
    for host in site[1]:
        host.ip(*(f"{line} dev {host.interface}" for line in (
            "address flush scope global", "route flush proto boot", "neighbour flush")))


def bridge(ends, **devargs):
    """The hosts share an IP subnet, and the ports get no address. Returns the ports."""
    for n, host in enumerate(ends):
        host.add_addresses(f"10.0.0.{n + 1}/24")
    return [eal.vdev(0, **devargs), eal.vdev(1, pkey=SECOND, **devargs)]


def router(ends, nets=("198.18.0.", "198.18.1.")):
    """Each host is .10 in an IP subnet whose router, .1, is a port. Returns the ports."""
    for host, net in zip(ends, nets):
        host.add_addresses(f"{net}10/24")
        host.ip(f"route replace default via {net}1")
    return [eal.vdev(0, ip=f"{nets[0]}1"), eal.vdev(1, ip=f"{nets[1]}1", pkey=SECOND)]


def converse(ends, address):
    """The very first packet must get its answer."""
    l1, l2 = ends
    l1.ping(address, sizes=[56, 1400])
    with l2.serve():
        l1.send_tcp(address, 20_000)


def stream(bed, count, expected, **far):
    """Sends COUNT packets through a router at 10.0.0.1, to a port with the device arguments FAR.
    EXPECTED of them must arrive unchanged."""
    sender = bed.port("h2", ip="10.0.0.2", peer=f"{HOP.hex(':')}@10.0.0.1")
    receiver = bed.port("h2", ip="10.0.1.2", **far)
    sent = [packets.udp("10.0.0.2", "10.0.1.2", b"%d" % n, size=200) for n in range(count)]
    sender.send(*(packets.ether(HOP, sender.mac, packet) for packet in sent))
    for _ in range(expected):
        sent.remove(receiver.expect(lambda m: m.ether_type == packets.IPV4).packet)
    sender.close()
    receiver.close()


@dataclass
class Run:
    name: str
    options: str = ""
    ready: str = LOOP
    lcores: int = 1
    status: int = 0
    extra: list = field(default_factory=list)
    memory: int = 512

    def needs(self):
        return dict(table())[EXAMPLE_OF.get(self.name, self.name)]

    def check(self, ports):
        """The ports have the table's device arguments, beside those that every port has."""
        keys, common = (set(re.findall(r"(\w+)=", text)) for text in (str(ports), eal.vdev()))
        listed = set(re.findall(r"``(\w+)=", self.needs()))
        assert keys - common - {"pkey", "allow"} == listed - common

    def start(self, bed, ports, host="h1", **keywords):
        if not in_this_dpdk(self.name):
            pytest.skip("this DPDK does not have the example")
        self.check(ports)
        return apps.example(bed, host, self.name, [*ports, *self.extra], self.options.split(),
                            self.ready, self.lcores, memory=self.memory, status=self.status,
                            **keywords)


def each(*runs):
    return pytest.mark.parametrize("run", [
        pytest.param(run, id=run.name, marks=pytest.mark.full) for run in runs])


def test_skeleton_takes_ports_from_the_allow_list(bed, ends):
    # That is the only way into F-Stack and dperf, and dperf wants a name as long as a PCI address.
    ports = [port.replace("--vdev=net_ipoib", "--allow=net_ipoib00") for port in bridge(ends)]
    with Run("skeleton", ready="forwarding packets", status=KILLED).start(bed, ports):
        converse(ends, "10.0.0.2")


@each(Run("rxtx_callbacks", ready="forwarding packets", status=KILLED),
      Run("flow_classify", f"--rule_ipv4={SOURCE}/flow_classify/ipv4_rules_file.txt",
          "forwarding packets", status=KILLED))
def test_example_that_keeps_the_macs_bridges_with_no_device_argument(bed, ends, run):
    with run.start(bed, bridge(ends)):
        converse(ends, "10.0.0.2")


@each(Run("l2fwd", "-p3 -q2"),
      Run("l2fwd-event", "-p3 --mode=eventdev", lcores=3, extra=[EVENTS, "-S2"]),
      Run("l2fwd-keepalive", "-p3 -q2 -K1000", lcores=2),
      Run("l2fwd-crypto", "-p3 -q2 --chain CIPHER_ONLY --cipher_algo null",
          extra=["--vdev=crypto_null0", "--vdev=crypto_null1"]),
      Run("l3fwd-graph", "-p3 --config=(0,0,1),(1,0,1)", lcores=2))
def test_example_that_makes_up_macs_routes_with_an_address_on_each_port(bed, ends, run):
    with run.start(bed, router(ends)):
        converse(ends, "198.18.1.10")


@pytest.mark.full
def test_link_status_interrupt_reports_a_pulled_cable_and_carries_on(bed, ends):
    with Run("link_status_interrupt", "-p3 -q2", status=KILLED).start(bed, router(ends)) as program:
        converse(ends, "198.18.1.10")
        for up, word in (False, "down"), (True, "up"):
            start = len(program.output)
            bed.lab.link("h1", up)
            for port in 0, 1:
                program.expect(f"Port {port} Link {word}", start)
        converse(ends, "198.18.1.10")


@each(Run("l2fwd-jobstats", "-p3 -q2", status=KILLED),
      # After Ctrl-C its worker may wait for the distributor, which has ended.
      Run("distributor", "-p3", "doing packet RX", 5, -signal.SIGTERM, memory=1024),
      Run("packet_ordering", "-p3", r"rx_thread\(\) started", lcores=3),
      Run("qos_sched", f"--pfc 0,1,0,1 --mnc 2 --msz 8191 --cfg {SOURCE}/qos_sched/profile.cfg",
          r"sched\+write", 3, KILLED, ["--main-lcore=2"]))
def test_example_that_waits_for_full_bursts_or_goes_one_way_passes_a_stream(bed, run):
    with run.start(bed, [eal.vdev(0, ip="10.0.0.1"), eal.vdev(1, ip="10.0.1.1", pkey=SECOND)]):
        stream(bed, 64, 8, pkey=SECOND)


@pytest.mark.full
def test_qos_meter_passes_green_packets(bed):
    # It takes a packet's colour from the last byte of the destination MAC, and 0 is green.
    ports = [eal.vdev(0, ip="10.0.0.1", mac="02:00:00:00:01:00"),
             eal.vdev(1, ip="10.0.1.1", pkey=SECOND)]
    with Run("qos_meter", "-p3", "port RX = 0", status=KILLED).start(bed, ports):
        stream(bed, 8, 8, pkey=SECOND)


@each(Run("dma", "-p 1 -c sw", lcores=2),
      Run("eventdev_pipeline", "-r1 -t1 -e1 -w2 -s2 -n0", "executing scheduler", 2, extra=[EVENTS]))
def test_example_with_one_port_routes_on_it(bed, run):
    with run.start(bed, [eal.vdev(ip="10.0.0.1")]):
        stream(bed, 64, 64)


def test_ip_fragmentation_splits_what_is_over_1500_bytes(bed, ends):
    l1, l2 = ends
    run = Run("ip_fragmentation", "-p3 -q2", status=KILLED)
    with run.start(bed, router(ends, ("100.10.0.", "100.20.0."))):
        before = l2.counters()
        l1.ping("100.20.0.10", sizes=[1472, 2016], options="-M dont")
        assert (l2.counters() - before)["Ip.ReasmReqds"] == 2


@pytest.mark.full
def test_ip_reassembly_joins_fragments(bed, ends):
    l1, l2 = ends
    ports = router(ends, ("100.10.0.", "100.20.0."))
    l1.ip("route replace default via 100.10.0.1 mtu 576")
    with Run("ip_reassembly", "-p3 -q2 --maxflows=64").start(bed, ports):
        before = l1.counters(), l2.counters()
        l1.ping("100.20.0.10", sizes=[1400], options="-M dont")
        assert (l1.counters() - before[0])["Ip.FragCreates"] == 3
        assert (l2.counters() - before[1])["Ip.ReasmReqds"] == 0


@pytest.mark.full
def test_example_that_exits_from_its_signal_handler_ends_cleanly_under_traffic(bed, ends):
    # The handler mostly interrupts a burst, so EAL unmaps the rings of a port that could not stop.
    with ExitStack() as outlasting, Run("ip_reassembly", "-p3 -q2 --maxflows=64").start(
            bed, router(ends, ("100.10.0.", "100.20.0."))):
        for host, other in zip(ends, ("100.20.0.10", "100.10.0.10")):
            outlasting.enter_context(host.start("ping", "-ni0.002", other, ready="bytes from"))


@pytest.mark.full
def test_ipv4_multicast_forwards_a_group_to_the_other_partition(bed, ends):
    l1, l2 = ends
    # The example's table sends this group to port 1.
    group = "224.0.0.102"
    run = Run("ipv4_multicast", "-p3 -q2", status=KILLED, memory=1024)
    with run.start(bed, bridge(ends)), l2.serve(group):
        before = l2.counters()

        def arrived():
            l1.run("ping", "-n", "-c1", "-W0.2", "-I", l1.interface, group, check=False)
            return (l2.counters() - before)["Icmp.InEchos"]
        # All-multicast learns of a group only once the sender has made it.
        wait_for(arrived, "the group's traffic")


def comes_back(bed):
    peer = bed.port("h2", ip="10.0.0.2")
    packet = packets.udp("10.0.0.2", "10.0.0.1", size=1400)
    peer.send(packets.ether(HOP, peer.mac, packet))
    peer.expect(lambda m: m.packet == packet)
    peer.close()


@pytest.mark.full
def test_ethtool_shows_and_changes_a_port_that_sends_packets_back(bed):
    with Run("ethtool-app", ready="EthApp>", lcores=2).start(
            bed, [eal.vdev(ip="10.0.0.1")]) as program:
        comes_back(bed)
        for line, answer in [("drvinfo", r"driver: net_ipoib.*\s+firmware-version: \d"),
                             ("link", "Port 0: Up"), ("portstats 0", r"Out: [1-9]"),
                             ("macaddr 0 02:00:00:00:00:77", "MAC address changed"),
                             ("stop 0", "EthApp>"), ("mtu 0 2000", "MTU set to 2000"),
                             ("open 0", "EthApp>"), ("ringparam 0 256 256", "EthApp>"),
                             ("ringparam 0", "Rx Pending: 256")]:
            program.command(line, answer)
        assert not re.search("Error|not supported", program.output)
        comes_back(bed)
        program.command("quit", "Closing port 0... Done")
        program.process.wait(60)


def adapt(folder, source, *replacements):
    """Copies one of an example's scripts, with two ports in place of its four. Both pipelines
    insist on an MTU of 8982 without scatter, so they need connected mode and large mbufs."""
    lines = (SOURCE / source).read_text().splitlines(keepends=True)
    text = "".join(line for line in lines
                   if not re.search(r"LINK[23]|0000:3b|(port in|table) [23]", line))
    for old, new in [*replacements, (r"0000:(02|18):00\.", "net_ipoib"),
                     ("buffer 2304 pool 32K", "buffer 9472 pool 8K"),
                     ("pkt 2176 pool 32K", "pkt 9344 pool 8K")]:
        text = re.sub(old, new, text)
    (made := folder / Path(source).name).write_text(text)
    return made


@pytest.mark.full
def test_ip_pipeline_bridges(bed, ends, tmp_path):
    script = adapt(tmp_path, "ip_pipeline/examples/l2fwd.cli")
    run = Run("ip_pipeline", f"-h 127.0.0.1 -s {script}", "action fwd port 0", 2, KILLED)
    with run.start(bed, bridge(ends, mode="connected"), prefix=bed.namespace().prefix):
        converse(ends, "10.0.0.2")


@pytest.mark.full
def test_pipeline_bridges(bed, ends, tmp_path):
    # It never sends an incomplete burst. Older ones send on the number that they received on.
    flip = "xor" not in (SOURCE / "pipeline/examples/l2fwd.spec").read_text()
    io = adapt(tmp_path, "pipeline/examples/ethdev.io",
               (r"out (\d) .*", lambda out: f"out {out[1]} ethdev net_ipoib{int(out[1]) ^ flip} "
                                            "txq 0 bsz 1"))
    script = adapt(tmp_path, "pipeline/examples/l2fwd.cli", ("/tmp/", f"{tmp_path}/"),
                   (r"\S+ethdev.io", str(io)), (r"\./examples", str(SOURCE)))
    # It compiles the pipeline, and finds the installed headers through these.
    headers = subprocess.check_output(["pkg-config", "--cflags-only-I", "libdpdk"], text=True)
    path = ":".join(word.removeprefix("-I") for word in headers.split())
    prefix = [*bed.namespace().prefix, "env", f"RTE_INSTALL_DIR={SOURCE.parent}", f"CPATH={path}"]
    run = Run("pipeline", f"-h 127.0.0.1 -s {script}", "PIPELINE0 enable", 2, KILLED)
    with run.start(bed, bridge(ends, mode="connected"), prefix=prefix):
        converse(ends, "10.0.0.2")


def gateway(bed, folder, here):
    """The IPsec gateway of Linux host HERE, which is 0 or 1. The tunnel is on port 0."""
    there = 1 - here
    key = "aead_algo aes-128-gcm aead_key " + ":".join(["5a"] * 20)
    any_port = "sport 0:65535 dport 0:65535"
    (rules := folder / f"{here}.cfg").write_text(f"""\
sp ipv4 out esp protect {5 + here} pri 1 dst 198.18.{there}.0/24 {any_port}
sp ipv4 in esp protect {5 + there} pri 1 dst 198.18.{here}.0/24 {any_port}
sa out {5 + here} {key} mode ipv4-tunnel src 10.0.0.{1 + here} dst 10.0.0.{1 + there}
sa in {5 + there} {key} mode ipv4-tunnel src 10.0.0.{1 + there} dst 10.0.0.{1 + here}
rt ipv4 dst 10.0.0.{1 + there}/32 port 0
rt ipv4 dst 198.18.{here}.0/24 port 1
""")
    ports = [eal.vdev(0, ip=f"10.0.0.{1 + here}"),
             eal.vdev(1, ip=f"198.18.{here}.1", pkey=SECOND if here else None)]
    return Run("ipsec-secgw", f"-p3 -u1 --config=(0,0,0),(1,0,0) -f {rules}",
               extra=["--vdev=crypto_openssl"]).start(bed, ports, f"h{1 + here}")


@pytest.mark.full
def test_two_ipsec_gateways_make_a_tunnel(bed, ends, tmp_path):
    router(ends)
    # The example drops what is over 1500 bytes.
    ends[0].ip("route replace default via 198.18.0.1 mtu 1440")
    with gateway(bed, tmp_path, 0), gateway(bed, tmp_path, 1):
        converse(ends, "198.18.1.10")


@pytest.mark.full
def test_bond_answers_arp_in_adaptive_load_balancing(bed, ends):
    l1, _ = ends
    l1.add_addresses("7.0.0.1/24")
    l1.ip("route add default via 7.0.0.10")
    with Run("bond", ready="bond6>", lcores=2).start(bed, [eal.vdev(0), eal.vdev(1)]) as program:
        # It frees a packet for its own address twice, so this one is for another.
        l1.reaches("198.51.100.1", timeout=0.01)
        assert wait_for(lambda: l1.neighbour("7.0.0.10"), "its answer")[4:] == bed.lab.gid("h1")
        wait_for(lambda: program.command("show", r"IPv4:(\d+)\s")[1] == "1", "the packet")
        program.command("quit", "lcore_main stopped")
        program.process.wait(60)


def test_flow_filtering_steers_its_address_to_queue_1(bed):
    peer = bed.port("h2", ip="192.168.1.9")
    options = "--non-template" * (eal.release() >= (24, 11))
    with Run("flow_filtering", options, ready="port: 0 done").start(
            bed, [eal.vdev(ip=["192.168.1.1", "192.168.1.2"])]) as program:
        for address, queue in ("192.168.1.2", 0), ("192.168.1.1", 1):
            start = len(program.output)
            peer.send(packets.ether(HOP, peer.mac, packets.udp("192.168.1.9", address)))
            assert program.expect(r"dst=(?!FF|33)\S+ - queue=0x(\d)", start)[1] == str(queue)


@contextmanager
def processes(bed, folder, ports, *runs):
    """A primary process with the PORTS, and its secondaries."""
    runs[0].check(ports)
    with shared_memory(bed.lab.prefix("h1"), folder) as prefix, ExitStack() as stack:
        def start(number, run):
            words = [*eal_options(prefix, folder, number, run.lcores), *run.extra,
                     *([] if number else ports)]
            program = stack.enter_context(
                apps.Example(prefix, run.name, [*words, "--", *run.options.split()]))
            program.expect(run.ready)
            return program
        yield [start(number, run) for number, run in enumerate(runs)]


@pytest.mark.full
def test_server_node_efd_forwards_through_both_nodes(bed, hugepages, tmp_path):
    # It keeps the MACs, and its flows are the first addresses of 0.0.0.0/8, which nobody holds.
    ports = [eal.vdev(0, ip="10.0.0.1", mac=HOP),
             eal.vdev(1, ip="10.0.1.1", pkey=SECOND, peer=f"{HOP.hex(':')}@10.0.1.2")]
    ready = "Finished Process Init"
    # Debian builds rte_efd's AVX2 lookup as a stub, which chooses node 0 for every flow.
    scalar = "--force-max-simd-bitwidth=128"
    runs = [Run("server", "-p3 -n2 -f100", ready, extra=[scalar]), Run("node", "-n0", ready),
            Run("node", "-n1", ready)]
    if (SOURCE / "server_node_efd/efd_node").exists():
        runs = [replace(run, name=f"efd_{run.name}") for run in runs]
    with processes(bed, tmp_path, ports, *runs):
        sender = bed.port("h2", ip="10.0.0.2", peer=f"{HOP.hex(':')}@10.0.0.1")
        receiver = bed.port("h2", ip="10.0.1.2", pkey=SECOND)
        sent = {packets.udp("10.0.0.2", f"0.0.0.{n}") for n in range(1, 9)}
        sender.send(*(packets.ether(HOP, sender.mac, packet) for packet in sent))
        while sent:
            sent.remove(receiver.expect(lambda m: m.packet in sent).packet)


@pytest.mark.full
def test_hotplug_mp_adds_and_removes_a_port_from_either_process(bed, hugepages, tmp_path):
    run = Run("hotplug_mp", ready="example>")
    with processes(bed, tmp_path, [], run, run) as both:
        def ports():
            return [program.command("list", r"(?s)etherdev(.*)example>")[1].split()
                    for program in both]
        for adder, remover in product(both, both):
            adder.command(f"attach {eal.vdev().removeprefix('--vdev=')}", "(?m)^attached device")
            assert ports() == [["0", "net_ipoib0"]] * 2
            remover.command("detach net_ipoib0", "(?m)^detached device")
            assert ports() == [[], []]
