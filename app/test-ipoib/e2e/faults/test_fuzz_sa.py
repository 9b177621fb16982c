# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""Fuzzes the decoding of the SA's answers."""

import pytest

from harness import fuzz, sa
from harness.paths import CAPTURES

DRIVER = "drivers/net/ipoib"


def seeds():
    answers = [mad for mad in sa.mads(CAPTURES / "02-ud-ipv4.erf.pcap") if mad[3] & 0x80]
    groups = [mad for mad in answers if mad[17] == sa.MEMBER_RECORD]
    header = groups[0][:3] + b"\x92" + groups[0][4:44] + b"\0\7" + groups[0][46:56]
    return [*answers, header + b"".join(mad[56:112] for mad in 2 * groups)]


@pytest.mark.parametrize("limit", [
    pytest.param({"runs": 200_000}, id="brief"),
    pytest.param({"seconds": 600}, id="long", marks=pytest.mark.full)])
def test_no_answer_breaks_a_decoder(limit):
    target = fuzz.build("sa", ["app/test-ipoib/fuzz/fuzz_sa.c", f"{DRIVER}/wire/sa_record.c"],
                        [f"-I{DRIVER}"])
    assert fuzz.run(target, seeds=seeds(), max_len=2048, **limit) >= 200_000
