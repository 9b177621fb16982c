# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

test_sources += files(
        'packet.c',
        'test_addr.c',
        'test_captures.c',
        'test_classify.c',
        'test_dhcp.c',
        'test_neigh.c',
        'test_report.c',
        'test_wire.c',
)
