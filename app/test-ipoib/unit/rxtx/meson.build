# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

rxtx_sources = files('reference.c', 'rig.c', 'test_property.c', 'test_rxtx.c')
test_sources += rxtx_sources
