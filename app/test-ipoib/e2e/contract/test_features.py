# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Every claim of doc/features/ipoib.ini has a test."""

import configparser
import re
from pathlib import Path

from harness import eal
from harness.checkout import build_option
from harness.paths import ROOT
from harness.wait import wait_for

TESTS = {
    "Speed capabilities": "apps/show_commands",
    "Link status": "port/the_link_follows_start_and_stop",
    "Link status event": "contract/link_and_removal_events_reach_the_application",
    "Removal event": "contract/link_and_removal_events_reach_the_application",
    "Rx interrupt": "rx/a_packet_wakes_a_sleeper_only_while_enabled",
    "Fast mbuf free": "contract/fast_free_is_taken_and_leaves_copybreak_on",
    "Free Tx mbuf on demand": "port/tx_done_cleanup_returns_a_whole_pool",
    "Queue start/stop": "rx/an_rx_queue_stops_and_starts_alone",
    "Burst mode info": "port/the_burst_mode_names_the_datapath",
    "Power mgmt address monitor": "contract/the_monitored_address_changes_with_the_next_packet",
    "MTU update": "port/the_mtu_can_be_raised_while_running",
    "Scattered Rx": "port/small_mbufs_are_chained_on_receive",
    "LRO": "tx/lro_merges_up_to_its_limit_and_tso_restores_the_segments",
    "TSO": "apps/csum_mode_with_checksum_and_segmentation_offload",
    "Promiscuous mode": "apps/each_host_gets_its_frames_under_its_own_mac",
    "Allmulticast mode": "apps/all_multicast_joins_the_subnets_groups_and_promiscuous_does_not",
    "Unicast MAC filter": "contract/a_virtual_router_s_address_moves_with_its_mac",
    "Multicast MAC filter": "apps/mac_list_joins_and_leaves",
    "RSS hash": "rx/the_published_vectors",
    "RSS key update": "rx/the_key_can_be_changed",
    "RSS reta update": "rx/the_reta_can_be_changed_in_part",
    "SR-IOV": "tenant/two_functions_of_one_port_hear_each_other",
    "L3 checksum offload": "tx/checksums_are_filled_in_without_touching_the_mbuf",
    "L4 checksum offload": "tx/received_checksums_are_judged",
    "Timestamp offload": "contract/each_packet_has_the_time_of_its_arrival",
    "Inner L3 checksum": "contract/inner_and_outer_checksums_are_filled_in",
    "Inner L4 checksum": "contract/inner_and_outer_checksums_are_filled_in",
    "Packet type parsing": "port/packet_types",
    "Rx descriptor status": "rx/rx_queue_count_and_descriptor_status",
    "Tx descriptor status": "rx/tx_descriptor_status",
    "Basic stats": "port/counters_can_be_reset",
    "Extended stats": "apps/frames_that_are_not_ip_are_counted_and_freed",
    "Stats per queue": "rx/each_queue_has_its_own_counters",
    "FW version": "apps/show_commands",
    "Multiprocess aware": "apps/proc_info_shows_the_primarys_port",
}
NOT_BEHAVIOUR = {"Linux", "x86-64", "Usage doc", "Design doc", "Perf doc"}


def test_every_feature_names_a_test_that_exists():
    table = configparser.ConfigParser()
    table.optionxform = str
    table.read(ROOT / "doc/features/ipoib.ini")
    assert set(table["Features"].values()) <= {"Y", "P"}
    assert set(table["Features"]) - NOT_BEHAVIOUR == set(TESTS)
    existing = {f"{path.parent.name}/{name}" for path in ROOT.glob("app/test-ipoib/e2e/*/test_*.py")
                for name in re.findall(r"^def test_(\w+)", path.read_text(), re.M)}
    assert set(TESTS.values()) - existing == set()


def test_each_of_dpdks_features_is_claimed_or_has_a_reason():
    known = configparser.ConfigParser()
    known.optionxform = str
    known.read(Path(build_option("dpdk_src")) / "doc/guides/nics/features/default.ini")
    lines = re.findall(r"^; - (.*)", (ROOT / "doc/features/ipoib.ini").read_text(), re.M)
    missing = [name for line in lines for name in line.split(", ")]
    later = ["Tx queue count"] * (eal.release() < (24, 3))
    assert sorted([*TESTS, *NOT_BEHAVIOUR, *missing]) == sorted([*known["Features"], *later])


def test_link_and_removal_events_reach_the_application(make_bed):
    bed = make_bed(hosts=1)
    port = bed.port("h1", rmv=True)
    bed.lab.link("h1", False)
    wait_for(lambda: port.events()[-1:] == ["link down"], "the link event")
    bed.lab.fault("h1", "remove")
    wait_for(lambda: "removed" in port.events(), "the removal event")
