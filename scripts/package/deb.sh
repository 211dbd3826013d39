#!/usr/bin/env bash
# usage: deb.sh DIRECTORY
#
# Writes a Debian package there, for the release that this machine runs. It needs no root.
set -euo pipefail
# shellcheck source=scripts/package/common.sh
. "$(dirname "$0")/common.sh"

sources=scripts/package/debian
architecture=$(dpkg --print-architecture)
maintainer="${DEBFULLNAME:-cubind maintainers} <${DEBEMAIL:-root@localhost}>"
version=$VERSION-${DEB_REVISION:-1}
make_stage
root=$stage/debian/cubind
usr=$root/usr

lay_out() {
	scripts/package/install.sh install /usr "$root" >/dev/null
	strip_tree "$usr"
	chmod 644 "$usr"/lib/libcubind.so.1 "$usr"/lib/libcubind-*.so
	mv "$usr/share/systemd/user" "$usr/lib/systemd/"
	rmdir "$usr/share/systemd"
	mv "$usr"/share/zsh/{site-functions,vendor-completions}
	gzip -9n "$usr"/share/man/*/*
	rm "$usr/share/doc/cubind/LICENSE"
	install -m 644 $sources/copyright "$usr/share/doc/cubind/"
	printf 'cubind (%s) unstable; urgency=medium\n\n  * Package of cubind %s.\n\n -- %s  %s\n' \
		"$version" "$VERSION" "$maintainer" "$(date -Rr include/cubind.h)" |
		gzip -9n >"$usr/share/doc/cubind/changelog.Debian.gz"
	# A remote's URL may hold a password, and only systemd has to read it.
	install -D -m 600 systemd/cubind.env "$root/etc/default/cubind"
	install -d "$root/etc/cubind/prewarm"
}

linked_packages() (
	cd "$stage"
	touch debian/control
	dpkg-shlibdeps --warnings=0 -O "$usr"/bin/* "$usr"/lib/cubind/cubind-* "$usr"/lib/libcubind.so.1 |
		sed 's/^shlibs:Depends=//'
)

# Those of the libraries that are opened only for a remote tier or for metrics.
remote_packages() {
	local soname pattern='lib(curl|hiredis|microhttpd)\.so\.[0-9.]*[0-9]'
	grep -ahoE "$pattern" "$usr"/bin/* | sort -u | while read -r soname; do
		dpkg-query -S "*/$soname" 2>/dev/null | sed -n '1s/:.*//p'
	done | paste -sd, | sed 's/,/, /g'
}

describe() {
	local depends remote

	install -D -m 755 -t "$root/DEBIAN" $sources/{postinst,prerm,postrm}
	depends=$(linked_packages)
	remote=$(remote_packages) || true
	echo /etc/default/cubind >"$root/DEBIAN/conffiles"
	echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
	echo "libcubind 1 cubind (>= $VERSION)" >"$root/DEBIAN/shlibs"
	(cd "$root" && find usr -type f -print0 | sort -z | xargs -0 md5sum >DEBIAN/md5sums)
	cat >"$root/DEBIAN/control" <<-END
		Package: cubind
		Version: $version
		Architecture: $architecture
		Maintainer: $maintainer
		Installed-Size: $(du -sk --apparent-size "$usr" | cut -f1)
		Depends: $depends${remote:+, $remote}
		Section: devel
		Priority: optional
		Description: persistent cache for CUDA kernels compiled at run time
		 A daemon compiles each kernel once, with NVRTC or nvJitLink, and serves it
		 to every process and user that asks again. Programs use it unchanged, or
		 through a small C API. It needs a CUDA 12 or 13 toolkit, from any source.
	END
}

lay_out
describe
mkdir -p "$1"
package=$1/cubind_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$root" "$package" >/dev/null
echo "$package"
