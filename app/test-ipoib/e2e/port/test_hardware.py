# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""What real adapters and kernels ask: pinning, page sizes, forking, and cheap port events."""

import ctypes
import os
import re
import shutil
import struct
from contextlib import contextmanager
from pathlib import Path

import pytest

from harness import packets
from harness.unit import run_unit
from harness.wait import wait_for

MB = 1 << 20
TWO_PARTITIONS = "Default=0x7fff, ipoib : ALL=full;\nTenant=0x8005, ipoib : ALL=full;"


def regions(bed, agent):
    return [mr for mr in bed.lab.objects("h1", "mr") if mr.pid == agent.pid]


def pinned(bed, agent):
    return sum(mr.length for mr in regions(bed, agent))


def assert_passes(sender, receiver, **options):
    packet = packets.udp("10.0.0.1", "10.0.0.2", size=1500)
    sender.send_to(receiver, packet, **options)
    assert receiver.receive()[0].packet == packet


def test_link_rates():
    run_unit("ipoib_hca_autotest")


def test_ports_on_one_pool_pin_it_once_and_outlast_each_other(bed):
    agent, peer = bed.agent("h1"), bed.port("h2")
    pool = agent.pool(16383)
    first = bed.port("h1", pool=pool)
    alone = pinned(bed, agent)
    second = bed.port("h1", pool=pool, datapath="verbs")
    assert alone > 32 * MB and pinned(bed, agent) < alone + 2 * MB
    first.close()
    assert_passes(peer, second)
    assert_passes(second, peer)
    second.close()
    assert not regions(bed, agent)


def test_a_port_sends_from_anothers_pool_without_pinning_it_again(bed):
    agent, peer = bed.agent("h1"), bed.port("h2")
    sender, owner = bed.port("h1"), bed.port("h1", pool=agent.pool(16383))
    before = pinned(bed, agent)

    def sent_in_place():
        misses = sender.xstats()["tx_region_misses"]
        assert_passes(sender, peer, pool=owner.pool)
        return sender.xstats()["tx_region_misses"] == misses
    wait_for(sent_in_place, "the pool to be known")
    assert pinned(bed, agent) == before
    owner.close()
    assert sent_in_place()


def test_a_port_probed_after_the_adapters_return_does_not_share_the_dead_context(make_bed):
    bed = make_bed()
    old = [bed.port("h1", rmv=True), bed.port("h1", rmv=True)]
    bed.lab.fault("h1", "fatal")
    wait_for(lambda: not any(port.link_up() for port in old), "both ports to hear of it")
    bed.lab.fault("h1", "restore")
    assert_passes(bed.port("h1"), bed.port("h2"))


def test_jumbo_mbufs_on_2_mb_pages_need_one_region(bed):
    agent, peer = bed.new_agent("h1"), bed.port("h2")
    socket = agent.call("area_create", kind="external_heap", size=64, mapping=48 * MB,
                        page=2 * MB)["socket"]
    # Each hugepage ends in a gap of more than a base page.
    pool = agent.pool(2047, room=16384, socket=socket)
    port = bed.port(agent, pool=pool, rx_descriptors=128)
    assert len([mr for mr in regions(bed, agent) if mr.length > 1.5 * MB]) == 1
    assert_passes(peer, port)
    assert_passes(port, peer)


def test_every_region_asks_for_relaxed_ordering(bed):
    if re.search(r"GenuineIntel\ncpu family\s*: 6\nmodel\s*: (60|61|63|69|70|71|79|86)\n",
                 Path("/proc/cpuinfo").read_text()):
        pytest.skip("Haswell and Broadwell are spared")
    agent = bed.agent("h1")
    before = agent.result("relaxed_regions")
    bed.port("h1")
    assert agent.result("relaxed_regions") - before == len(regions(bed, agent)) > 1


def test_on_an_old_kernel_a_forked_child_gets_no_registered_page(bed, tmp_path):
    """The lab does not claim that its kernel copies pinned pages at a fork, as 5.12 does."""
    # DPDK's mlx4 and mlx5 drivers would prepare libibverbs too, so EAL must not find them.
    plugins = next(Path("/usr/lib").glob("*/dpdk/pmds-*"))
    for name in "bus_pci", "bus_vdev", "mempool_ring", "net_bond":
        for file in plugins.glob(f"librte_{name}.so*"):
            shutil.copy(file, tmp_path, follow_symlinks=False)
    hide = f'mount --bind {tmp_path} {plugins} && exec "$@"'
    agent = bed.new_agent("h1", ["unshare", "-rm", "sh", "-c", hide, "sh"])
    bed.port(agent)
    maps = re.findall(r"^(\w+)-(\w+) .*?^VmFlags:([^\n]*)",
                      Path(f"/proc/{agent.pid}/smaps").read_text(), re.M | re.S)
    for mr in regions(bed, agent):
        flags = [flags.split() for start, end, flags in maps
                 if int(start, 16) < mr.address + mr.length and mr.address < int(end, 16)]
        assert flags and all("dc" in each for each in flags), mr


@contextmanager
def counting_opens(folder):
    """Yields a function that tells how many files in FOLDER have been opened since it last ran."""
    libc = ctypes.CDLL(None, use_errno=True)
    fd = libc.inotify_init1(os.O_NONBLOCK)
    opened, closed_unwritten = 0x20, 0x10  # With both, the kernel merges no repeats.
    assert libc.inotify_add_watch(fd, bytes(folder), opened | closed_unwritten) >= 0

    def count():
        data, reads = os.read(fd, MB), 0
        while data:
            _, mask, _, length = struct.unpack_from("iIII", data)
            reads += mask == closed_unwritten
            data = data[16 + length:]
        return reads
    try:
        yield count
    finally:
        os.close(fd)


def test_a_port_event_reads_only_the_p_keys_in_use(make_bed):
    bed = make_bed(hosts=1, partitions=TWO_PARTITIONS)
    port = bed.port("h1", pkey="0x8005")
    table = next((bed.lab.dir / "hosts/h1").glob("**/ports/1/pkeys"))
    with counting_opens(table) as reads:
        joins = port.xstats()["group_joins"]
        bed.lab.fault("h1", "reregister")
        port.wait_xstat("group_joins", joins + 1)
        assert reads() == 2


def test_pkey_alone_finds_the_adapter_that_has_the_partition(make_bed):
    bed = make_bed(hosts=1, adapters=2)
    guid = bed.lab.gid("h1:1")[8:].hex()
    bed.lab.set_partitions(f"Default=0x7fff, ipoib : ALL=full;\nT=0x8005, ipoib : 0x{guid}=full;",
                           restart=True)
    assert bed.port("h1", pkey="0x8005").ipoib().lid == bed.lab.lid("h1:1")
