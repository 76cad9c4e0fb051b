#!/usr/bin/env bash
# Sets up Windows Python 3.11 under Wine, with the Windows wheels of some packages. Needs Wine and micromamba.
#     wine_python.sh FOLDER REQUIREMENT...        then: FOLDER/python -m pytest ... | cat
# 3.12 and later call functions that Wine 8 lacks. Send its output through a pipe: redirected to a file, Python does not start.
set -euo pipefail
folder=$(realpath -m "$1")
shift

if [ ! -x "$folder/python" ]; then
    micromamba create -q -y -p "$folder/env" --platform win-64 --override-channels -c conda-forge python=3.11 >/dev/null
    rm -rf "$folder/env/lib"  # Wine would take it for Lib.
    python3 -m venv "$folder/tools"
    "$folder/tools/bin/pip" -q install uv
    WINEPREFIX=$folder/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=' winecfg -v win10
    cat >"$folder/python" <<RUN
#!/bin/sh
export WINEPREFIX='$folder/wine' WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml=;ucrtbase=n,b'
export WINEPATH='Z:$folder/env;Z:$folder/env/Library/bin'
exec wine '$folder/env/python.exe' "\$@"
RUN
    chmod +x "$folder/python"
fi
"$folder/tools/bin/uv" pip install -q --python-version 3.11 --python-platform x86_64-pc-windows-msvc \
    --target "$folder/env/Lib/site-packages" "$@"
