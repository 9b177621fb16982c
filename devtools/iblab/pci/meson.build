# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

executable('iblab-pci',
        'events.c',
        'firmware.c',
        'keys.c',
        'main.c',
        'qemu.c',
        'query.c',
        'queues.c',
        'registers.c',
        'resource.c',
        'steering.c',
        iblab_model,
        iblab_common,
        include_directories: '..',
        dependencies: [iblab_headers, threads],
        override_options: iblab_options,
        install: true,
        install_dir: iblab_libexec)
