#!/bin/sh
# Install FFmpeg, Python and l2s-dub into a virtual environment. The Makefile runs this from the repository root.
#
# Usage: setup.sh runtime|dev
#   runtime  what a dub needs; no compiler is used
#   dev      also the `dev` extra and a compiler, because pocketsphinx has no wheel for this Python
# Variables: VENV (the environment's directory), PYTHON (any Python with pip; only used to install uv).
set -eu

profile=$1
venv=${VENV:-.venv}
bootstrap_python=${PYTHON:-python3}
tools_directory=$PWD/.tools
python_version=$(cat .python-version)

has_command() {
    command -v "$1" >/dev/null 2>&1
}

# Arguments: the Debian packages, the Homebrew formula.
install_system_package() {
    if has_command apt-get; then
        sudo_command=$([ "$(id -u)" = 0 ] || echo sudo)
        $sudo_command apt-get update -qq
        $sudo_command env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $1
    elif has_command brew; then
        brew install "$2"
    else
        echo "Neither apt-get nor brew was found. Install $2 with your package manager, then run make again." >&2
        exit 1
    fi
}

# In the repository root, a pyenv shim fails unless pyenv has the version in .python-version.
run_bootstrap_pip() {
    (cd / && "$bootstrap_python" -m pip "$@")
}

ensure_uv() {
    PATH=$PATH:$tools_directory/bin
    has_command uv && return
    run_bootstrap_pip --version >/dev/null 2>&1 || install_system_package python3-pip python3
    run_bootstrap_pip install --quiet --upgrade --only-binary :all: --root-user-action ignore \
        --target "$tools_directory" uv
}

has_required_python() {
    [ "$("$venv/bin/python" -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)" = "$python_version" ]
}

# PyPI's torch for Linux includes gigabytes of CUDA libraries. Print the uv option that selects a build from
# PyTorch's own index instead, or nothing if that index is unreachable or has no matching build.
get_torch_option() {
    torch_backend=cpu
    nvidia-smi >/dev/null 2>&1 && torch_backend=auto
    if UV_HTTP_RETRIES=0 uv pip install --quiet --dry-run --python "$venv" --torch-backend $torch_backend \
        --requirements pyproject.toml 2>/dev/null; then
        echo "--torch-backend=$torch_backend"
    else
        echo "PyTorch's index is unavailable, so torch is installed from the default index." >&2
    fi
}

case $profile in
    runtime) requirement=. ;;
    dev) requirement='.[dev]' ;;
    *) echo "Usage: $0 runtime|dev" >&2; exit 2 ;;
esac

if ! has_command ffmpeg || ! has_command ffprobe; then
    install_system_package ffmpeg ffmpeg
fi

# An editable install is current while the requirements and the repository's location are unchanged.
stamp_path=$venv/.installed-$profile
expected_stamp="$(cksum <pyproject.toml) $PWD"
if has_required_python && [ "$(cat "$stamp_path" 2>/dev/null)" = "$expected_stamp" ]; then
    exit 0
fi

if [ "$profile" = dev ] && ! has_command cc; then
    install_system_package build-essential gcc
fi
ensure_uv
# --clear replaces an environment of another Python, and refuses a directory that is not an environment.
has_required_python || uv venv --quiet --clear --seed --relocatable --python "$python_version" "$venv"
uv pip install --python "$venv" $(get_torch_option) --compile-bytecode --editable "$requirement"
echo "$expected_stamp" >"$stamp_path"
[ "$profile" = runtime ] || cp "$stamp_path" "$venv/.installed-runtime"
