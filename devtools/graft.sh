#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Grafts the driver, the GRO library, the examples, the unit suites and the guides into a DPDK
# source tree, where they build as its own parts. Running it again brings them up to date.
#
#   graft.sh DPDK-TREE

set -euo pipefail
shopt -s nullglob inherit_errexit
# shellcheck source=devtools/common.sh
. "$(dirname "$0")/common.sh"

(($# == 1)) || die "usage: graft.sh DPDK-TREE"
[[ -f $1/ABI_VERSION && -f $1/VERSION ]] || die "$1 is not a DPDK source tree: it has no ABI_VERSION"
cd "$1"
IFS=. read -r year month _ <VERSION
release=$((10#$year * 100 + 10#$month))
((release >= 2211)) || die "$1 holds DPDK $year.$month: use 22.11 or later"

# register FILE ANCHOR LINE: puts LINE before the first line of FILE that contains ANCHOR.
register() {
	grep -qF "$2" "$1" || die "$PWD/$1 has no line with \"$2\": this DPDK is not supported"
	if $checking || grep -qxF "$3" "$1"; then
		return
	fi
	anchor=$2 line=$3 awk '!done && index($0, ENVIRON["anchor"]) { print ENVIRON["line"]; done = 1 }
		{ print }' "$1" >"$1.new"
	mv "$1.new" "$1"
}

register_all() {
	local folder

	register lib/meson.build "'jobstats'," "        'ipoib_gro',"
	register drivers/net/meson.build "'memif'," "        'ipoib',"
	register examples/meson.build "'ipsec-secgw'," "        'ipoib-gro-pcap',"
	register examples/meson.build "'l3fwd-power'," "        'l3fwd-ipoib',"
	if ((release < 2311)); then
		register app/test/meson.build "foreach d:test_deps" "subdir('ipoib')"
	else
		register app/test/meson.build "# add the optional dependencies" "subdir('ipoib')"
	fi
	register doc/guides/index.rst "bbdevs/index" "   ipoib/index"
	register doc/api/doxy-api-index.md "[ixgbe]" "  [ipoib](@ref rte_pmd_ipoib.h),"
	register doc/api/doxy-api-index.md "[GSO]" "  [IPoIB GRO](@ref rte_ipoib_gro.h),"
	register doc/api/doxy-api-index.md "[GSO]" "  [IPoIB checksum](@ref rte_ipoib_cksum.h),"
	for folder in drivers/net/ipoib lib/ipoib_gro; do
		register doc/api/doxy-api.conf.in @TOPDIR@/lib/jobstats \
			"                          @TOPDIR@/$folder \\"
	done
}

# copy FOLDER [TO]: times are kept, so that a second graft rebuilds only what has changed.
copy() {
	local to=${2:-$1}

	rm -rf "$to"
	mkdir -p "$to"
	tar -C "$root/$1" --exclude=./build --exclude=__pycache__ -c . | tar -C "$to" -x --no-same-owner
}

# rewrite FILE COMMAND...: filters a file, and keeps its time.
rewrite() {
	"${@:2}" <"$1" >"$1.new"
	touch -r "$1" "$1.new"
	mv "$1.new" "$1"
}

# Keeps, of each conditional on DPDK's version, the branch for this release.
resolve_versions() {
	awk -v release="$release" '
		function is_versioned() {
			return /^#(el)?if (!?IPOIB_DPDK_SINCE|RTE_VERSION (<|>=) RTE_VERSION_NUM)\([0-9, ]*\)$/
		}
		function enter(  number, since) {
			split($0, number, /[(,)]/)
			since = release >= number[2] * 100 + number[3]
			skip[depth] = taken[depth] || since == ($2 ~ /^!/ || $3 == "<")
			taken[depth] = taken[depth] || !skip[depth]
		}
		function skipping(  level) {
			for (level = 1; level <= depth; level++)
				if (skip[level])
					return 1
		}
		/^#if/ { ours[++depth] = is_versioned(); skip[depth] = taken[depth] = 0 }
		ours[depth] && /^#(el)?if/ { enter(); next }
		ours[depth] && /^#else/ { skip[depth] = taken[depth]; next }
		/^#endif/ && ours[depth--] { next }
		!skipping()' | cat -s
}

# export_symbols FOLDER SOURCE: what is new in DPDK is experimental, in the map and in the headers.
export_symbols() {
	local names header

	mapfile -t names < <(sed -n 's/^\t\(rte_.*\);$/\1/p' "$1/version.map")
	for header in "$1"/rte_*.h; do
		rewrite "$header" sed -E "/^[a-z].*[ *]($(IFS='|' && echo "${names[*]}"))\(/i __rte_experimental"
		rewrite "$header" sed '0,/^#include <rte_[d-z]/s//#include <rte_compat.h>\n&/'
	done
	if ((release < 2507)); then
		rewrite "$1/version.map" sed "1s/.*/EXPERIMENTAL {/; 3a \\\\t# added in $year.$month"
		return
	fi
	{
		printf '\n#include <eal_export.h>\n\n'
		printf "RTE_EXPORT_EXPERIMENTAL_SYMBOL(%s, $year.$month)\n" "${names[@]}"
	} >>"$1/$2"
	rm "$1/version.map"
}

# Prints the build file of the suites in app/test/ipoib.
suites_build_file() {
	local sources=sources deps=deps

	((release >= 2311)) || sources=test_sources deps=test_deps
	head -n 3 "$root/meson.build"
	cat <<-END
		# The suites call internal functions, which only the static libraries offer.
		if (get_option('default_library') != 'static' or not dpdk_conf.has('RTE_NET_IPOIB')
		        or not dpdk_conf.has('RTE_LIB_GSO'))
		    subdir_done()
		endif

		$deps += ['gso', 'ipoib_gro', 'net_ipoib']
		ext_deps += declare_dependency(link_args: '-Wl,--wrap=ipoib_now')
	END
	(cd app/test/ipoib && printf "$sources += files('%s')\n" ./*.c */*.c | sed 's,\./,,')
	if ((release < 2311)); then
		sed -n "s/^REGISTER_TEST_COMMAND(\([^,]*\),.*/fast_tests += [['\1', true, true]]/p" \
			app/test/ipoib/*/*.c
	else
		echo "includes += include_directories('..')"
	fi
}

graft_suites() {
	local folder flags="true, true"

	rm -rf app/test/ipoib
	for folder in "$root"/app/test-ipoib/unit/*/; do
		grep -qs ^REGISTER_TEST_COMMAND "$folder"/*.c /dev/null || continue
		folder=$(basename "$folder")
		copy "app/test-ipoib/unit/$folder" "app/test/ipoib/$folder"
		rm -f "app/test/ipoib/$folder/meson.build"
	done
	cp -p "$root"/app/test-ipoib/unit/fake_clock.[ch] app/test/ipoib/
	suites_build_file >app/test/ipoib/meson.build
	((release < 2603)) || flags="NOHUGE_OK, ASAN_OK"
	if ((release >= 2311)); then
		sed -i "s/^REGISTER_TEST_COMMAND(\([^,]*\),/REGISTER_FAST_TEST(\1, $flags,/" \
			app/test/ipoib/*/*.c
	fi
}

graft_guides() {
	local table

	copy doc doc/guides/ipoib
	rm -f doc/guides/ipoib/{conf.py,Doxyfile}
	# DPDK builds its API reference apart from its guides.
	sed -i '/^\.\. doxygenfile::/s/.*:: \(.*\)/See \1 in the API reference of DPDK./' \
		doc/guides/ipoib/api.rst
	while read -r table; do
		cp "$table" doc/guides/nics/features/
	done < <(find doc/guides/ipoib -name ipoib.ini)
}

# A tree that does not fit is left as it was.
checking=true
register_all
checking=false
register_all
for part in lib/ipoib_gro drivers/net/ipoib examples/ipoib-gro-pcap examples/l3fwd-ipoib; do
	copy $part
done
grep -rlE --include='*.[ch]' '^#if.*(RTE_VERSION|IPOIB_DPDK_SINCE)' lib/ipoib_gro drivers/net/ipoib \
	examples/{ipoib-gro-pcap,l3fwd-ipoib} | while read -r file; do
	rewrite "$file" resolve_versions
done
export_symbols lib/ipoib_gro rte_ipoib_gro.c
export_symbols drivers/net/ipoib rte_pmd_ipoib.c
graft_suites
graft_guides
note "grafted into DPDK $(<VERSION) at $PWD"
