# shellcheck shell=bash
# SPDX-License-Identifier: BSD-3-Clause
# Copyright(c) 2026 The net_ipoib authors

# Gets packages of Debian or of a system derived from it: installed, unpacked into the build folder,
# or as source. Sourced, not run. Only installing needs root or touches the system's apt state.

: "${deps:?source common.sh first}" "${root:?}"

lean=APT_CONFIG=$root/devtools/apt.conf
update=(update --no-list-cleanup -opkgCacheFile::Generate=false)

# Prints the names that the installed packages have or provide.
installed_names() {
	dpkg-query -Wf '${db:Status-Status} ${Package}, ${Provides}\n' |
		sed -n 's/([^)]*)//g; s/,/ /g; s/^installed //p' | tr -s ' ' '\n'
}

# install_missing PACKAGE...
install_missing() {
	local apt missing sudo=()

	mapfile -t missing < <(printf '%s\n' "$@" | sort -u | grep -vxFf <(echo && installed_names))
	((${#missing[@]})) || return 0
	if ((EUID)); then
		[[ -x $(command -v sudo) ]] || die "install these packages as root: ${missing[*]}"
		sudo=(sudo)
		sudo true
	fi
	apt=("${sudo[@]}" env DEBIAN_FRONTEND=noninteractive "$lean" apt-get)
	[[ ${lists_are_fresh:-} ]] || with_progress "updating apt's lists" "${apt[@]}" "${update[@]}"
	lists_are_fresh=true
	with_progress "installing ${missing[*]}" "${apt[@]}" install -y --no-install-recommends \
		-oAPT::Keep-Downloaded-Packages=false "${missing[@]}"
}

# Copies the distribution's own apt sources, with a deb-src twin for each. Rewriting the files
# keeps their signing options; third-party repositories rarely publish source and are left out.
copy_apt_sources() {
	local to=$1 list parts file codename sites

	eval "$(apt-config shell list Dir::Etc::sourcelist/f parts Dir::Etc::sourceparts/d)"
	codename=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
	# shellcheck disable=SC2016 # apt expands these fields
	sites=$(env "$lean" apt-get -oDir::State::Lists="$to" indextargets --no-release-info \
		--format '$(SITE) $(RELEASE)' |
		awk -v codename="$codename" '$2 == codename { print $1 }' | sort -u)
	for file in "$list" "$parts"*.list "$parts"*.sources; do
		if [[ -f $file ]] && grep -qF "$sites" "$file"; then
			sed -E 's/^\s*deb\s(.*)/deb \1\ndeb-src \1/; s/^Types:.*/Types: deb deb-src/I' \
				"$file" >"$to/${file##*/}"
		fi
	done
}

# private_apt apt-get|apt-cache ARG...: runs on package lists of our own, at most an hour old.
private_apt() {
	local state=$deps/apt tool=$1
	local options=(-q -oDir::Etc::sourcelist=/dev/null -oDir::Etc::sourceparts="$state/sources"
		-oDir::State::Lists="$state/lists" -oDir::Cache="$state/cache"
		-oDir::Cache::pkgcache=pkgcache.bin -oDir::Cache::srcpkgcache= -oAcquire::Languages=none
		-oAcquire::GzipIndexes=true -oAPT::Sandbox::User="$(id -un)")

	shift
	if [[ -z $(find "$state/updated" -mmin -60 2>/dev/null) ]]; then
		mkdir -p "$state"/{sources,lists/partial,cache/archives/partial}
		copy_apt_sources "$state/sources"
		# The system's lists spare a download, if they are current.
		find /var/lib/apt/lists -maxdepth 1 \( -name '*_InRelease' -o -name '*_Packages*' \) \
			-exec cp -pt "$state/lists" {} +
		apt-get "${options[@]}" -q "${update[@]}" >&2 || return
		touch "$state/updated"
	fi
	"$tool" "${options[@]}" "$@"
}

# first_available 'PACKAGE|PACKAGE...': prints the first that the archive has.
first_available() {
	local names name

	IFS='|' read -ra names <<<"$1"
	for name in "${names[@]}"; do
		if ((${#names[@]} == 1)) || [[ $(private_apt apt-cache show "$name" 2>/dev/null) ]]; then
			echo "$name"
			return
		fi
	done
	die "the archive has none of ${names[*]}"
}

# Prints the libraries that the .deb files in this folder depend on, but for those among them.
needed_libraries() {
	local deb

	for deb in *.deb; do
		dpkg-deb --field "$deb" Depends Pre-Depends
	done | tr ,: '\n' | awk '$1 ~ /^z?lib/ && $1 !~ /^libjs-/ { print $1 }' | sort -u |
		comm -23 - <(printf '%s\n' *.deb | cut -d_ -f1 | sort)
}

# unpack_packages NAME PACKAGE...: unpacks into $deps/NAME, once, and runs no maintainer script.
# The libraries that they need are installed, under the names that this system has for them.
unpack_packages() {
	local to=$deps/$1 each packages=() libraries

	shift
	if ! grep -qsxF "$*" "$to/.packages"; then
		for each; do
			each=$(first_available "$each")
			packages+=("$each")
		done
		rm -rf "$to.part"
		mkdir -p "$to.part"/usr/{bin,lib,sbin}
		(
			cd "$to.part" || exit
			ln -s usr/* .
			with_progress "unpacking ${packages[*]}" private_apt apt-get download "${packages[@]}"
			needed_libraries >.libraries
			for each in *.deb; do
				dpkg-deb --fsys-tarfile "$each" | tar -x --keep-directory-symlink --no-same-owner
				rm "$each"
			done
			echo "$*" >.packages
		)
		rm -rf "$to"
		mv "$to.part" "$to"
	fi
	mapfile -t libraries <"$to/.libraries"
	install_missing "${libraries[@]}"
}

# extract_source [PATH...]: makes "tree" of the source package in this folder. dpkg-source would
# need all of Perl.
extract_source() {
	local patch paths=("$@")

	mkdir tree
	tar -C tree -x --no-same-owner -f ./*.debian.tar.?z
	if (($#)) && grep -rqsE "^\+\+\+ [^/]*/($(IFS='|' && echo "$*"))" tree/debian/patches; then
		paths=()
	fi
	tar -C tree -x --no-same-owner --strip-components=1 -f ./*.orig.tar.?z \
		--wildcards --no-wildcards-match-slash "${paths[@]/#/*/}"
	((${#paths[@]} == 0)) || return 0
	while read -r patch _; do
		patch -d tree -sp1 --no-backup-if-mismatch <"tree/debian/patches/$patch" >&2
	done < <(grep -s '^[^#]' tree/debian/patches/series)
}

# unpack_source PACKAGE [PATH...]: unpacks the source of an installed package, once, and prints its
# folder. With PATHs, only those need be there.
unpack_source() {
	local source to

	source=$(dpkg-query -Wf '${source:Package}=${source:Version}' "$1")
	to=$deps/${source/=/-}
	[[ -d $to ]] || (($# == 1)) || to+=-sdk
	if [[ ! -d $to ]]; then
		rm -rf "$to.part"
		mkdir -p "$to.part"
		(cd "$to.part" && with_progress "fetching the source of $source" \
			private_apt apt-get source --download-only "$source") ||
			die "the archive has no source for $source: upgrade $1, or set DPDK_SRC to its tree"
		(cd "$to.part" && extract_source "${@:2}")
		mv "$to.part/tree" "$to"
		rm -r "$to.part"
	fi
	echo "$to"
}
