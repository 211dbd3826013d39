#!/usr/bin/env bash
# usage: kernel.sh FILE
#
# Builds the aarch64 guest's kernel from the distribution's source, unless it is there.
set -euo pipefail

config=$(realpath "$(dirname "$0")/linux-aarch64.config")
image=$(realpath -m "$1")
work=$image.part
[[ -e $image ]] && cmp -s "$config" "$image.config" && exit
package=$(LC_ALL=C apt-cache depends linux-source | sed -n 's/.*Depends: //p')

echo "Fetching $package with apt-get, and building $1 from it"
rm -rf "$work"
mkdir -p "$work"
cd "$work"
apt-get -qq -o "APT::Sandbox::User=$(id -un)" download "$package"
dpkg-deb --fsys-tarfile ./*.deb | tar -xO --wildcards '*/linux-source-*.tar.xz' |
	tar -xJ --strip-components=1

export ARCH=arm64 CROSS_COMPILE=aarch64-linux-gnu- MAKEFLAGS=-s
make KCONFIG_ALLCONFIG="$config" allnoconfig
if grep ^CONFIG "$config" | grep -vxFf .config >&2; then
	echo "$package does not take the settings above." >&2
	exit 1
fi
make -j"$(nproc)" Image
mv arch/arm64/boot/Image "$image"
cp "$config" "$image.config"
rm -rf "$work"
