# shellcheck shell=bash
# Sourced by the test and lint scripts. Defines the cache directories for downloaded tools and adds them to PATH.

cache_directory=${XDG_CACHE_HOME:-$HOME/.cache}/clustergate/control-plane
extras_directory=$cache_directory-extras
export PATH=${KUBEBUILDER_ASSETS:+$KUBEBUILDER_ASSETS:}$PATH:$cache_directory/bin:$extras_directory
missing_programs=()

# Usage: install_from_conda PREFIX PACKAGE... Without micromamba, exits with an error that lists `missing_programs`.
install_from_conda() {
  if ! command -v micromamba > /dev/null; then
    echo "Missing programs: ${missing_programs[*]}. Add them to PATH or \$KUBEBUILDER_ASSETS, or install micromamba to download them from conda-forge." >&2
    exit 1
  fi
  micromamba create --yes --quiet --channel conda-forge --prefix "$@"
}
