# Sourced by the other scripts. need_servers exports AMENDS_POSTGRES_BIN and
# AMENDS_REDIS_BIN, the directories that hold the two servers, and installs
# whichever is missing, saying so first.

if [ "$(id -u)" = 0 ]; then
	# Not under root's home: PostgreSQL runs as another user, who must reach it.
	cache_dir=/var/cache/amends
else
	cache_dir=${XDG_CACHE_HOME:-$HOME/.cache}/amends
fi

# The linter and the tests both compile with these, and so reuse each other's work.
# Without inlining (-l), this module's packages compile about four times as fast.
test_flags="${GOFLAGS:-} -race -buildvcs=false -gcflags=all=-dwarf=false -gcflags=github.com/amends/amends/...=-l"

say() { printf '%s\n' "$*" >&2; }
have() { command -v "$1" >/dev/null 2>&1; }

# locate PROGRAM MAJOR DIR... prints the first directory, on PATH or among the
# DIRs, that holds PROGRAM in version MAJOR or later.
locate() (
	program=$1 oldest=$2
	shift 2
	IFS=:
	for dir in $PATH "$@"; do
		[ -x "$dir/$program" ] || continue
		major=$("$dir/$program" --version 2>/dev/null | sed -n '1s/^[^0-9]*\([0-9]*\).*/\1/p')
		if [ "${major:-0}" -ge "$oldest" ]; then
			printf '%s\n' "$dir"
			return
		fi
	done
)

locate_servers() {
	: "${AMENDS_POSTGRES_BIN:=$(locate postgres 15 /usr/lib/postgresql/*/bin /usr/pgsql-*/bin \
		/opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin "$cache_dir"/*/bin)}"
	: "${AMENDS_REDIS_BIN:=$(locate redis-server 7 "$cache_dir"/*/bin)}"
	export AMENDS_POSTGRES_BIN AMENDS_REDIS_BIN
}

# install_server TITLE PACKAGE FORMULA. conda-forge and Debian agree on PACKAGE.
install_server() {
	if have micromamba; then
		say "$1 is not installed. Installing it with micromamba, in $cache_dir/$2."
		# Copies, as links would lead into a package cache that may be private.
		(umask 022 && micromamba create --yes --quiet --always-copy --prefix "$cache_dir/$2" \
			--override-channels --channel conda-forge "$2")
	else
		install_program "$@"
	fi >&2
}

# install_program TITLE PACKAGE FORMULA asks for no password: it is for programs
# that run just as well from an ordinary user's cache.
install_program() {
	if have apt-get && [ "$(id -u)" != 0 ]; then
		say "$1 is not installed. Unpacking the system's package $2 in $cache_dir/$2."
		unpack_package "$2" "$cache_dir/$2" >&2
	else
		install_package "$@"
	fi
}

# unpack_package PACKAGE DIR fetches a Debian package, with whatever the system
# lacks of its dependencies, and makes DIR/bin run its programs. DIR/bin comes
# last, so an attempt that is cut short is not taken for an install.
unpack_package() (
	rm -rf "$2" && mkdir -p "$2/apt/lists/partial" "$2/apt/archives/partial" "$2/apt/bin" && cd "$2" || exit
	apt() { apt-get -qq -o Dir::State::Lists="$PWD/apt/lists" -o Dir::Cache="$PWD/apt" -o Debug::NoLocking=true "$@"; }
	apt update && apt install --yes --download-only --no-install-recommends "$1" || exit
	for deb in apt/archives/*.deb; do
		dpkg-deb --extract "$deb" root || exit
	done
	# PostgreSQL's own programs replace the ones in /usr/bin that choose among clusters.
	for program in root/usr/bin/* root/usr/sbin/* root/usr/lib/postgresql/*/bin/*; do
		[ -x "$program" ] || continue
		cat >"apt/bin/${program##*/}" <<-EOF || exit
			#!/bin/sh
			dir=\${0%/bin/*}
			for lib in "\$dir"/root/usr/lib/*-linux-* "\$dir"/root/lib/*-linux-*; do
			export LD_LIBRARY_PATH="\$lib\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}"
			done
			exec "\$dir/$program" "\$@"
		EOF
	done
	chmod +x apt/bin/* && mv apt/bin bin && rm -rf apt
)

# install_package TITLE PACKAGES [FORMULA] uses the system's package manager.
install_package() {
	if have apt-get; then
		sudo=
		[ "$(id -u)" = 0 ] || sudo=sudo
		if [ -n "$sudo" ] && ! have sudo; then
			say "$1 is not installed. Have root run: apt-get install $2"
			return 1
		fi
		say "$1 is not installed. Installing it with: ${sudo:+sudo }apt-get install $2"
		$sudo apt-get update -qq &&
			$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $2 >/dev/null
	elif have brew && [ -n "${3:-}" ]; then
		say "$1 is not installed. Installing it with: brew install $3"
		brew install "$3"
	else
		say "$1 is not installed, and there is no package manager here to install it with."
	fi >&2
}

need_servers() {
	if ! have go; then
		say "Go is not installed: see https://go.dev/dl/"
		exit 1
	fi
	locate_servers
	# A failed install has said why, and is caught below.
	[ -n "$AMENDS_POSTGRES_BIN" ] || install_server "PostgreSQL 15 or later" postgresql postgresql@17 || true
	[ -n "$AMENDS_REDIS_BIN" ] || install_server "Redis 7 or later" redis-server redis || true
	locate_servers
	[ -n "$AMENDS_POSTGRES_BIN" ] || say "Install PostgreSQL 15 or later, or set AMENDS_POSTGRES_BIN to the directory of its initdb."
	[ -n "$AMENDS_REDIS_BIN" ] || say "Install Redis 7 or later, or set AMENDS_REDIS_BIN to the directory of its redis-server."
	[ -n "$AMENDS_POSTGRES_BIN" ] && [ -n "$AMENDS_REDIS_BIN" ] || exit 1
}

locate_pgbouncer() {
	: "${AMENDS_PGBOUNCER_BIN:=$(locate pgbouncer 1 /usr/sbin "$cache_dir"/*/bin)}"
	export AMENDS_PGBOUNCER_BIN
	[ -n "$AMENDS_PGBOUNCER_BIN" ]
}

# need_pgbouncer does for AMENDS_PGBOUNCER_BIN what need_servers does for the others.
need_pgbouncer() {
	locate_pgbouncer || install_program PgBouncer pgbouncer pgbouncer || true
	locate_pgbouncer && return
	say "Install PgBouncer, or set AMENDS_PGBOUNCER_BIN to its directory."
	exit 1
}

# need_xmllint is for the tests that check bank files.
need_xmllint() {
	have xmllint && return
	PATH=$PATH:$cache_dir/libxml2-utils/bin
	have xmllint || install_program xmllint libxml2-utils libxml2 || true
	have xmllint && return
	say "Install xmllint, which comes with libxml2."
	exit 1
}

# want_chromium fails unless it can put chromium and chromedriver on PATH.
want_chromium() {
	have chromium && have chromedriver && return
	# Debian's driver brings its browser. Homebrew has no matching pair.
	install_package "Chromium with ChromeDriver" chromium-driver
	have chromium && have chromedriver
}

# want_race_detector fails unless it can get the C compiler that the race
# detector needs everywhere but on macOS.
want_race_detector() {
	[ "$(go env GOOS)" = darwin ] && return
	compiler=$(go env CC)
	have "${compiler%% *}" || install_package "A C compiler, which the race detector needs," "gcc libc6-dev"
	have "${compiler%% *}" && export CGO_ENABLED=1
}
