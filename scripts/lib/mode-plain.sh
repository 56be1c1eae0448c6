# shellcheck shell=bash
# A control plane of ordinary processes on loopback. It has no kubelet, so it runs no container.
source "$ROOT/scripts/lib/credentials.sh"
source "$ROOT/scripts/lib/control-plane.sh"

cluster_up() {
  local port etcd_port peer_port
  need_packages curl:curl openssl:openssl ps:procps
  need_go
  need_tools etcd kube-apiserver kube-controller-manager kube-scheduler
  step "Starting a control plane as plain processes. It has no kubelet: only the fake provider works, and no container runs"
  read -r port etcd_port peer_port < <(free_ports 3)
  write_credentials 127.0.0.1 "$port"
  # The kubernetes Service cannot point at loopback, and no Pod is here to use it.
  start_control_plane 127.0.0.1 "$port" "$etcd_port" "$peer_port" --endpoint-reconciler-type=none
}

free_ports() { go -C "$ROOT" run ./scripts/freeports -n "$1"; }

cluster_alive() { process_alive kube-apiserver; }

cluster_exec() { exec -- "$@"; }

cluster_image() {
  go -C "$ROOT" build -o "$LAB_DIR/manager" \
    -ldflags "-X $(go -C "$ROOT" list -m)/internal/version.Version=$(source_version)" ./cmd/manager
}

cluster_down() {
  local name
  for name in instance-groups eks manager kube-scheduler kube-controller-manager kube-apiserver etcd; do
    stop_process "$name"
  done
}
