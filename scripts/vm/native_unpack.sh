#!/usr/bin/env bash
# usage: native_unpack.sh lend|return ROOT
#
# Lends this machine's dpkg-deb and some small tools to a tree of another processor's while packages are
# installed there. Under emulation they would take most of the time.
set -euo pipefail

root=$2
tools=(/usr/bin/{dpkg-deb,dpkg-split,tar,rm,ln,sed,basename,tr,readlink})
mapfile -t libraries < <(ldd "${tools[@]}" | grep -oP '/\S+(?= \(0x)' | sort -u)

if [[ $1 == lend ]]; then
	cp --dereference --parents "${libraries[@]}" "$root"
	for tool in "${tools[@]}"; do
		cp --backup --suffix=.own "$tool" "$root$tool"
	done
else
	for tool in "${tools[@]}"; do
		mv "$root$tool.own" "$root$tool"
	done
	rm "${libraries[@]/#/$root}"
fi
