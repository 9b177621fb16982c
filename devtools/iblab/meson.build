# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

iblab_libexec = get_option('libexecdir') / 'iblab'
iblab_common = files('shared.c', 'stream.c')
iblab_model = files(
        'model/cq.c',
        'model/hca.c',
        'model/host.c',
        'model/offload.c',
        'model/qp.c',
        'model/receive.c',
        'model/send.c',
        'model/wqe.c',
)
iblab_headers = [
        ibverbs.partial_dependency(compile_args: true),
        ibumad.partial_dependency(compile_args: true),
]
iblab_multiarch = run_command(cc.cmd_array(), '-print-multiarch', check: false).stdout().strip()
iblab_libexec_from_bin = run_command('realpath', '-ms', '--relative-to',
        get_option('prefix') / get_option('bindir'), get_option('prefix') / iblab_libexec,
        check: true).stdout().strip()

# The lab stands in for hardware and is loaded into stock programs, so it is never instrumented.
iblab_options = ['b_sanitize=none', 'b_coverage=false']

built_files += executable('iblab',
        'main.c',
        'help.c',
        'daemon/capture.c',
        'daemon/command.c',
        'daemon/ingress.c',
        'daemon/lab.c',
        'daemon/link.c',
        'daemon/loop.c',
        'daemon/mad.c',
        'daemon/objects.c',
        'daemon/opensm.c',
        'daemon/publish.c',
        'daemon/rmpp.c',
        'daemon/sa.c',
        'daemon/server.c',
        'daemon/sma.c',
        'daemon/switch.c',
        'daemon/sysfs.c',
        'daemon/topology.c',
        iblab_common,
        c_args: ['-DIBLAB_MULTIARCH="@0@"'.format(iblab_multiarch),
                '-DIBLAB_LIBEXEC_FROM_BIN="@0@"'.format(iblab_libexec_from_bin)],
        dependencies: iblab_headers,
        override_options: iblab_options,
        install: true)

shared_library('iblab',
        'preload/file.c',
        'preload/hw_counters.c',
        'preload/libc/descriptors.c',
        'preload/libc/paths.c',
        'preload/umad.c',
        'preload/verbs/context.c',
        'preload/verbs/cq.c',
        'preload/verbs/device.c',
        'preload/verbs/doorbell.c',
        'preload/verbs/engine.c',
        'preload/verbs/events.c',
        'preload/verbs/objects.c',
        'preload/verbs/qp.c',
        'preload/verbs/qp_state.c',
        'preload/verbs/region.c',
        'preload/verbs/srq.c',
        'preload/verbs/uverbs.c',
        iblab_model,
        iblab_common,
        dependencies: [iblab_headers, threads, cc.find_library('dl', required: false)],
        gnu_symbol_visibility: 'hidden',
        override_options: iblab_options,
        install: true,
        install_dir: iblab_libexec)

subdir('linux')
subdir('pci')
