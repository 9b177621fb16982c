# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A subnet with one host of each kind, shared by the suite's tests."""

import pytest

from harness.bed import Site
from harness.kernel import Kernel

PARTITIONS = """
Default=0x7fff, ipoib: ALL=full;
Large=0x0001, ipoib, mtu=5, Q_Key=0x1234: ALL=full;
Other=0x0002, ipoib: ALL=full;
"""


@pytest.fixture(scope="session")
def tenant_site():
    """h1 is shared and we are root; h2 and h4 are dedicated; h3 is shared and we are a user."""
    with Site(hosts=4, partitions=PARTITIONS) as site:
        kernels = {"h1": Kernel(site.lab, "h1", "10.0.0.1/24", umad=True),
                   "h3": Kernel(site.lab, "h3", "10.0.0.3/24")}
        kernels["h3"].command("child", "ib0", 1)
        kernels["h3"].command("up", "ib0.8001")
        yield site, kernels


@pytest.fixture
def site(tenant_site):
    return tenant_site[0]


@pytest.fixture
def kernel(tenant_site):
    """That of h1. Its ib0 joins its groups anew after the test."""
    made = tenant_site[1]["h1"]
    yield made
    made.command("down", "ib0")
    made.command("up", "ib0")


@pytest.fixture(params=["umad", "rdmacm"])
def control(request):
    return request.param
