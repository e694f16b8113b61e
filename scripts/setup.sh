# shellcheck shell=bash
# Installing and building, for ./brume and the scripts beside this file. All output goes to standard error.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd -P)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/brume
libraries=$cache/env
micromamba_release=${BRUME_MICROMAMBA_URL:-https://github.com/mamba-org/micromamba-releases/releases/download/2.9.0-0}

say() { printf 'brume: %s\n' "$*" >&2; }

die() {
  say "$@"
  exit 1
}

# locked FILE COMMAND...: runs COMMAND in a subshell, while no other process holds FILE.
locked() (
  mkdir -p "$(dirname "$1")"
  exec 9>"$1" >&2 </dev/null
  flock --nonblock 9 || { say "waiting for another process that holds $1" && flock 9; }
  "${@:2}"
)

download() {
  if command -v curl >/dev/null; then
    curl --fail --silent --show-error --location --retry 3 --output "$2" "$1"
  else
    wget --no-verbose --tries=3 --output-document="$2" "$1"
  fi || die "cannot download $1. Check the connection, or install micromamba, mamba or conda yourself."
}

download_micromamba() {
  local machine url expected actual
  machine=$(uname -m)
  url=$micromamba_release/micromamba-linux-${machine/x86_64/64}
  say "downloading $url"
  download "$url" "$1.partial"
  download "$url.sha256" "$1.sha256"
  expected=$(cut -d' ' -f1 "$1.sha256")
  actual=$(sha256sum <"$1.partial" | cut -d' ' -f1)
  [[ $actual == "$expected" ]] || die "$url does not match its published checksum, so it was not run. Try again."
  chmod +x "$1.partial"
  mv "$1.partial" "$1"
}

# installer create|install: applies environment.yml to the library folder.
installer() {
  local tool
  if ! tool=$(command -v micromamba || command -v mamba || command -v conda); then
    tool=$cache/micromamba
    [[ -x $tool ]] || download_micromamba "$tool"
    export MAMBA_ROOT_PREFIX=$cache/mamba
  fi
  if [[ $tool == *micromamba ]]; then
    "$tool" "$1" --yes --prefix "$libraries" --file "$root/environment.yml"
  else
    CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
      "$tool" env "${1/install/update}" --prefix "$libraries" --file "$root/environment.yml"
  fi
}

# The library folder keeps a copy of the list that it was last completed from.
libraries_are_current() {
  [[ ! -e $cache/installing && -f $libraries/environment.yml &&
    $(<"$root/environment.yml") == "$(<"$libraries/environment.yml")" ]]
}

install_libraries() {
  libraries_are_current && return
  local action=install status=0
  if [[ -e $cache/installing || ! -f $libraries/environment.yml ]]; then
    rm -rf "$libraries"
    action=create
  fi
  say "installing the libraries in $libraries"
  touch "$cache/installing"
  installer "$action" || status=$?
  # An installer that fails undoes its own work. One that is killed cannot, and the mark stays.
  ((status == 0)) && cp "$root/environment.yml" "$libraries/environment.yml"
  ((status >= 128)) || rm "$cache/installing"
  ((status == 0)) || die "the libraries could not be installed. Run the command again once the error above is fixed."
}

use_libraries() { libraries_are_current || locked "$cache/env.lock" install_libraries; }

# A plugin's folder keeps a copy of the list that it was completed from.
plugin_is_current() { cmp --silent "$root/scripts/plugins/$1.txt" "$cache/plugins/$1/$1.txt"; }

install_plugin() {
  plugin_is_current "$1" && return
  local folder=$cache/plugins/$1
  say "installing the $1 plugin in $folder"
  rm -rf "$folder.partial"
  "$libraries/bin/python" -m pip install --quiet --disable-pip-version-check --root-user-action ignore \
    --only-binary :all: --target "$folder.partial" --requirement "$root/scripts/plugins/$1.txt" ||
    die "the $1 plugin could not be installed. Run the command again once the error above is fixed."
  cp "$root/scripts/plugins/$1.txt" "$folder.partial"
  rm -rf "$folder"
  mv "$folder.partial" "$folder"
}

# use_plugin NAME: installs scripts/plugins/NAME.txt if it is new or has changed.
use_plugin() { plugin_is_current "$1" || locked "$cache/plugins.lock" install_plugin "$1"; }

run_ninja() {
  # With paths relative to the checkout, clones in other folders share the compiler cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export PKG_CONFIG=$libraries/bin/pkg-config PKG_CONFIG_PATH=$libraries/lib/pkgconfig:$libraries/share/pkgconfig
  if [[ ! -f $root/build/build.ninja ]]; then
    command -v cmake >/dev/null || die "cmake was not found. Brume needs CMake 4.4 and GCC 16."
    cmake --fresh -S "$root" -B "$root/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
      -DCMAKE_PREFIX_PATH="$libraries;$cache/plugins/cpu" -DCMAKE_MAKE_PROGRAM="$libraries/bin/ninja" \
      -DCMAKE_CXX_COMPILER_LAUNCHER="$libraries/bin/ccache"
  fi
  cd "$root/build"
  "$libraries/bin/ninja" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" "$@" |
    sed --unbuffered '/Re-checking globbed directories/d; /^ninja: no work to do/d'
}

# build TARGET...: installs, configures and compiles whatever is out of date.
build() {
  use_libraries
  use_plugin cpu # for its header
  locked "$root/build/brume.lock" run_ninja "$@"
}

install_python_packages() {
  cmp --silent "$2" "$1/requirements.txt" && return
  say "installing Python packages in $1"
  python3 -m venv --clear "$1"
  "$1/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$2"
  cp "$2" "$1/requirements.txt"
}

# use_python NAME REQUIREMENTS: sets `python` to $BRUME_PYTHON, or to that of a cached virtual environment.
use_python() {
  # shellcheck disable=SC2034 # read by the caller
  python=${BRUME_PYTHON:-$cache/$1/bin/python}
  [[ -n ${BRUME_PYTHON:-} ]] || locked "$cache/$1.lock" install_python_packages "$cache/$1" "$2"
}
