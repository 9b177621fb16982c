# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

if host_machine.cpu_family() != 'x86_64'
    subdir_done()
endif
executable('ipoib-bench-meter', 'meter.c', dependencies: threads, override_options: 'b_sanitize=none')
executable('ipoib-bench-sockets', 'sockets.c', override_options: 'b_sanitize=none')
executable('ipoib-bench-loop', 'loop.c', dependencies: ipoib_dep)
