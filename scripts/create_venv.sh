#!/bin/sh
# Usage: create_venv.sh VERSION DIRECTORY
# Creates a virtual environment with Python VERSION (such as 3.14), whatever `python3` is.
set -eu
version=$1
directory=$2

# Without this, a pyenv shim fails for a version that is installed but not selected.
export PYENV_VERSION="$version"

has_version() {
  [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

if has_version "$directory/bin/python"; then
  exit 0
fi
for interpreter in "python$version" python3; do
  if has_version "$interpreter"; then
    exec "$interpreter" -m venv --clear "$directory"
  fi
done
if command -v uv >/dev/null; then
  exec uv venv --quiet --clear --seed --python "$version" "$directory"
fi
echo "Python $version not found: put python$version on PATH, or install uv (pipx install uv), which downloads it." >&2
exit 1
