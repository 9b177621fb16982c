# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

test_sources += files(
        'scenario.c',
        'segment.c',
        'test_cksum.c',
        'test_gro_context.c',
        'test_gro_property.c',
        'test_gro_rules.c',
        'trial.c',
)
test_deps += ipoib_gro_static_dep
