# Sourced by the other scripts. need_servers exports AMENDS_POSTGRES_BIN and
# AMENDS_REDIS_BIN, the directories that hold the two servers, and installs
# whichever is missing, saying so first.

if [ "$(id -u)" = 0 ]; then
	# Not under root's home: PostgreSQL runs as another user, who must reach it.
	conda_dir=/var/cache/amends
else
	conda_dir=${XDG_CACHE_HOME:-$HOME/.cache}/amends
fi

# Vet, lint and the tests all compile with these, and so reuse each other's work.
test_flags="${GOFLAGS:-} -race -buildvcs=false -gcflags=all=-dwarf=false"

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
		/opt/homebrew/opt/postgresql*/bin /usr/local/opt/postgresql*/bin "$conda_dir/postgresql/bin")}"
	: "${AMENDS_REDIS_BIN:=$(locate redis-server 7 "$conda_dir/redis-server/bin")}"
	export AMENDS_POSTGRES_BIN AMENDS_REDIS_BIN
}

# install_server TITLE PACKAGE FORMULA. conda-forge and Debian agree on PACKAGE.
install_server() {
	if have micromamba; then
		say "$1 is not installed. Installing it with micromamba, in $conda_dir/$2."
		# Copies, as links would lead into a package cache that may be private.
		(umask 022 && micromamba create --yes --quiet --always-copy --prefix "$conda_dir/$2" \
			--override-channels --channel conda-forge "$2")
	else
		install_package "$@"
	fi >&2
}

# install_package TITLE PACKAGE FORMULA uses the system's package manager.
install_package() {
	if have apt-get; then
		sudo=
		[ "$(id -u)" = 0 ] || sudo=sudo
		say "$1 is not installed. Installing it with: ${sudo:+sudo }apt-get install $2"
		$sudo apt-get update -qq &&
			$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "$2" >/dev/null
	elif have brew; then
		say "$1 is not installed. Installing it with: brew install $3"
		brew install "$3"
	else
		say "$1 is not installed, and there is no apt-get or brew to install it with."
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
	: "${AMENDS_PGBOUNCER_BIN:=$(locate pgbouncer 1 /usr/sbin)}"
	export AMENDS_PGBOUNCER_BIN
	[ -n "$AMENDS_PGBOUNCER_BIN" ]
}

# need_pgbouncer does for AMENDS_PGBOUNCER_BIN what need_servers does for the others.
need_pgbouncer() {
	locate_pgbouncer || install_package PgBouncer pgbouncer pgbouncer || true
	locate_pgbouncer && return
	say "Install PgBouncer, or set AMENDS_PGBOUNCER_BIN to its directory."
	exit 1
}

# need_chromium puts chromium and chromedriver on PATH, for the console's tests.
need_chromium() {
	if have chromium && have chromedriver; then return; fi
	# Debian's driver brings its browser. Homebrew has no matching pair.
	if have apt-get; then install_package "Chromium with ChromeDriver" chromium-driver || true; fi
	if have chromium && have chromedriver; then return; fi
	say "The console's tests need chromium and chromedriver, of the same version, on PATH."
	say "On Debian, as root: apt-get install chromium chromium-driver"
	exit 1
}

# need_xmllint is for the tests that check bank files.
need_xmllint() {
	have xmllint || install_package xmllint libxml2-utils libxml2 || true
	have xmllint && return
	say "Install xmllint, which comes with libxml2."
	exit 1
}
