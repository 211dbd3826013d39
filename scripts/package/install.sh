#!/usr/bin/env bash
# usage: install.sh install|uninstall PREFIX [DESTDIR]
#
# The programs find each other by relative paths, so the layout below PREFIX is fixed, and the
# installed tree may be moved. Only the systemd units and the man pages name it.
set -euo pipefail
# shellcheck source=scripts/package/common.sh
. "$(dirname "$0")/common.sh"

# Calls `$1 KIND SOURCE PATH` for each file, with PATH below PREFIX.
each_file() {
	local file

	$1 program "$BUILD/lib/libcubind.so.1" lib/libcubind.so.1
	$1 link libcubind.so.1 lib/libcubind.so
	$1 program "$BUILD/lib/libcubind-dropin.so" lib/libcubind-dropin.so
	$1 program "$BUILD/lib/cubind/cubind-worker" lib/cubind/cubind-worker
	$1 program "$BUILD/lib/cubind/libcubind-tracee.so" lib/cubind/libcubind-tracee.so
	for file in client/adapters/*.py client/adapters/cubind_adapters/*.*; do
		$1 data "$file" "lib/cubind/python/${file#client/adapters/}"
	done
	for file in "$BUILD"/lib/cubind/include/*; do
		$1 data "$file" "lib/cubind/include/${file##*/}"
	done
	$1 program "$BUILD/bin/cubind" bin/cubind
	$1 program "$BUILD/bin/cubinctl" bin/cubinctl

	$1 data include/cubind.h include/cubind.h
	$1 data include/cubind.hpp include/cubind.hpp
	$1 template scripts/package/cubind.pc.in lib/pkgconfig/cubind.pc
	for file in scripts/package/*.cmake.in; do
		$1 template "$file" "lib/cmake/cubind/$(basename "$file" .in)"
	done

	for file in systemd/system/*; do
		$1 template "$file" "lib/systemd/system/$(basename "$file" .in)"
	done
	for file in systemd/user/*; do
		$1 template "$file" "share/systemd/user/$(basename "$file" .in)"
	done
	$1 data systemd/sysusers.conf lib/sysusers.d/cubind.conf
	$1 data systemd/cubind.env share/cubind/cubind.env
	$1 data prometheus/alerts.yml share/cubind/alerts.yml

	$1 program client/completions/complete.sh share/cubind/complete
	$1 data client/completions/cubind.bash share/bash-completion/completions/cubind
	$1 link cubind share/bash-completion/completions/cubinctl
	$1 data client/completions/cubind.zsh share/zsh/site-functions/_cubind
	$1 data client/completions/cubind.fish share/fish/vendor_completions.d/cubind.fish
	$1 link cubind.fish share/fish/vendor_completions.d/cubinctl.fish

	for file in docs/man/*.[1-8]; do
		$1 template "$file" "share/man/man${file##*.}/${file##*/}"
	done
	for file in LICENSE *.md docs/*.md docs/*.svg; do
		$1 data "$file" "share/doc/cubind/$file"
	done
}

# Each file arrives by a rename, so that a program that starts meanwhile never loads half of one.
install_file() {
	local to=$tree/$3 text where=$prefix
	local new=${to%/*}/.${to##*/}.new

	[[ -d ${to%/*} ]] || "${install[@]}" -d "${to%/*}"
	case $1 in
	program) "${install[@]}" -m 755 "$2" "$new" ;;
	data) "${install[@]}" -m 644 "$2" "$new" ;;
	link) ln -sfn "$2" "$new" ;;
	template)
		text=$(<"$2")
		text=${text//@VERSION@/"$VERSION"}
		[[ $3 != *.service ]] || where=${prefix//%/%%}
		"${install[@]}" -m 644 /dev/stdin "$new" <<<"${text//@PREFIX@/"$where"}"
		;;
	esac
	mv -fT "$new" "$to"
}

uninstall_file() {
	rm -f "$tree/$3"
}

action=${1:-} prefix=${2:-} destdir=${3:-}
read -ra install <<<"${INSTALL:-install}"
[[ $prefix != "~"* ]] || die "The shell did not expand PREFIX=$prefix; write \$HOME in place of ~."
[[ -z $prefix || $prefix == /* ]] || prefix=$PWD/$prefix
prefix=${prefix%/}
tree=$destdir$prefix
umask 022

case $action in
install)
	each_file install_file
	echo "Installed cubind $VERSION in ${tree:-/}"
	;;
uninstall)
	each_file uninstall_file
	rm -rf "$tree"/{lib/cubind,lib/cmake/cubind,share/cubind,share/doc/cubind}
	echo "Removed cubind from ${tree:-/}"
	;;
*) die "usage: $0 install|uninstall PREFIX [DESTDIR]" ;;
esac
