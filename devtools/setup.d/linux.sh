# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Provides the lab's Linux hosts with the distribution's kernels and their network tools. A kernel
# is only unpacked, and no module is ever loaded on this machine.

: "${deps:?}" "${build:?}"

# QEMU can boot the ELF image directly, which spares the guest seconds of emulated decompression.
extract_vmlinux() {
	python3 - "$1"/boot/vmlinuz-* >"$1/vmlinux.part" <<-'END'
		import struct, subprocess, sys
		image = open(sys.argv[1], "rb").read()
		offset, length = struct.unpack_from("<II", image, 0x248)
		packed = image[512 * (image[0x1f1] + 1) + offset:][:length - 4]
		subprocess.run(["xz" if packed[1:5] == b"7zXZ" else "zstd", "-d"], input=packed, check=True)
	END
	mv "$1/vmlinux.part" "$1/vmlinux"
}

# Keeps the modules of the guest's devices and of networking, uncompressed.
prepare_modules() {
	local modules=("$1"/lib/modules/*)
	local wanted='net|lib|crypto|fs/(9p|configfs|netfs|fscache|overlayfs)|drivers/(virtio|infiniband|pci'

	wanted+='|char/virtio_console.*|net/(ethernet/mellanox|bonding|[^/]*\.ko.*))'
	find "${modules[0]}/kernel" -regextype egrep -type f \
		! -regex "${modules[0]//+/\\+}/kernel/($wanted)(/.*)?" -delete
	find "${modules[0]}" -name '*.ko.xz' -exec xz -d {} +
	find "${modules[0]}" -name '*.ko.zst' -exec zstd -dq --rm {} +
	PATH=$PATH:/usr/sbin depmod -b "$1" "${modules[0]##*/}"
}

# kernel_packages META-PACKAGE: prints the packages of its image and modules.
kernel_packages() {
	private_apt apt-cache depends --recurse --important "$(first_available "$1")" |
		sed -nE 's/^  Depends: (linux-(image|modules|modules-extra)-[0-9]+\.[0-9]+\.[0-9].*)/\1/p' | sort -u
}

# provide_kernel SUFFIX META-PACKAGE
provide_kernel() {
	local to=$deps/linux$1 packages

	if [[ ! -d $to ]]; then
		mapfile -t packages < <(kernel_packages "$2")
		((${#packages[@]})) || die "the archive has no $2: the Linux hosts need a kernel for x86-64"
		unpack_packages "linux$1" "${packages[@]}"
	fi
	if ! compgen -G "$to/lib/modules/*/modules.dep" >/dev/null; then
		[[ -f $to/vmlinux ]] || extract_vmlinux "$to"
		prepare_modules "$to"
	fi
	ln -sfn "$to" "$build/linux/kernel$1"
}

mkdir -p "$build/linux"
provide_kernel "" 'linux-image-amd64|linux-image-generic'
if [[ ${IBLAB_KERNEL:-} ]]; then
	if compgen -G "$deps/linux/lib/modules/$IBLAB_KERNEL.*" >/dev/null; then
		ln -sfn "$deps/linux" "$build/linux/kernel-$IBLAB_KERNEL"
	else
		provide_kernel "-$IBLAB_KERNEL" "linux-image-$IBLAB_KERNEL-amd64"
	fi
fi
unpack_packages linux-tools dnsmasq-base libsystemd-shared socat systemd traceroute
ln -sfn "$deps/linux-tools" "$build/linux/tools"
