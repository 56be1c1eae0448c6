# shellcheck shell=bash
# The life of a lab cluster. Each mode-*.sh supplies one way to run it:
#
#   cluster_up      start it, and write admin.kubeconfig and member.kubeconfig to $LAB_DIR
#   cluster_alive   succeed if it is running
#   cluster_exec    replace this process with a command that can reach it
#   cluster_image   build the manager as $MANAGER_IMAGE, load it, and write its ID to $LAB_DIR/image-id
#   cluster_down    stop whatever is left of it, however far cluster_up got
#
# A mode with a kubelet also has cluster_busybox_image IMAGE DOCKERFILE CONTEXT, which builds an image with a static
# busybox as its BASE_IMAGE, and loads it.

LABS=$CACHE/labs
CONFIG=$ROOT/scripts/config
MANAGER_IMAGE=localhost/nebula:lab
WORKLOAD_IMAGE=localhost/busybox:lab
MODAL_IMAGE=localhost/modal-stand-in:lab

# lab_select [NAME] points the other functions at a lab, running or not.
lab_select() {
  export LAB_NAME=${1:-${LAB_NAME:-lab}}
  [[ $LAB_NAME =~ ^[a-z0-9]([a-z0-9-]{0,28}[a-z0-9])?$ ]] ||
    die "LAB_NAME '$LAB_NAME' must be at most 30 lower-case letters, digits and inner dashes"
  export LAB_DIR=$LABS/$LAB_NAME
  # Names things that the whole machine shares, so it also tells apart users with different caches.
  LAB_ID=nebula-$LAB_NAME-$(cksum <<<"$LABS" | cut -d' ' -f1)
}

load_mode() {
  MODE=$1
  case $MODE in
    kind) source "$ROOT/scripts/lib/mode-kind.sh" ;;
    namespaced) source "$ROOT/scripts/lib/mode-namespaced.sh" ;;
    plain) source "$ROOT/scripts/lib/mode-plain.sh" ;;
    *) die "unknown mode '$MODE': use kind, namespaced or plain" ;;
  esac
}

choose_mode() {
  if [[ -n ${LAB_MODE:-} ]]; then
    tr '[:upper:]' '[:lower:]' <<<"$LAB_MODE"
  elif docker_runs; then
    echo kind
  elif can_make_namespaces; then
    echo namespaced
  else
    echo plain
  fi
}

can_make_namespaces() { ((EUID == 0)) && unshare --net --mount --pid --fork true 2>/dev/null; }

lab_require_kubelet() {
  [[ $(choose_mode) != plain ]] ||
    die "this needs a cluster that runs containers: start Docker, or run as root on Linux"
}

lab_exists() { [[ -s $LAB_DIR/mode ]] && load_mode "$(<"$LAB_DIR/mode")"; }

lab_running() { lab_exists && [[ -e $LAB_DIR/ready ]] && cluster_alive; }

lab_attach() {
  lab_select
  lab_running || die "lab '$LAB_NAME' is not running: start it with 'make lab' or 'scripts/lab up'"
}

lab_up() {
  if lab_running; then
    [[ -z ${LAB_MODE:-} || $(choose_mode) == "$MODE" ]] ||
      die "lab '$LAB_NAME' is already running in $MODE mode: run 'scripts/lab down' first"
    step "Lab '$LAB_NAME' is already running"
    return 0
  fi
  lab_down
  remove_abandoned_labs
  load_mode "$(choose_mode)"
  need_tools kubectl helm

  (umask 077 && mkdir -p "$LAB_DIR")
  mkdir "$LAB_DIR/log"
  echo "$MODE" >"$LAB_DIR/mode"
  [[ -z ${LAB_OWNER:-} ]] || echo "$LAB_OWNER" >"$LAB_DIR/owner"
  cluster_up
  await 120 "the controller manager (logs: $LAB_DIR/log)" \
    lab_run kubectl get serviceaccount/default configmap/kube-root-ca.crt
  touch "$LAB_DIR/ready"
  step "Lab '$LAB_NAME' is up"
}

