# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

project('net_ipoib', 'c',
        version: '0.2.0',
        license: 'BSD-3-Clause',
        meson_version: '>= 1.0.0',
        default_options: ['buildtype=release', 'debug=true', 'c_std=gnu11', 'warning_level=2'])

cc = meson.get_compiler('c')
fs = import('fs')

add_project_arguments('-D_GNU_SOURCE', language: 'c')
add_project_arguments(cc.get_supported_arguments(
        '-Wformat-security', '-Wmissing-prototypes', '-Wold-style-definition', '-Wshadow',
        '-Wstrict-prototypes', '-Wundef', '-Wwrite-strings', '-Wno-address-of-packed-member',
        '-fno-strict-aliasing'), language: 'c')

dpdk = dependency('libdpdk', version: '>= 22.11', include_type: 'system')
ibverbs = dependency('libibverbs')
mlx5 = dependency('libmlx5')
ibumad = dependency('libibumad')
rdmacm = dependency('librdmacm')
numa = dependency('numa')
threads = dependency('threads')

# Targets that users run from the top of the build folder.
built_files = []
pkgconfig_libraries = {}

# Until 1.0, each minor release is a new ABI.
version = meson.project_version().split('.')
abi_version = '.'.join(version[0], version[1])
libdir = get_option('prefix') / get_option('libdir')
# Lets what is installed find our libraries where the loader does not look by itself.
library_rpath = get_option('prefix') == '/usr' ? '' : libdir

subdir('buildtools')
subdir('lib')
subdir('drivers')
subdir('buildtools/pkg-config')
# A parent project gets the two libraries and nothing else.
if meson.is_subproject()
    subdir_done()
endif

subdir('examples')
subdir('app/ipoib-doctor')
if get_option('lab') or get_option('tests')
    subdir('devtools/iblab')
endif
if get_option('tests')
    subdir('app/test-ipoib')
endif

foreach target : built_files
    file = fs.name(target.full_path())
    foreach link : file.contains('.so.') ? [file, file.split('.so.')[0] + '.so'] : [file]
        custom_target('link-' + link,
                input: target,
                output: link,
                command: ['ln', '-sfr', '@INPUT@', '@OUTPUT@'],
                build_by_default: true)
    endforeach
endforeach
