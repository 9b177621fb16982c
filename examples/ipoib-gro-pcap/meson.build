# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

pcap = dependency('libpcap', required: false, method: 'pkg-config')
build = pcap.found()
ext_deps += pcap
deps += 'ipoib_gro'
sources = files('capture.c', 'cooked.c', 'main.c', 'pcapng.c')
allow_experimental_apis = true
