# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The fixtures of suite faults."""

import zlib
from contextlib import ExitStack

import pytest

from harness import packets
from harness.faults import FLAVOURS, Scene
from harness.lab import FORGED_LIDS, forged_gid


def pytest_generate_tests(metafunc):
    if "flavour" in metafunc.fixturenames:
        metafunc.parametrize("flavour", FLAVOURS, ids=str)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """By default each case runs in one flavour, which its name picks; --full runs all. Those with
    rdma_cm boot two kernels, so suite linux stands in for them."""
    quick = [flavour for flavour in FLAVOURS if flavour.control == "umad"]
    for item in items:
        flavour = getattr(item, "callspec", None) and item.callspec.params.get("flavour")
        if flavour in FLAVOURS:
            case = item.name.replace(str(flavour), "")
            if flavour != quick[zlib.crc32(case.encode()) % len(quick)]:
                item.add_marker(pytest.mark.full)


@pytest.fixture
def make_scene(flavour):
    with ExitStack() as stack:
        yield lambda lab=None, **options: stack.enter_context(Scene(flavour, lab, **options))


@pytest.fixture
def scene(make_scene):
    """With traffic flowing, in a partition that can be taken away."""
    made = make_scene(pkey="0x8001", rmv=True)
    made.start_traffic()
    made.wait_recovered()
    return made


@pytest.fixture
def wire_peers():
    """Link addresses for which the lab's SA has paths."""
    return lambda count: [packets.link_address(0x48, forged_gid(lid))
                          for lid in FORGED_LIDS[:count]]
