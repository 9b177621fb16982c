# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# The kernel comes from devtools/setup.d/linux.sh.

built_files += executable('iblab-traffic', 'traffic.c',
        dependencies: dependency('zlib'),
        override_options: iblab_options,
        install: true,
        install_dir: iblab_libexec)

# Static, because it runs before the guest has a /usr.
if not cc.links('int main(void) { return 0; }', args: '-static', name: 'static C library')
    message('"iblab linux" is not built: it needs a static C library')
    subdir_done()
endif
executable('iblab-init', 'init.c',
        link_args: '-static',
        override_options: iblab_options,
        install: true,
        install_dir: iblab_libexec)

configure_file(input: 'iblab-linux.sh', output: 'iblab-linux',
        configuration: {
            'SOURCE': meson.current_source_dir(),
            'KERNEL': meson.project_build_root() / 'linux',
        })

iblab_scripts = get_option('prefix') / iblab_libexec / 'linux'
install_data('channel.py', 'hosts.py', 'iblab_linux.py', 'initramfs.py', 'machine.py',
        'stock.py',
        install_dir: iblab_scripts)
install_subdir('guest', install_dir: iblab_scripts)
install_data(
        configure_file(input: 'iblab-linux.sh', output: 'iblab-linux.installed',
                configuration: {'SOURCE': iblab_scripts, 'KERNEL': '/var/lib/iblab/linux'}),
        rename: 'iblab-linux',
        install_dir: iblab_libexec)
