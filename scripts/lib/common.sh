# SPDX-License-Identifier: BSD-2-Clause
# shellcheck shell=bash
# What the scripts share: getting packages and Meson, and setting up a build directory.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
base_packages=(gcc libc6-dev meson ninja-build pkg-config python3 liburing-dev)
absent_packages=()
# shellcheck disable=SC2034 # for the scripts that need little of the project
only_uring=(-D{verbs,fabric,openmpi,man,tests}'=disabled')

say() {
	printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
	say "$@"
	exit 2
}

# Prints the comment under the script's SPDX line.
usage() {
	sed -n '3,/^[^#]/s/^# \{0,1\}//p' "$0"
}

# Prints the names in every packages.txt under the given folders.
listed_packages() {
	find "$@" -name packages.txt -exec awk '{ sub(/#.*/, "") } NF { print $1 }' {} +
}

# Prints those of its arguments that no installed package is or provides.
lacking() {
	# shellcheck disable=SC2016 # dpkg-query expands these
	dpkg-query -W -f '${db:Status-Status} ${Package}, ${Package}:${Architecture}, ${Provides}\n' |
		sed -n 's/ ([^)]*)//g; s/^installed //p' | tr -s ', ' '\n' | LC_ALL=C sort -u |
		LC_ALL=C comm -13 - <(printf '%s\n' "$@" | LC_ALL=C sort -u)
}

# Prints those of its arguments that apt has a version of.
on_offer() {
	LC_ALL=C apt-cache policy -- "$@" 2>/dev/null |
		awk '/^[^ ]/ { name = $1; sub(/:$/, "", name) }
		     $1 == "Candidate:" && $2 != "(none)" { print name }' |
		grep -Fx -f <(printf '%s\n' "$@") || true
}

apt_get() {
	local sudo=()

	((EUID == 0)) || sudo=(sudo)
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq -y -o DPkg::Lock::Timeout=120 \
		-o Dpkg::Use-Pty=0 "$@" >/dev/null
}

apt_install() {
	local offered name

	# Do not ask for a password at every run for what this release is known not to have.
	if [[ -n $(apt-get indextargets) && -z $(on_offer "$@") ]]; then
		return
	fi
	say "installing with apt-get: $*"
	if ((EUID != 0)) && ! { command -v sudo >/dev/null && { sudo -n true 2>/dev/null || sudo -v; }; }; then
		say "that needs root or sudo"
		return
	fi
	apt_get update || say "apt-get update failed; trying the lists that are here"
	mapfile -t offered < <(on_offer "$@")
	((${#offered[@]})) || return 0
	if ! apt_get install --no-install-recommends --no-remove "${offered[@]}"; then
		for name in "${offered[@]}"; do
			apt_get install --no-install-recommends --no-remove "$name" || true
		done
	fi
}

# Installs what is lacking. Never fails: the build or the test that needs a package says so.
need_packages() {
	local missing

	if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
		say "this is not Debian or Ubuntu; it needs your system's equivalents of: $*"
		return
	fi
	mapfile -t missing < <(lacking "$@")
	((${#missing[@]})) || return 0
	[[ -n ${SKIP_INSTALL:-} ]] || apt_install "${missing[@]}"
	mapfile -t missing < <(lacking "${missing[@]}")
	((${#missing[@]})) || return 0
	absent_packages+=("${missing[@]}")
	say "going on without: ${missing[*]}"
}

meson_will_do() {
	[[ $("$1" --version 2>/dev/null) == [1-9]* ]]
}

# Ubuntu 22.04 and Debian 11 ship a Meson older than 1.0.
need_meson() {
	local venv=${XDG_CACHE_HOME:-$HOME/.cache}/regcache/meson

	meson_will_do meson && return
	if ! meson_will_do "$venv/bin/meson" && [[ -z ${SKIP_INSTALL:-} ]]; then
		say "there is no Meson 1.0 or later here; installing one with pip into $venv"
		need_packages python3-venv
		{ python3 -m venv "$venv" && "$venv/bin/pip" install --quiet 'meson>=1.0'; } || true
	fi
	meson_will_do "$venv/bin/meson" || die "Meson 1.0 or later is needed"
	# Only Meson: the system's Python must stay first, for the modules that apt installed.
	mkdir -p "$venv/path"
	ln -sf ../bin/meson "$venv/path/meson"
	PATH=$venv/path:$PATH
}

# configure DIR OPTION...: Meson remembers what it found, so start afresh if that may have changed.
configure() {
	local dir=$1 wipe=() search=${PKG_CONFIG_PATH:-} stamp log
	shift

	need_meson
	stamp="$* | ${CC:-} | ${CFLAGS:-} | $search | ${absent_packages[*]}"
	if [[ -f $dir/build.ninja && $(cat "$dir/configured-with" 2>/dev/null) == "$stamp" ]]; then
		return
	fi
	[[ ! -f $dir/meson-private/coredata.dat ]] || wipe=(--wipe)
	say "setting up ${dir#"$root"/}"
	if ! log=$(meson setup "${wipe[@]}" "-Dpkg_config_path=${search//:/,}" "$@" "$dir" "$root" 2>&1); then
		printf '%s\n' "$log" >&2
		die "meson setup failed"
	fi
	printf '%s\n' "$stamp" >"$dir/configured-with"
}

# build DIR [TARGET...]: shows progress on a terminal, and elsewhere only what went wrong.
build() {
	local dir=$1
	shift

	say "building in ${dir#"$root"/}"
	if [[ -t 2 ]]; then
		ninja -C "$dir" "$@" >&2
	else
		NINJA_STATUS='[ninja] ' ninja -C "$dir" "$@" |
			sed '/^\[ninja\] /d; /^ninja: \(Entering\|no work\)/d' >&2
	fi || die "the build failed"
}

need_test_packages() {
	local listed

	mapfile -t listed < <(listed_packages "$root/tests")
	need_packages "${base_packages[@]}" libcmocka-dev "${listed[@]}" "$@"
}
