#!/usr/bin/env bash
# usage: debian.sh sysroot|image PROCESSOR
#
# Makes a Debian system for x86_64 or aarch64 in build/deps/vm/PROCESSOR, unless it is there. Its
# release and its mirrors are this machine's.
#
# sysroot  the libraries that a cross build needs
# image    root.ext4, a disk that boots and takes the ssh key beside it. This needs root.
set -euo pipefail

what=$1 processor=$2
dir=$PWD/build/deps/vm/$processor
declare -A architectures=([x86_64]=amd64 [aarch64]=arm64)
architecture=${architectures[$processor]}
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)

packages_of() {
	awk -v groups=" $* " 'index(groups, " " $1 " ") && $3 == "library" { print $2 }' scripts/packages.txt
}

bootstrap() {
	local mirrors
	# shellcheck disable=SC2016 # apt fills these in
	mirrors=$(apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
		'Origin: Debian' 'Identifier: Packages' | sort -u)
	if [[ ! $mirrors ]]; then
		echo "apt knows no mirror of Debian. This needs a Debian machine, after apt-get update." >&2
		exit 1
	fi
	echo "Fetching a Debian $what for $processor with mmdebstrap into ${dir#"$PWD"/}"
	rm -rf "$dir/$what.part"
	mmdebstrap --quiet --architectures="$architecture" --include="${packages[*]}" \
		--aptopt="$(apt-config dump Acquire::Check-Valid-Until Acquire::Check-Date)" "$@" \
		"$release" "$dir/$what.part" - <<<"$mirrors"
}

make_sysroot() {
	local mode=root
	((EUID == 0)) || mode=chrootless
	bootstrap --variant=extract --mode=$mode
	rm -rf "$dir/sysroot"
	mv "$dir/sysroot.part" "$dir/sysroot"
}

make_image() {
	local root=$dir/image.part hooks=()

	# The packages' scripts run under user-mode emulation.
	if [[ $processor != "$(uname -m)" ]]; then
		arch-test "$architecture" >/dev/null || update-binfmts --enable "qemu-$processor"
		hooks=(--essential-hook="scripts/vm/native_unpack.sh lend \"\$1\""
			--customize-hook="scripts/vm/native_unpack.sh return \"\$1\"")
	fi
	bootstrap --variant=apt "${hooks[@]}" --dpkgopt=force-unsafe-io \
		--dpkgopt='path-exclude=/usr/share/locale/*'
	cp -r --no-preserve=ownership scripts/vm/root/. "$root"
	rm -f "$dir/key"
	ssh-keygen -q -t ed25519 -N '' -C '' -f "$dir/key"
	install -D -m 600 "$dir/key.pub" "$root/root/.ssh/authorized_keys"
	systemctl --quiet --root="$root" enable systemd-networkd
	systemctl --quiet --root="$root" mask redis-server nginx
	if [[ $processor == x86_64 ]]; then
		cp "$root"/boot/vmlinuz-* "$dir/kernel"
		cp "$root"/boot/initrd.img-* "$dir/initrd"
	fi
	rm -f "$dir/root.ext4"
	mkfs.ext4 -q -d "$root" "$dir/root.ext4" 8G
	rm -rf "$root"
}

mapfile -t packages < <(packages_of build remote test)
if [[ $what == image ]]; then
	packages+=(systemd-sysv udev dbus-user-session openssh-server rsync procps python3 python3-venv)
	packages+=(g++ make pkg-config dpkg-dev strace openssl redis-server nginx libpython3-dev)
	[[ $processor != x86_64 ]] || packages+=(linux-image-cloud-amd64)
fi

mkdir -p "$dir"
wanted="$release ${packages[*]}"
[[ $what != image ]] || wanted+=$(find scripts/vm/root -type f -print0 | sort -z | xargs -0 cat)
if [[ $(cat "$dir/$what.txt" 2>/dev/null) != "$wanted" ]]; then
	"make_$what"
	echo "$wanted" >"$dir/$what.txt"
fi
