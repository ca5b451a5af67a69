#!/usr/bin/env bash
# Runs napari-fpm on 64-bit Arm (NEON) under qemu-user, from x86 Debian. Needs micromamba, python3 and apt's lists.
# Usage: arm.sh WORK [Python's arguments]    e.g. ... -m pytest tests/test_objective.py -k fused
# Nothing is registered with binfmt, so the emulated Python cannot start other Arm programs.
# shellcheck source=ports/common.sh
. "$(dirname "$0")/common.sh"
python=3.11 root=$work/python

add() {
    uv pip install --python "$work/tools/bin/python" --python-version "$python" --only-binary :all: \
        --python-platform aarch64-manylinux_2_28 --target "$root/lib/python$python/site-packages" "$@"
}

if [ ! -e "$work/ready" ]; then
    # Unpacked, not installed: installing would register binfmt handlers.
    (cd "$work" && apt-get download -qq qemu-user-static libc6-arm64-cross &&
        for deb in *.deb; do dpkg-deb -x "$deb" debs && rm "$deb"; done)
    [ -e "$root/bin/python$python" ] || CONDA_OVERRIDE_GLIBC=2.36 micromamba create -y -q -r "$work/mamba" -p "$root" \
        --platform linux-aarch64 --override-channels -c conda-forge --no-pyc "python=$python" libstdcxx
    touch "$work/ready"
fi

install_project torch==2.9.1 pytest hypothesis  # later releases of torch for Arm Linux bring several GB of CUDA

unset OPENBLAS_CORETYPE OPENBLAS_L2_SIZE  # they would name an x86 processor
# LLVM would read the host's x86 /proc/cpuinfo. A Neoverse N1, like Apple's M1, has NEON and no SVE.
export NUMBA_CPU_NAME=${NUMBA_CPU_NAME:-neoverse-n1} NUMBA_CPU_FEATURES=${NUMBA_CPU_FEATURES:-+neon}
exec "$work/debs/usr/bin/qemu-aarch64-static" -cpu neoverse-n1 -L "$work/debs/usr/aarch64-linux-gnu" \
    "$root/bin/python$python" "$@"
