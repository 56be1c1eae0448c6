# shellcheck shell=bash
# A one-node cluster in private network, mount, PID and UTS namespaces, with no route out. Needs root on Linux.
source "$ROOT/scripts/lib/cgroups.sh"
source "$ROOT/scripts/lib/credentials.sh"
source "$ROOT/scripts/lib/buildah.sh"

export NODE_NAME=lab NODE_IP=10.244.0.1

cluster_up() {
  can_make_namespaces || die "namespaced mode needs root on Linux, with the right to create namespaces"
  need_node_software
  step "Starting a cluster in private namespaces"
  write_credentials "$NODE_IP" 6443
  start_node
  build_base_images
  load_base_images
  await 240 "the node (logs: $LAB_DIR/log)" node_ready_or_gone
  cluster_alive || die "the node stopped: $(tail "$LAB_DIR/log/init.log")"
}

need_node_software() {
  need_packages containerd:containerd ctr:containerd runc:runc buildah:buildah ip:iproute2 iptables:iptables \
    conntrack:conntrack openssl:openssl ps:procps curl:curl /usr/bin/python3:python3 /usr/sbin/mkfs.ext4:e2fsprogs
  cni_plugins >/dev/null || apt_install containernetworking-plugins
  need_busybox
  [[ -d /proc/sys/net/bridge ]] || modprobe br_netfilter || die "Services need the br_netfilter kernel module"
  need_tools etcd kube-apiserver kube-controller-manager kube-scheduler kubelet kube-proxy
}

cni_plugins() {
  local dir
  for dir in /usr/lib/cni /usr/libexec/cni /opt/cni/bin; do
    [[ -x $dir/bridge ]] && echo "$dir" && return 0
  done
  return 1
}

# start_node [COMMAND...] starts it through COMMAND, if there is one.
# shellcheck disable=SC2120 # members.sh names one.
start_node() {
  ln -s "$(cni_plugins)" "$LAB_DIR/cni-plugins"
  # A copy, so that the cluster outlives changes to the checkout.
  cp -R "$CONFIG" "$LAB_DIR/config"
  sed -i -e "s|10.244.0.0/24|${NODE_IP%.1}.0/24|" -e "s|10.244.0.1|$NODE_IP|" "$LAB_DIR/config/cni/lab.conflist"
  create_cgroup "$LAB_ID"
  "$@" setsid --fork unshare --net --mount --uts --pid --fork --kill-child \
    "$ROOT/scripts/lib/node-init" "$LAB_DIR/config" "$LAB_ID" >"$LAB_DIR/log/init.log" 2>&1 </dev/null
  await 30 "the node's first process (logs: $LAB_DIR/log)" test -s "$LAB_DIR/init.pid"
}

load_base_images() {
  await 60 "containerd (logs: $LAB_DIR/log)" on_node test -S /run/containerd/containerd.sock
  load_image localhost/pause:lab
  load_image "$WORKLOAD_IMAGE"
}

node_ready_or_gone() { ! cluster_alive || node_kubectl wait --for=condition=Ready "node/$NODE_NAME" --timeout=10s; }

node_kubectl() { (cluster_exec kubectl --kubeconfig="$LAB_DIR/admin.kubeconfig" --cache-dir="$LAB_DIR/kubecache" "$@"); }

on_node() { nsenter --target "$(<"$LAB_DIR/init.pid")" --net --mount --pid "$@"; }

cluster_alive() { process_alive init; }

# Only the network is the cluster's: the command keeps the caller's files, processes and signals.
cluster_exec() {
  unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY
  export NEBULA_E2E_EC2_HOST=$NODE_IP NEBULA_E2E_CGROUP=$LAB_ID NEBULA_E2E_MEMBERS=$LAB_DIR/members
  exec nsenter --target "$(<"$LAB_DIR/init.pid")" --net -- "$@"
}

cluster_image() {
  # Neither the build nor a later `go test` in the lab has a network.
  quietly go -C "$ROOT" mod download
  build_manager_image
  load_image "$MANAGER_IMAGE"
}

cluster_busybox_image() {
  build_image --tag "$1" --file "$2" --build-arg "BASE_IMAGE=$WORKLOAD_IMAGE" --timestamp 0 "$3"
  load_image "$1"
}

load_image() {
  local archive=$LAB_DIR/$$.tar
  # From inside the folder, because the destination's syntax has no room for a path with a colon.
  (cd "$LAB_DIR" && quietly lab_buildah push --disable-compression "$1" "docker-archive:$$.tar:$1")
  quietly on_node ctr --namespace k8s.io images import "$archive"
  rm "$archive"
}

cluster_down() {
  # The kernel ends every process of a PID namespace with its first one. Mounts and interfaces go with them.
  stop_process init
  await 60 "the lab's containers to end" remove_cgroup "$LAB_ID"
}
