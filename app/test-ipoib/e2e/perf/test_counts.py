# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite perf: instructions for each packet stay within their record. Nothing is timed."""

import json

import pytest

from harness import cost

MARGIN = 1.05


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