lab_down() {
  [[ -d $LAB_DIR ]] || return 0
  step "Removing lab '$LAB_NAME'"
  if lab_exists; then cluster_down; fi
  rm -rf "$LAB_DIR"
}

# lab_temporary PREFIX starts a lab that lasts as long as this script.
lab_temporary() {
  local LAB_OWNER=$$
  lab_select "$1-$$"
  lab_down
  trap end_temporary_lab EXIT
  trap 'exit 130' INT
  trap 'exit 143' TERM HUP
  lab_up
}

end_temporary_lab() {
  local status=$?
  trap '' INT TERM HUP
  if ((status != 0)) && [[ -d $LAB_DIR/log ]]; then
    keep_logs || step "The cluster's logs could not be kept"
  fi
  lab_down
}

# Labs may fail side by side, so each has a folder. Only the newest eight stay.
keep_logs() {
  local failures=$CACHE/last-failure old
  mkdir -p "$failures" && rm -rf "${failures:?}/$LAB_NAME" && cp -R "$LAB_DIR/log" "$failures/$LAB_NAME" || return 1
  step "The cluster's logs are kept in $failures/$LAB_NAME"
  # shellcheck disable=SC2012 # Labs have plain names, and find cannot sort by age everywhere.
  ls -t "$failures" | tail -n +9 | while read -r old; do rm -rf "${failures:?}/$old"; done
}

# A script that is killed outright cannot remove its temporary lab, so the next one does.
remove_abandoned_labs() {
  local owner
  for owner in "$LABS"/*/owner; do
    if [[ -s $owner ]] && ! kill -0 "$(<"$owner")" 2>/dev/null; then
      (lab_select "$(basename "${owner%/owner}")" && lab_down) || step "Leaving ${owner%/owner} for later"
    fi
  done
}

lab_image() {
  step "Building the manager"
  need_go
  cluster_image
}

lab_exec() {
  refresh_chart || step "The chart does not package, so NEBULA_E2E_CHART is missing or out of date"
  export KUBECONFIG=$LAB_DIR/admin.kubeconfig KUBECACHEDIR=$LAB_DIR/kubecache
  export NEBULA_E2E_KUBECONFIG=$KUBECONFIG NEBULA_E2E_MEMBER_KUBECONFIG=$LAB_DIR/member.kubeconfig
  export NEBULA_E2E_IMAGE=$MANAGER_IMAGE NEBULA_E2E_WORKLOAD_IMAGE=$WORKLOAD_IMAGE
  export NEBULA_E2E_MODAL_IMAGE=$MODAL_IMAGE
  export NEBULA_E2E_CHART=$LAB_DIR/nebula.tgz NEBULA_E2E_AUDIT_LOG=$LAB_DIR/log/audit.log
  # These would send helm to another cluster or namespace, whatever KUBECONFIG says.
  unset "${!HELM_KUBE@}" HELM_NAMESPACE
  cluster_exec "$@"
}

lab_run() { (lab_exec "$@"); }

# Keeps the packaged chart as new as its sources.
refresh_chart() {
  local package=$LAB_DIR/nebula.tgz
  [[ -e $LAB_DIR/ready && -e $CHART/Chart.yaml ]] || return 0
  [[ -e $package && -z $(find "$CHART" -newer "$package") ]] || package_chart "$package"
}

# is_lab_process PID succeeds if PID is still a process of this lab, and not a stranger with its number.
is_lab_process() { [[ $(ps -ww -o args= -p "$1" 2>/dev/null) == *"$LAB_DIR/"* ]]; }

# stop_process NAME kills the process recorded in NAME.pid and waits for it to go.
stop_process() {
  local pid
  [[ -s $LAB_DIR/$1.pid ]] || return 0
  pid=$(<"$LAB_DIR/$1.pid")
  while is_lab_process "$pid"; do
    kill -KILL "$pid" 2>/dev/null || true
    sleep 0.1
  done
}

process_alive() { [[ -s $LAB_DIR/$1.pid ]] && is_lab_process "$(<"$LAB_DIR/$1.pid")"; }
