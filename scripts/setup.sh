#!/usr/bin/env bash
# usage: setup.sh STEP...
#
# Fetches what is missing into build/, saying so first. Run it from the repository's root.
#
# tools    build/deps/venv: pytest and the Python linters
# toolkit  build/toolkit: NVIDIA's wheels
# cuda13   the same with nvcc, unless a CUDA 13 toolkit is installed
# wheels   build/deps/fatbin, and build/deps/cuda-RELEASE for 12.8 and the newest release
# releases build/deps/cuda-RELEASE for every release
# triton   build/deps/triton-VERSION
# libraries build/deps/libraries: FlashInfer, TileLang and PyCUDA; and Python 3.8 with a Triton
# framework build/deps/frameworks: Python 3.12 with JAX, Warp, CuTe DSL and cuTile
# frameworks also their oldest releases, the newest PyTorch, vLLM, Ray and Perfetto
# conda    build/deps/NAME: programs that Debian lacks, if micromamba is installed
# kubernetes likewise: etcd, kube-apiserver and kubectl
# peers    likewise, and CUDA 12.4, for the benchmarks
# servers  build/deps/promtool and build/deps/nginx
# guest_PROCESSOR build/deps/vm/PROCESSOR/deps.ext4: what the tests in that guest need
set -euo pipefail

deps=build/deps
venv=$deps/venv
lists=scripts/requirements

