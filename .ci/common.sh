# Sourced by every stage. BM25DB_CI_ENVS names a folder in which environments are kept between runs.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
envs=$(realpath -m "${BM25DB_CI_ENVS:-$work}")
mkdir -p "$envs"

# What the tests of the core, the store, sync and the command line need, as arguments of `uv pip install`.
# The office extra is left out, as its library does not load under Wine 8.
slice_requirements=(--only-binary :all: -r pyproject.toml --extra pdf aiosqlite greenlet pytest hypothesis)

skip() {
    echo "skipped: $1"
    exit 0
}

can_apt() {
    [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null
}

# Stages run side by side, and apt serves one at a time.
apt_install() {
    dpkg -s "$@" >/dev/null 2>&1 || flock /var/lib/apt sh -c \
        'apt-get update -qq && apt-get install -y -qq --no-install-recommends "$@" >/dev/null' apt "$@"
}
