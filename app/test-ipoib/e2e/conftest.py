# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""The fixtures of every suite, and the closing line of a run."""

from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("harness")

from harness import eal  # noqa: E402
from harness.bed import Bed, Site  # noqa: E402
from harness.remote import Wire  # noqa: E402

# Ports follow these fixtures in a test that names them, or that is parametrised by their names.
DEVARGS = {"datapath": "datapath", "framing": "l2"}


@pytest.fixture(params=["direct", "verbs"])
def datapath(request):
    return request.param


@pytest.fixture(params=["ether", "native"])
def framing(request):
    return request.param


@pytest.fixture
def devargs(request):
    return {key: request.getfixturevalue(name) for name, key in DEVARGS.items()
            if name in request.fixturenames}


@pytest.fixture(scope="session")
def site():
    """Hosts h1 to h4. A file or suite that needs another lab overrides this fixture."""
    with Site(hosts=4) as made:
        yield made


@pytest.fixture
def bed(site, devargs):
    """A turn on the site, which is already up. Leave its links, settings and SM alone."""
    with Bed(site, devargs) as made:
        yield made


@pytest.fixture
def make_bed(devargs):
    """Makes a bed on a lab of the test's own: make_bed(hosts=3, capture=True). Takes a second."""
    with ExitStack() as stack:
        yield lambda **lab: stack.enter_context(Bed(stack.enter_context(Site(**lab)), devargs))


@pytest.fixture
def pair(bed, datapath, framing):
    """Started ports on h1 and h2, for each datapath and framing."""
    return bed.port("h1"), bed.port("h2")


@pytest.fixture
def wire(bed):
    """Scripted nodes on the bed's subnet."""
    with Wire(bed) as made:
        yield made


@pytest.fixture
def hugepages():
    """Skips the test unless 256 MB of hugepages are free. EAL's --in-memory needs no mount."""
    if reason := eal.hugepages_missing(128):
        pytest.skip(reason)


@pytest.hookimpl(trylast=True)
def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not hasattr(config, "workerinput"):
        def count(*kinds):
            return sum(len(reporter.stats.get(kind, [])) for kind in kinds)
        print(f"{count('passed')} passed, {count('failed', 'error')} failed, "
              f"{count('skipped')} skipped")