pip_install() {
	if ! "$venv/bin/python" -c 'import pip' 2>/dev/null; then
		scripts/packages.sh install python
		"${PYTHON:-python3}" -m venv "$venv"
	fi
	"$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

pins() {
	sed '/^#/d' "$@"
}

# Unpacks the wheels that standard input pins side by side in a directory, unless they are all there.
unpack_wheels() {
	local into=$1 wheels wheel name complete=true
	mapfile -t wheels < <(xargs -n1)
	for wheel in "${wheels[@]}"; do
		name=${wheel//-/_}
		[[ -d $into/${name/==/-}.dist-info ]] || complete=false
	done
	$complete && return

	echo "Fetching wheels into $into: ${wheels[*]}"
	rm -rf "$into.part"
	pip_install --no-deps --target "$into.part" "${wheels[@]}"
	rm -rf "$into"
	mv "$into.part" "$into"
}

step_tools() {
	cmp -s $lists/python.txt $venv/installed.txt && "$venv/bin/python" -c 'import pytest' && return
	echo "Fetching Python packages into $venv: $(pins $lists/python.txt | cut -d= -f1 | uniq | xargs)"
	pip_install -r $lists/python.txt
	cp $lists/python.txt $venv/installed.txt
}

step_toolkit() {
	pins $lists/toolkit.txt | unpack_wheels build/toolkit
}

step_cuda13() {
	local root
	for root in "${CUDA_HOME:-}" /usr/local/cuda; do
		if [[ $root && ! -d build/toolkit ]] && compgen -G "$root/lib*/libnvrtc.so.13" >/dev/null; then
			return
		fi
	done
	pins $lists/toolkit.txt $lists/nvcc.txt | unpack_wheels build/toolkit
}

# Takes lines of releases.txt.
unpack_releases() {
	local release wheels
	while read -r release wheels; do
		unpack_wheels "$deps/cuda-$release" <<<"$wheels"
	done
}

step_wheels() {
	pins $lists/releases.txt | sed -n '/^12\.8 /p; $p' | unpack_releases
	pins $lists/fatbin.txt | unpack_wheels $deps/fatbin
	pins $lists/headers-12.4.txt | unpack_wheels $deps/headers-12.4
}

step_releases() {
	pins $lists/releases.txt | unpack_releases
}

step_triton() {
	local pin
	for pin in $(pins $lists/triton.txt); do
		unpack_wheels "$deps/${pin/==/-}" <<<"$pin"
	done
}

fetch_conda() {
	local into=$deps/${1%=*} verb=create

	[[ $1 != libcurl=* && $1 != python=3.12* ]] || into=$deps/${1/=/-}
	compgen -G "$into/conda-meta/${1/=/-}-*.json" >/dev/null && return
	if ! command -v micromamba >/dev/null; then
		echo "micromamba is not installed, so $1 cannot be fetched." >&2
		return 1
	fi
	echo "Fetching $1 from conda-forge into $into"
	[[ -d $into/conda-meta ]] && verb=install
	mkdir -p $deps
	micromamba $verb --quiet --yes --prefix "$(realpath -m "$into")" --override-channels \
		--channel conda-forge "$1"
}

step_conda() {
	local pin
	for pin in $(pins $lists/conda.txt); do
		fetch_conda "$pin" && continue
		[[ ${CI:-} != true ]] || exit 1
		echo "SKIPPING the tests that need $pin." >&2
	done
}

step_libraries() {
	local into=$deps/libraries cuda=${CUDA_HOME:-/usr/local/cuda}

	[[ ! -d build/toolkit ]] || cuda=$PWD/build/toolkit/nvidia/cu13
	cmp -s $lists/libraries.txt $into/installed.txt && return
	echo "Fetching Python packages into $into: $(pins $lists/libraries.txt | xargs)"
	"${PYTHON:-python3}" -m venv $into
	# PyCUDA comes as source, and finds the toolkit by the nvcc on PATH.
	PATH=$cuda/bin:$PATH venv=$into pip_install -r $lists/libraries.txt
	venv=$into pip_install --no-deps flashinfer-python==0.7.8
	fetch_conda python=3.8.20
	venv=$deps/python pip_install --no-deps triton==3.1.0
	cp $lists/libraries.txt $into/installed.txt
}

# Takes lines of frameworks.txt. Each environment is made from conda-forge's Python.
make_environments() {
	local name wanted wheels base=$deps/python-3.12.15

	while read -r name wanted; do
		[[ $(cat "$deps/$name/installed.txt" 2>/dev/null) != "$wanted" ]] || continue
		if ! fetch_conda python=3.12.15; then
			[[ ${CI:-} != true ]] || exit 1
			echo "SKIPPING the tests that need $wanted." >&2
			continue
		fi
		echo "Fetching Python packages into $deps/$name: $wanted"
		$base/bin/python -m venv "$deps/$name"
		read -ra wheels <<<"$wanted"
		venv=$deps/$name pip_install --no-compile "${wheels[@]}"
		echo "$wanted" >"$deps/$name/installed.txt"
	done
}

step_framework() {
	pins $lists/frameworks.txt | sed -n 1p | make_environments
}

step_frameworks() {
	pins $lists/frameworks.txt | make_environments
}

step_kubernetes() {
	local pin
	for pin in $(pins $lists/kubernetes.txt); do
		fetch_conda "$pin"
	done
}

step_peers() {
	local pin
	for pin in $(pins $lists/peers.txt); do
		fetch_conda "$pin" || echo "The benchmarks will use the installed ${pin%=*}, if any." >&2
	done
	pins $lists/releases.txt | sed -n '/^12\.4 /p' | unpack_releases
}

# Takes a program, its path in a package, and the packages that may have it. The package is only
# unpacked: installing it would start a server.
unpack_program() {
	local program=$1 path=$2 into=$PWD/$deps/$1
	local apt=(apt-get -qq -o "Dir::State::Lists=$into/apt" -o "Dir::Cache=$into/apt"
		-o "APT::Sandbox::User=$(id -un)")

	command -v "$program" >/dev/null || [[ -x $into/bin/$program ]] && return
	echo "Fetching $program with apt-get into $deps/$program"
	mkdir -p "$into/apt/partial" "$into/bin"
	if ! (
		cd "$into/apt" && "${apt[@]}" update &&
			{ "${apt[@]}" download "$3" 2>/dev/null || "${apt[@]}" download "${4:-$3}"; } &&
			dpkg-deb -x ./*.deb tree && mv "tree/$path" ../bin/
	); then
		[[ ${CI:-} != true ]] || exit 1
		echo "SKIPPING the tests that need $program." >&2
	fi
	rm -rf "$into/apt"
}

step_servers() {
	unpack_program promtool usr/bin/promtool promtool prometheus
	unpack_program nginx usr/sbin/nginx nginx
}

# Takes a line of frameworks.txt. The guest runs it with the distribution's Python.
make_guest_environment() {
	local name wheels version

	read -r name wheels
	read -ra wheels <<<"$wheels"
	version=$(/usr/bin/python3 -c 'import sysconfig; print(sysconfig.get_python_version())')
	echo "Fetching Python packages into $deps/$name: ${wheels[*]}"
	pip_install --only-binary=:all: --python-version "$version" \
		--target "$deps/$name/lib/python$version/site-packages" "${wheels[@]}"
	mkdir -p "$deps/$name/bin"
	ln -sf /usr/bin/python3 "$deps/$name/bin/python"
	echo "home = /usr/bin" >"$deps/$name/pyvenv.cfg"
}

# Takes a processor. The guest mounts this disk, and uses it as the tests here use build/deps.
make_guest_disk() {
	local disk=$deps/vm/$1/deps.ext4 wanted
	local deps=$disk.tree
	local platforms=(manylinux{_2_34,_2_28,_2_27,2014,2010}_"$1")
	local -x PIP_PLATFORM=${platforms[*]}

	wanted=$(pins $lists/{toolkit,nvcc,releases,fatbin,triton,frameworks}.txt &&
		grep ^pytest $lists/python.txt)
	[[ $(cat "$disk.txt" 2>/dev/null) != "$wanted" ]] || return 0
	pins $lists/toolkit.txt $lists/nvcc.txt | unpack_wheels "$deps/toolkit"
	if [[ $1 == aarch64 ]]; then
		pins $lists/releases.txt | sed -n '/^12\.8 /p; $p' | unpack_releases
		pins $lists/fatbin.txt | unpack_wheels "$deps/fatbin"
		grep -x 'triton==3.6.*' $lists/triton.txt | unpack_wheels "$deps/triton-3.6.0"
		grep '^frameworks-oldest ' $lists/frameworks.txt | make_guest_environment
	fi
	PIP_PLATFORM='' pip_install --upgrade --target "$deps/python" -c $lists/python.txt \
		pytest pytest-timeout setuptools
	rm -f "$disk"
	mkfs.ext4 -q -O ^has_journal -d "$deps" "$disk" 8G
	rm -rf "$deps"
	echo "$wanted" >"$disk.txt"
}

step_guest_x86_64() {
	make_guest_disk x86_64
}

step_guest_aarch64() {
	make_guest_disk aarch64
	scripts/vm/kernel.sh $deps/vm/aarch64/kernel
}

for step; do
	"step_$step"
done
