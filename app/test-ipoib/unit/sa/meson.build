# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

test_sources += files('test_probe.c', 'test_sa.c')
