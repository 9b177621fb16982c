# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

"""A primary process on h1, which can start secondaries."""

import pytest

from harness.processes import Family, shared_memory


@pytest.fixture
def family(bed, hugepages, tmp_path, request):
    """Its parameter, if any, is more options for EAL."""
    with (shared_memory(bed.lab.prefix("h1"), tmp_path) as prefix,
          Family(prefix, tmp_path, getattr(request, "param", ())) as made):
        yield made
