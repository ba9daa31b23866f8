# shellcheck shell=bash
# Gets packages from the machine's own mirror, for scripts/setup. Apt's lists and downloads go
# under $work, so the machine's are left as they are.
# shellcheck disable=SC2154 # setup sets $work

os_release() { (source /etc/os-release && echo "${!1:-}") 2>/dev/null; }

distro=$(os_release ID || true)

can_install() { ((EUID == 0)) && [[ $distro == debian || $distro == ubuntu ]]; }

# by_distro DEBIAN UBUNTU
by_distro() { if [[ $distro == debian ]]; then echo "$1"; else echo "$2"; fi; }

# mirror prints the address at which apt finds the main component of this release.
mirror() {
  # shellcheck disable=SC2016 # apt expands these
  apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(os_release VERSION_CODENAME)" "Component: main" "Identifier: Packages" | sed -n 1p
}

# sources stable|newest prints a sources.list. Newer engines than the release's own are in
# Debian's testing, and in Ubuntu's updates.
sources() {
  local release suite
  release=$(os_release VERSION_CODENAME)
  suite=$release
  if [[ $1 == newest ]]; then suite=$(by_distro testing "$release-updates"); fi
  echo "deb [signed-by=/usr/share/keyrings/$distro-archive-keyring.gpg] $(mirror) $suite $(by_distro main 'main universe')"
}

# private_apt stable|newest|configured ARGUMENT... runs apt-get on lists of its own.
private_apt() {
  local state=$work/apt-$1
  local apt=(apt-get -qq -o "Dir::State::lists=$state/lists" -o "Dir::Cache=$state/cache"
    -o APT::Sandbox::User=root -o Acquire::Languages=none -o Acquire::Retries=3 -o DPkg::Lock::Timeout=300)
  if [[ $1 != configured ]]; then
    # What the machine has installed or pinned must not count. Apt would prefer that version, which these lists may lack.
    apt+=(-o "Dir::Etc::sourcelist=$state/sources.list" -o Dir::Etc::sourceparts=-
      -o Dir::State::status=/dev/null -o Dir::Etc::preferences=/dev/null -o Dir::Etc::preferencesparts=/dev/null
      -o APT::Default-Release=)
  fi
  if [[ ! -d $state ]]; then
    mkdir -p "$state"/{lists,cache/archives}/partial
    [[ $1 == configured ]] || sources "$1" >"$state/sources.list"
    "${apt[@]}" update >&2
  fi
  "${apt[@]}" "${@:2}" >&2
}

install_package() {
  DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 \
    private_apt configured -o Dpkg::Use-Pty=0 install --yes --no-install-recommends --no-remove --no-upgrade "$1"
}

# unpack stable|newest PACKAGE... prints a new folder that holds the packages' files.
unpack() (
  set -e
  cd "$(mktemp -d "$work/unpack.XXXXXX")"
  private_apt "$1" download "${@:2}"
  for deb in *.deb; do dpkg-deb --extract "$deb" .; done
  pwd
)

# program NAME FOLDER prints the path of the program NAME under FOLDER, passing over
# init scripts and completions of that name.
program() {
  find "$2" -name etc -prune -o -name share -prune -o -type f -executable -name "$1" -print -quit |
    grep . || say "the packages hold no program $1"
}
