# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Suite processes: a packet costs a secondary process what it costs the primary."""

import pytest

from harness import callgrind, cost
from harness.bed import Site
from harness.processes import seen_from


@pytest.fixture(scope="module")
def site():
    with Site(hosts=1, partitions=cost.PARTITIONS) as made:
        yield made


# With dynamic memory, EAL reserves the addresses at which valgrind lies. With physical addresses,
# scattered hugepages would split the pool, which the reference's is not.
@pytest.mark.parametrize("family", [("--legacy-mem", "--iova-mode=va", "-m", "128")], indirect=True,
                         ids=["static"])
def test_a_packet_takes_as_many_instructions_as_in_the_primary(bed, family, tmp_path):
    path, out_file = cost.paths()[0], tmp_path / "callgrind.out"
    in_primary = cost.instructions(bed, [cost.PLAIN], [path])
    subject = cost.Subject(bed, family.primary, path, cost.PLAIN.setup)
    agent = family.start(callgrind.prefix([cost.MEASURED], out_file))
    subject.port = seen_from(agent, subject.port)
    units = cost.sample(subject, [cost.PLAIN])
    agent.close()
    assert cost.least(units, out_file) == pytest.approx(in_primary, rel=0.03)
