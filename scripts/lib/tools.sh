# shellcheck shell=bash
# Finds or installs the tools pinned in scripts/tools.txt, and puts them on PATH.

PINS=$ROOT/scripts/tools.txt
MICROMAMBA_RELEASE=https://github.com/mamba-org/micromamba-releases/releases/download/2.3.3-0
GO_RELEASES=https://dl.google.com/go

# Links to the tools found so far. Changing a pin starts a new folder, so a link is never out of date.
TOOLS_BIN=$CACHE/tools/bin-$(cksum <"$PINS" | cut -d' ' -f1)
export PATH=$TOOLS_BIN:$PATH

# need_tools COMMAND... makes the pinned version of each command the one on PATH.
need_tools() {
  local name
  for name; do
    [[ -x $TOOLS_BIN/$name ]] && continue
    [[ $(pin "$name" 3) != go:* ]] || need_go
    mkdir -p "$TOOLS_BIN"
    (
      if have flock; then flock 9; fi
      link_tool "$name"
    ) 9>"$CACHE/tools/lock"
  done
  hash -r
}

# Any Go on PATH will do: it switches to the version in go.mod by itself.
need_go() { have go || need_tools go; }

# pin COMMAND COLUMN
pin() { awk -v name="$1" -v column="$2" '$1 == name {print $column}' "$PINS"; }

pinned_version() { pin "$1" 2; }

link_tool() {
  local name=$1 version source program path prefix
  [[ -x $TOOLS_BIN/$name ]] && return 0
  version=$(pinned_version "$name") source=$(pin "$name" 3) program=$(pin "$name" 4)
  [[ -n $source ]] || die "$name is not a tool listed in $PINS"

  if ! path=$(type -P "$name") || [[ $path != /* ]] || ! reports_version "$path" "$version"; then
    prefix=$CACHE/tools/$(basename "${source#*:}")-$version
    if [[ ! -e $prefix/.complete ]]; then
      step "Installing ${source#*:} $version"
      rm -rf "$prefix"
      "install_with_${source%%:*}" "${source#*:}" "$version" "$prefix" ||
        die "could not install $name; put version $version of it on PATH and try again"
      touch "$prefix/.complete"
    fi
    path=$prefix/bin/${program:-$name}
  fi
  [[ -x $path ]] || die "${source#*:} has no $name for this system; put version $version of it on PATH"
  ln -sf "$path" "$TOOLS_BIN/$name"
}

reports_version() {
  local ask=(--version)
  case $1 in
    */kubectl) ask=(version --client) ;;
    */helm | */helm4) ask=(version --short) ;;
  esac
  [[ $2 == any || $("$1" "${ask[@]}" 2>/dev/null) =~ (^|[^0-9.])"$2"($|[^0-9]) ]]
}

# Go checks the module against the public checksum database.
install_with_go() { GOBIN=$3/bin GOFLAGS=$QUICK_COMPILE GOOS='' GOARCH='' quietly go install "$1@v$2"; }

install_with_conda() {
  local micromamba packages
  IFS=+ read -ra packages <<<"$1"
  packages[0]+="==$2"
  if ! micromamba=$(type -P micromamba); then
    micromamba=$CACHE/tools/micromamba-${MICROMAMBA_RELEASE##*/}
    [[ -x $micromamba ]] || download_micromamba "$micromamba" || return 1
  fi
  MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$CACHE/tools/mamba} quietly \
    "$micromamba" create --yes --quiet --prefix "$3" --override-channels --channel conda-forge "${packages[@]}"
}

# Unpacks, since installing would start a service. Older releases have all the programs in the first package.
install_with_deb() (
  have apt-get || return 1
  IFS=+ read -ra packages <<<"$1"
  mkdir -p "$3" && cd "$3" || return 1
  apt-cache show "${packages[0]}" >/dev/null 2>&1 || quietly apt-get update || return 1
  for package in "${packages[@]}"; do
    [[ ! -x usr/bin/$package ]] || continue
    quietly apt-get download "$package" && dpkg-deb --extract "$package"_*.deb . && rm "$package"_*.deb || return 1
  done
  ln -s usr/bin bin
)

download_micromamba() {
  local platform
  case $(go_platform) in
    linux-amd64) platform=linux-64 ;;
    linux-arm64) platform=linux-aarch64 ;;
    darwin-amd64) platform=osx-64 ;;
    darwin-arm64) platform=osx-arm64 ;;
    *) die "micromamba has no release for $(uname -sm); put the tools of $PINS on PATH" ;;
  esac
  download "$MICROMAMBA_RELEASE/micromamba-$platform" "$1" && chmod +x "$1"
}

install_with_godist() {
  mkdir -p "$3" && download "$GO_RELEASES/go$2.$(go_platform).tar.gz" "$3/go.tar.gz" &&
    tar -xzf "$3/go.tar.gz" -C "$3" --strip-components=1 && rm "$3/go.tar.gz"
}

go_platform() { uname -sm | tr 'A-Z ' 'a-z-' | sed 's/x86_64/amd64/; s/aarch64/arm64/'; }

# download URL FILE keeps the file only if it matches the checksum that its makers publish beside it.
download() {
  local url=$1 file=$2 fetch=(curl --fail --silent --show-error --location --retry 3) want got
  have curl || apt_install curl ca-certificates
  need_packages openssl:openssl
  want=$("${fetch[@]}" "$url.sha256") && "${fetch[@]}" --output "$file.part" "$url" || return 1
  want=${want%%[[:space:]]*}
  got=$(openssl dgst -sha256 <"$file.part" | awk '{print $NF}')
  [[ -n $got && $got == "$want" ]] || die "$url has SHA-256 $got, but its makers published $want"
  mv "$file.part" "$file"
}
