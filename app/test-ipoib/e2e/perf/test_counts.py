# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite perf: instructions for each packet stay within their record. Nothing is timed."""

import json

import pytest

from harness import cost, flow_cost

MARGIN = 1.05
# What 1,000 flow rules add, for the sets that miss their target.
RULES_RECORDED = {"Access list: COUNT, DROP": 204, "Access list: COUNT, DROP, IPv6": 276}


@pytest.fixture
def recorded():
    record = json.loads(cost.RECORDED.read_text())
    if record["compiler"] != cost.compiler():
        pytest.skip(f"the counts are for {record['compiler']}, not {cost.compiler()}")
    return record["instructions"]


@pytest.fixture
def count(make_bed, recorded):
    """Counts some cases, none of which may have risen by more than the margin."""
    def run(cases, paths):
        if not set(paths) <= set(cost.paths()):
            pytest.skip("needs AVX2")
        counts = cost.instructions(make_bed(hosts=1, partitions=cost.PARTITIONS), cases, paths)
        assert min(counts.values()) > 0, counts
        risen = {key: (recorded[cost.name_of(key)], each) for key, each in counts.items()
                 if each > MARGIN * recorded[cost.name_of(key)]}
        assert not risen, "if this is meant, run IPOIB_RECORD=1 devtools/bench.sh datapath"
        return counts
    return run


def test_the_vector_path_keeps_its_record_and_the_targets_that_it_meets(count, recorded):
    counts = count(cost.CASES, ["vector"])
    targets = {(case.name, "vector", way): target for case in cost.CASES if case.targets
               for way, target in zip(case.directions, case.targets)}
    lost = {key: (counts[key], target) for key, target in targets.items()
            if recorded[cost.name_of(key)] + 1 <= target < counts[key]}
    assert not lost


def test_direct_is_three_times_cheaper_than_verbs(count):
    counts = count([cost.PLAIN], ["vector", "scalar", "verbs"])
    for way in cost.PLAIN.directions:
        assert 3 * counts["Plain", "vector", way] <= counts["Plain", "verbs", way]


@pytest.mark.full
def test_the_other_paths_keep_their_record(count):
    count(cost.CASES, ["scalar", "verbs"])


@pytest.mark.full
def test_a_full_subnet_costs_at_most_a_fifth_more(count):
    path = cost.paths()[0]
    counts = count([cost.PLAIN, cost.FULL_SUBNET], [path])
    for way in cost.PLAIN.directions:
        assert counts[cost.FULL_SUBNET.name, path, way] <= 1.2 * counts["Plain", path, way]


@pytest.mark.parametrize("sets", [
    pytest.param(flow_cost.SETS[:1], id="connections"),
    pytest.param(flow_cost.SETS[1:], id="others", marks=pytest.mark.full)])
def test_rules_keep_their_target_and_cost_nothing_once_gone(make_bed, recorded, sets):
    bed = make_bed(hosts=1, partitions=cost.PARTITIONS)
    for (name, count, _), added in flow_cost.added(bed, sets, [1, 1000], cost.paths()[0]).items():
        if count == 0:
            assert abs(added) < 1, name
        else:
            most = max(flow_cost.TARGET, MARGIN * RULES_RECORDED.get(name, 0))
            assert 0 < added <= most, (name, count)
