#!/usr/bin/env bash
# Runs napari-fpm on Windows' own Python and wheels under Wine 8, from x86 Debian 12. Needs micromamba and python3.
# Usage: windows.sh WORK [Python's arguments]    e.g. ... -m napari_fpm.cli demo -o demo.ome.tif
# For napari's windows, put `xvfb-run -a` in front. ALSO adds requirements, as in ALSO='numpy<2.4'.
# shellcheck source=ports/common.sh
. "$(dirname "$0")/common.sh"
python=3.12 root=$work/python

export WINEPREFIX=$work/prefix WINEDEBUG=${WINEDEBUG:--all} LC_ALL=C.UTF-8
export WINEPATH="Z:$root;Z:$root/Library/bin"
# Microsoft's C runtimes, since Wine's lack what NumPy 2 calls. No WMI, whose stubs abort Python's platform module.
export WINEDLLOVERRIDES="ucrtbase,vcruntime140,vcruntime140_1,msvcp140,msvcp140_1,msvcp140_2,msvcp140_atomic_wait=n,b"
WINEDLLOVERRIDES+=";wbemprox,mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d"
export KMP_AFFINITY=disabled  # torch's OpenMP would ask for NUMA nodes, which Wine lacks

add() {
    uv pip install --python "$work/tools/bin/python" --python-version "$python" --only-binary :all: \
        --python-platform x86_64-pc-windows-msvc --target "$root/Lib/site-packages" "$@"
}

if [ ! -e "$work/ready" ]; then
    if ! dpkg -s wine wine64 binutils >/dev/null 2>&1; then
        sudo=$([ "$(id -u)" = 0 ] || echo sudo)
        $sudo apt-get update -qq
        $sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends wine wine64 binutils >/dev/null
    fi
    [ -e "$root/python.exe" ] || micromamba create -y -q -r "$work/mamba" -p "$root" --platform win-64 --no-pyc \
        --override-channels -c conda-forge "python=$python" ucrt vc14_runtime
    (unset DISPLAY; wine wineboot -i && wine winecfg -v win10 && wineserver -w) </dev/null >/dev/null 2>&1
    # Two more gaps in Wine 8: the random numbers of extensions written in Rust, and shutil's CopyFile2.
    printf 'LIBRARY bcryptprimitives.dll\nEXPORTS\nProcessPrng = advapi32.SystemFunction036\n' >"$work/random.def"
    ld -m i386pep --dll -e 0 -o "$WINEPREFIX/drive_c/windows/system32/bcryptprimitives.dll" "$work/random.def"
    mkdir -p "$root/Lib/site-packages"
    echo "import _winapi; vars(_winapi).pop('CopyFile2', None)" >"$root/Lib/site-packages/wine.pth"
    # With a screen, Qt would abort on asking for Windows' accent colour.
    echo "import os; os.environ.get('DISPLAY') and __import__('PyQt6.QtGui').QtGui.QGuiApplication.setDesktopSettingsAware(False)" \
        >>"$root/Lib/site-packages/wine.pth"
    touch "$work/ready"
fi

read -ra also <<<"${ALSO:-}"
install_project --extra dev 'pyqt6<6.10' "${also[@]}"  # later Qts need Windows' own ICU, which Wine 8 lacks

# Wine's services start first, or they would hold our pipes open. Python under Wine 8 cannot write to a Unix file.
(wineserver -p10; wine cmd /c exit) </dev/null >/dev/null 2>&1 || true
{ wine "$root/python.exe" "$@" </dev/null 2>&1 >&3 3>&- | cat >&2; } 3>&1 | cat
