# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

rxtx_sources = files('reference.c', 'rig.c', 'test_property.c', 'test_rxtx.c')
test_sources += rxtx_sources
# It steps through a burst with the processor's trap flag.
if host_machine.cpu_family() == 'x86_64'
    test_sources += files('test_salvage.c')
endif
