# shellcheck shell=bash
# Installs Nebula on a running lab, with one NodePool named after each provider.
source "$ROOT/scripts/lib/aws.sh"
source "$ROOT/scripts/lib/eks.sh"
source "$ROOT/scripts/lib/members.sh"
source "$ROOT/scripts/lib/modal.sh"

NAMESPACE=nebula-system

# install_nebula [clouds] also starts the clouds' stand-ins and the member clusters, as far as the lab's mode can run them.
install_nebula() {
  local dir=${LAB_DIR//,/\\,} member flags=() pools=(fake kubernetes modal)
  lab_image
  if [[ $MODE == plain && ${1:-} == clouds ]]; then
    prepare_groups
    install_as_process "${GROUP_FLAGS[@]}"
    run_groups_as_process
    add_pools fake
  elif [[ $MODE == plain ]]; then
    install_as_process
    add_pools fake
  elif [[ ${1:-} == clouds ]]; then
    start_modal
    flags=(--values - --set providers.modal.profile=lab --set-file "providers.modal.credentialsFile=$dir/modal/modal.toml")
    prepare_groups
    flags+=("${GROUP_FLAGS[@]}")
    if [[ $MODE == namespaced ]]; then
      start_ec2
      flags+=(--set "providers.aws.endpoint=http://$NODE_IP:$EC2_PORT" --set-file "providers.aws.credentialsFile=$dir/aws/credentials")
      pools+=(aws)
      start_members
      flags+=(--values members.yaml)
      for member in "${MEMBERS[@]}"; do
        flags+=(--set-file "providers.kubernetes.clusters.$member.kubeconfig=$dir/members/$member/nebula.kubeconfig")
      done
    else
      step "There will be no pool 'aws' and no member clusters: they need LAB_MODE=namespaced"
    fi
    install_as_pods "${flags[@]}" <"$LAB_DIR/modal/values.yaml"
    add_pools "${pools[@]}"
    [[ $MODE != namespaced ]] || add_member_pools
  else
    install_as_pods
    add_pools fake kubernetes
  fi
}

install_chart() {
  step "Installing the chart"
  # Helm splits a file's name at commas, so it is given from inside its folder.
  (cd "$CONFIG" && quietly lab_run helm upgrade --install nebula "$CHART" --namespace "$NAMESPACE" --create-namespace \
    --values values.yaml --set providers.fake.enabled=true "$@")
}

install_as_pods() {
  # The tag never changes, so the annotation is what restarts the Pods after a rebuild.
  install_chart --wait --timeout 3m "$@" \
    --set-string "image.repository=${MANAGER_IMAGE%:*},image.tag=${MANAGER_IMAGE##*:}" \
    --set-string "podAnnotations.image-id=$(<"$LAB_DIR/image-id")" \
    --set-file "providers.kubernetes.clusters.self.kubeconfig=${LAB_DIR//,/\\,}/member.kubeconfig" && return 0
  show_manager_logs
  die "Nebula did not become ready"
}

# With no kubelet the manager runs beside the API server, still under the chart's service account.
install_as_process() {
  local health_port webhook_port kubelet_port hooks
  local configurations=(
    mutatingwebhookconfiguration/nebula-mutating-webhook-configuration
    validatingwebhookconfiguration/nebula-validating-webhook-configuration
  )
  stop_process manager
  read -r health_port webhook_port kubelet_port < <(free_ports 3)

  # Helm cannot merge its Service reference into the URL of an earlier install.
  quietly lab_run kubectl delete --ignore-not-found "${configurations[@]}"
  install_chart --set replicaCount=0 "$@"
  for hooks in "${configurations[@]}"; do
    call_webhooks_at "$hooks" "https://localhost:$webhook_port"
  done

  sign_in_as nebula-controller-manager "$LAB_DIR/manager.kubeconfig"
  spawn "$LAB_DIR/manager" --kubeconfig="$LAB_DIR/manager.kubeconfig" \
    --namespace="$NAMESPACE" --release-name=nebula \
    --bind-host=127.0.0.1 --node-address=127.0.0.1 --kubelet-port="$kubelet_port" \
    --webhook-port="$webhook_port" --webhook-extra-dns-names=localhost \
    --health-probe-bind-address="127.0.0.1:$health_port"
  await 60 "the manager (log: $LAB_DIR/log/manager.log)" \
    curl --fail --silent --show-error --noproxy '*' "http://127.0.0.1:$health_port/readyz"
}

run_groups_as_process() {
  local health_port
  stop_process instance-groups
  health_port=$(free_ports 1)
  sign_in_as nebula-instance-groups "$LAB_DIR/instance-groups.kubeconfig"
  # A process is known by its program's name.
  ln -sf manager "$LAB_DIR/instance-groups"
  spawn "$LAB_DIR/instance-groups" instance-groups --kubeconfig="$LAB_DIR/instance-groups.kubeconfig" \
    --namespace="$NAMESPACE" --release-name=nebula --namespaces="$NAMESPACE" --health-probe-bind-address="127.0.0.1:$health_port"
  await 60 "the InstanceGroup controller (log: $LAB_DIR/log/instance-groups.log)" \
    curl --fail --silent --show-error --noproxy '*' "http://127.0.0.1:$health_port/healthz"
}

# sign_in_as SERVICE_ACCOUNT KUBECONFIG
sign_in_as() {
  cp "$LAB_DIR/admin.kubeconfig" "$2"
  quietly kubectl --kubeconfig "$2" config set-credentials admin \
    --token "$(lab_run kubectl create token "$1" --namespace "$NAMESPACE" --duration 8760h)"
}

# call_webhooks_at CONFIGURATION URL points each webhook of a configuration at URL, keeping its path.
call_webhooks_at() {
  local patch
  # shellcheck disable=SC2016 # The variables are the Go template's.
  patch=$(lab_run kubectl get "$1" --output go-template='{{range $i, $hook := .webhooks}}
    - {op: replace, path: "/webhooks/{{$i}}/clientConfig", value: {url: "'"$2"'{{$hook.clientConfig.service.path}}"}}
  {{end}}')
  quietly lab_run kubectl patch "$1" --type json --patch "$patch"
}

add_pools() {
  local provider
  for provider; do
    quietly lab_run kubectl apply --filename - <<EOF
apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata:
  name: $provider
spec:
  providers:
    - name: $provider
EOF
  done
  quietly lab_run kubectl wait --for=condition=Ready --timeout=60s "${@/#/nodepool/}"
  step "Nebula is installed in $NAMESPACE, with NodePools: $*"
}

add_member_pools() {
  quietly lab_run kubectl apply --filename - <"$CONFIG/member-pools.yaml"
  quietly lab_run kubectl wait --for=condition=Ready --timeout=60s --filename - <"$CONFIG/member-pools.yaml"
  step "The member clusters have the NodePools: members local-first"
}

show_manager_logs() {
  if [[ $MODE == plain ]]; then
    tail -n 30 "$LAB_DIR/log/manager.log"
  else
    lab_run kubectl get pods --namespace "$NAMESPACE"
    lab_run kubectl logs --namespace "$NAMESPACE" --selector control-plane=controller-manager --prefix --tail 30
  fi >&2 || true
}
