# shellcheck shell=bash
# Shared by the scripts beside it, which make runs from the repository's root.

BUILD=${BUILD:-build}
# shellcheck disable=SC2034
VERSION=$(sed -n 's/^#define CUBIND_VERSION "\(.*\)"/\1/p' include/cubind.h)

die() {
	echo "$*" >&2
	exit 1
}

# Sets `stage` to an empty directory, which goes when the script ends.
make_stage() {
	stage=$(mktemp -d)
	trap 'rm -rf "$stage"' EXIT
	umask 022
}

# Strips the programs and libraries of the tree that install.sh has put at $1.
strip_tree() {
	"${STRIP:-strip}" --strip-unneeded --remove-section=.comment \
		"$1"/bin/* "$1"/lib/cubind/*cubind* "$1"/lib/libcubind.so.1 "$1"/lib/libcubind-*.so
}
