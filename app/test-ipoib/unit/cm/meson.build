# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

test_sources += files('cm_net.c', 'test_cm.c', 'test_cm_faults.c')
