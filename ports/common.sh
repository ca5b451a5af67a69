# shellcheck shell=bash
# Read by the other scripts here, whose first argument is the folder WORK that keeps what they install.
set -euo pipefail
mkdir -p "${1:?Give a folder to install into, then the arguments for Python.}"
work=$(realpath "$1") checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
shift

uv() {
    [ -e "$work/tools/bin/uv" ] || { python3 -m venv "$work/tools" && "$work/tools/bin/pip" install -q uv; }
    "$work/tools/bin/uv" -q --cache-dir "$work/cache" "$@"
}

# Installs the wheel with the caller's `add`, and only when the sources have changed, so that numba's cache lasts.
# The arguments are requirements besides the project's own.
install_project() {
    local stamp
    stamp=$(cd "$checkout" && find pyproject.toml src -type f -not -path '*/__pycache__/*' | sort | xargs -d '\n' cat | sha256sum)$*
    if [ "$stamp" != "$(cat "$work/ready")" ]; then
        add -r "$checkout/pyproject.toml" "$@"
        uv build --wheel --clear -o "$work/dist" "$checkout"
        add --reinstall --no-deps "$work"/dist/*.whl
        echo "$stamp" >"$work/ready"
    fi
}
