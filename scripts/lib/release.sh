# shellcheck shell=bash
# shellcheck disable=SC2034 # the scripts that source this file use its variables
# What scripts/dist and scripts/publish share: the names of a release, and its files.

DIST=$ROOT/dist
# krew wants a manifest to have its plugin's name.
KREW_FILE=nebula.yaml

# set_version TEXT names the release and its files. A leading v, as in a Git tag, is dropped.
set_version() {
  local number='(0|[1-9][0-9]*)' word='(0|[1-9][0-9]*|[0-9]*[A-Za-z-][0-9A-Za-z-]*)'
  local semver="^$number\.$number\.$number(-$word(\.$word)*)?(\+[0-9A-Za-z-]+(\.[0-9A-Za-z-]+)*)?$"
  VERSION=$(trim "$1")
  VERSION=${VERSION#[vV]}
  [[ $VERSION =~ $semver && ${#VERSION} -le 63 ]] ||
    die "VERSION '$1' must be a semantic version of at most 63 characters, such as 1.2.3 or v1.2.3-rc.1"
  # A tag cannot hold a plus sign. Helm and the chart replace it in the same way.
  TAG=${VERSION/+/_}
  CHART_FILE=nebula-$VERSION.tgz IMAGE_FILE=nebula-$VERSION-image.tar
}

# set_registry TEXT says where the image and the chart go.
set_registry() {
  local label='[a-z0-9]([a-z0-9-]*[a-z0-9])?' port=':[0-9]{1,5}' part='[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*'
  # Without a dot or a port, a kubelet would take the host for a user of Docker Hub.
  local pattern="^(localhost|$label(\.$label)+($port)?|$label$port)(/$part)*$"
  REGISTRY=$(trim "$1" | tr '[:upper:]' '[:lower:]')
  REGISTRY=${REGISTRY#oci://}
  REGISTRY=${REGISTRY%/}
  [[ $REGISTRY =~ $pattern && ${#REGISTRY} -le 200 ]] ||
    die "REGISTRY '$1' must be HOST[:PORT][/PATH] in at most 200 characters, with no https:// and no tag," \
      "such as registry.example.com/team"
  REPOSITORY=$REGISTRY/nebula
}

# platform_list TEXT PATTERN prints each platform once, with commas between. It fails if one does not match.
platform_list() {
  local platform asked list=
  IFS=$', \t\r\n' read -rd '' -a asked <<<"$1" || true
  for platform in "${asked[@]:-}"; do
    [[ $platform =~ $2 ]] || return 1
    [[ $list == *"$platform"* ]] || list+=${list:+,}$platform
  done
  echo "$list"
}

trim() {
  local text=${1#"${1%%[![:space:]]*}"}
  printf '%s\n' "${text%"${text##*[![:space:]]}"}"
}

# make_scratch sets SCRATCH to a folder that lasts as long as this script.
make_scratch() {
  mkdir -p "$CACHE"
  SCRATCH=$(mktemp -d "$CACHE/release.XXXXXX")
  trap 'rm -rf "$SCRATCH"' EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
}

# stamp_chart SOURCE DESTINATION packages the chart in folder SOURCE, which it changes, as this release.
# The image is named by tag: a digest would win over a user's own image.tag.
stamp_chart() {
  local values=$1/values.yaml
  sed "/^image:/,/^[a-z]/s|^  repository: .*|  repository: $REPOSITORY|" "$values" >"$values.new"
  mv "$values.new" "$values"
  grep -qxF "  repository: $REPOSITORY" "$values" || die "found no image.repository to set in the chart's values.yaml"
  quietly helm package "$1" --version "$VERSION" --app-version "$VERSION" --destination "$2"
}

if have sha256sum; then SHA256=(sha256sum); else SHA256=(shasum -a 256); fi

# checksums FOLDER prints what its SHA256SUMS should hold.
checksums() { (LC_ALL=C && cd "$1" && "${SHA256[@]}" "$CHART_FILE" "$IMAGE_FILE" kubectl-nebula-*.tar.gz "$KREW_FILE" release.txt); }

# Prints one hash of the chart and of all that .dockerignore lets into the image.
hash_sources() (
  cd "$ROOT" || exit
  read -rd '' -a paths < <(sed -n 's/^!//p' .dockerignore) || true
  find Dockerfile charts "${paths[@]}" -name testdata -prune -o -type f ! -name '*_test.go' -exec "${SHA256[@]}" {} + |
    LC_ALL=C sort | "${SHA256[@]}" | cut -d' ' -f1
)
