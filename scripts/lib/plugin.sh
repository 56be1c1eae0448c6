# shellcheck shell=bash
# The archives of kubectl nebula, and the krew manifest that installs them.

set_plugin_platforms() {
  PLUGIN_PLATFORMS=$(platform_list "$1" '^(linux|darwin|windows)/(amd64|arm64)$') ||
    die "PLUGIN_PLATFORMS '$1' must be OS/ARCH with commas between: linux, darwin or windows, and amd64 or arm64"
}

# set_download_url TEXT says where the archives will be.
set_download_url() {
  DOWNLOAD_URL=$(trim "$1")
  DOWNLOAD_URL=${DOWNLOAD_URL%/}
  [[ $DOWNLOAD_URL =~ ^https?://[A-Za-z0-9._~:/@%+-]+$ ]] || die "DOWNLOAD_URL '$1' must be the http or https address of a folder"
}

# build_plugin FOLDER
build_plugin() {
  local manifest=$1/$KREW_FILE platform os arch program archive uri
  need_go
  grep -v '^ *#' "$ROOT/scripts/config/krew.yaml" >"$manifest"
  printf '  version: v%s\n  platforms:\n' "$VERSION" >>"$manifest"
  for platform in ${PLUGIN_PLATFORMS//,/ }; do
    os=${platform%/*} arch=${platform#*/} program=kubectl-nebula
    [[ $os != windows ]] || program+=.exe
    archive=kubectl-nebula-$VERSION-$os-$arch.tar.gz uri=$DOWNLOAD_URL/$archive
    step "Compiling kubectl nebula for $platform"
    CGO_ENABLED=0 GOOS=$os GOARCH=$arch go -C "$ROOT" build -o "$1/$program" \
      -ldflags "-s -w -X $(go -C "$ROOT" list -m)/internal/version.Version=$VERSION" ./cmd/kubectl-nebula
    # On macOS, tar would add a file for the program's attributes.
    (cd "$1" && COPYFILE_DISABLE=1 tar -czf "$archive" "$program" && rm "$program")
    printf '    - selector:\n        matchLabels: {os: %s, arch: %s}\n      uri: %s\n      sha256: "%s"\n      bin: %s\n' \
      "$os" "$arch" "${uri//+/%2B}" "$("${SHA256[@]}" <"$1/$archive" | cut -d' ' -f1)" "$program" >>"$manifest"
  done
}
