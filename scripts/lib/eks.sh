# shellcheck shell=bash
# The stand-in for EKS, tests/clouds/eks, as a process of a lab. Only on a namespaced lab's node does it boot machines.

# prepare_groups sets GROUP_FLAGS to the Helm flags that turn InstanceGroups on, and starts the stand-in where the mode can.
prepare_groups() {
  GROUP_FLAGS=(--set "instanceGroups.enabled=true,instanceGroups.namespaces={$NAMESPACE},instanceGroups.aws.region=us-east-1")
  if [[ $MODE == kind ]]; then
    step "InstanceGroups will have no AWS to call: the EKS stand-in needs LAB_MODE=namespaced"
    return 0
  fi
  start_eks
  GROUP_FLAGS+=(--set "instanceGroups.aws.endpoint=$(eks_control endpoint)")
  GROUP_FLAGS+=(--set-file "instanceGroups.aws.credentialsFile=${LAB_DIR//,/\\,}/eks/credentials")
  if [[ $MODE == namespaced ]]; then
    # A group's nodes do not have Nebula's image.
    GROUP_FLAGS+=(--set "nodeSelector.kubernetes\.io/hostname=$NODE_NAME")
  else
    step "InstanceGroups will get no nodes: their kubelets need LAB_MODE=namespaced"
  fi
}

# start_eks leaves one that is running alone, and saves credentials for it.
start_eks() {
  local dir=$LAB_DIR/eks host port control_port
  if ! eks_control endpoint &>/dev/null; then
    step "Starting the EKS stand-in"
    need_tools moto_server
    mkdir -p "$dir"
    go -C "$ROOT" build -o "$dir/eks" ./tests/clouds/eks/serve
    local serve=("$dir/eks" --kubeconfig="$LAB_DIR/admin.kubeconfig")
    if [[ $MODE == namespaced ]]; then
      host=$NODE_IP port=4568 control_port=4569
      # In the node's PID namespace and the lab's cgroup, it and its machines end with the lab.
      TMPDIR=$dir NEBULA_E2E_CGROUP=$LAB_ID on_node setsid --fork "${serve[@]}" \
        --host="$host" --port="$port" --control-port="$control_port" >"$LAB_DIR/log/eks.log" 2>&1 </dev/null
    else
      host=127.0.0.1
      read -r port control_port < <(free_ports 2)
      TMPDIR=$dir spawn "${serve[@]}" --boot=false --port="$port" --control-port="$control_port"
    fi
    echo "http://$host:$control_port" >"$dir/control"
    await 120 "the EKS stand-in (log: $LAB_DIR/log/eks.log)" eks_control endpoint
  fi
  eks_control credentials >"$dir/credentials"
}

# eks_control PATH reads from the control API.
eks_control() {
  [[ -s $LAB_DIR/eks/control ]] || { echo "error: this lab has no EKS stand-in: see docs/development.md" >&2 && return 1; }
  (cluster_exec curl --silent --show-error --fail-with-body --noproxy '*' "$(<"$LAB_DIR/eks/control")/$1")
}
