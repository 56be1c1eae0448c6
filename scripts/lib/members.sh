# shellcheck shell=bash
# Two more one-node clusters inside a namespaced lab. The lab's node routes between them, so every Pod can reach every other.

MEMBERS=(east west)

# start_members leaves one that is running alone, and replaces one that died.
start_members() {
  local name job jobs=() failed=
  need_node_software
  step "Starting the member clusters: ${MEMBERS[*]}"
  for name in "${MEMBERS[@]}"; do
    start_member "$name" &
    jobs+=($!)
  done
  for job in "${jobs[@]}"; do
    wait "$job" || failed=1
  done
  [[ -z $failed ]] || die "a member cluster did not start (logs: $LAB_DIR/log)"
  step "The member clusters are up"
}

# select_member NAME points the functions of a lab's node at a member's. It is for a subshell.
select_member() {
  case $1 in
    east) MEMBER_NUMBER=1 ;;
    west) MEMBER_NUMBER=2 ;;
    *) die "unknown member cluster '$1': use east or west" ;;
  esac
  HOME_DIR=$LAB_DIR HOME_IP=$NODE_IP
  # shellcheck disable=SC2034 # For buildah.sh: the images are built once.
  IMAGE_STORE=$(image_store)
  # Below the lab's own folder and cgroup, so that they are removed with it.
  LAB_DIR=$LAB_DIR/members/$1 LAB_ID=$LAB_ID/$1
  NODE_NAME=$1 NODE_IP=10.244.$MEMBER_NUMBER.1
}

member_running() { [[ -e $LAB_DIR/ready ]] && cluster_alive; }

start_member() (
  select_member "$1"
  if ! member_running; then
    cluster_down
    rm -rf "$LAB_DIR"
    boot_member
  fi
  grant_nebula_access
  touch "$LAB_DIR/ready"
)

boot_member() {
  mkdir -p "$LAB_DIR" "$HOME_DIR/log/$NODE_NAME"
  ln -s "$HOME_DIR/log/$NODE_NAME" "$LAB_DIR/log"
  write_credentials "$NODE_IP" 6443 "$NODE_NAME"
  # In the lab's PID namespace, it ends with the lab.
  start_node in_lab
  load_base_images
  connect_member
  await 240 "the node of $NODE_NAME (logs: $LAB_DIR/log)" node_ready_or_gone
  cluster_alive || die "the node of $NODE_NAME stopped: $(tail "$LAB_DIR/log/init.log")"
}

in_lab() { nsenter --target "$(<"$HOME_DIR/init.pid")" --net --pid -- "$@"; }

connect_member() {
  local near=10.243.$MEMBER_NUMBER.1 far=10.243.$MEMBER_NUMBER.2
  # The link of a member that died outlasts it for a moment.
  in_lab ip link delete "$NODE_NAME" 2>/dev/null || true
  # By its file, because the lab's PID namespace has other numbers.
  in_lab ip link add "$NODE_NAME" type veth peer name uplink netns "/proc/$(<"$LAB_DIR/init.pid")/ns/net"
  on_node ip -batch - <<EOF
address add $far/30 dev uplink
link set uplink up
route add 10.244.0.0/16 via $near src $NODE_IP
EOF
  in_lab ip -batch - <<EOF
address add $near/30 dev $NODE_NAME
link set $NODE_NAME up
route add ${NODE_IP%.1}.0/24 via $far src $HOME_IP
EOF
}

# Nebula gets only what docs/providers/kubernetes.md tells users to give it.
grant_nebula_access() {
  local token
  quietly node_kubectl apply --filename "$ROOT/examples/member-cluster/rbac.yaml"
  quietly node_kubectl wait --namespace nebula-member secret/nebula-token --for='jsonpath={.data.token}' --timeout=2m
  token=$(node_kubectl get --namespace nebula-member secret/nebula-token --output 'go-template={{.data.token | base64decode}}')
  cp "$LAB_DIR/member.kubeconfig" "$LAB_DIR/nebula.kubeconfig"
  quietly kubectl --kubeconfig "$LAB_DIR/nebula.kubeconfig" config set-credentials member --token "$token"
}

# member_exec NAME COMMAND... replaces this process with a command whose kubectl and helm reach a member.
member_exec() {
  (
    select_member "$1"
    member_running || die "member cluster '$1' is not running: start it with 'scripts/lab members'"
  )
  lab_exec env "KUBECONFIG=$LAB_DIR/members/$1/admin.kubeconfig" "${@:2}"
}
