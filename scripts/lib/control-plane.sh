# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler, as background processes.

# High enough that a benchmark measures Nebula and not these clients' rate limits.
CONTROL_PLANE_QPS=(--kube-api-qps=1000 --kube-api-burst=2000)

# spawn COMMAND... starts a daemon in a process group of its own, out of reach of a later Ctrl-C.
spawn() {
  local name=${1##*/}
  (
    set -m
    nohup "$@" >"$LAB_DIR/log/$name.log" 2>&1 </dev/null &
    echo $! >"$LAB_DIR/$name.pid"
  )
}

# start_control_plane IP PORT ETCD_PORT ETCD_PEER_PORT [API_SERVER_FLAG...]
start_control_plane() {
  local ip=$1 port=$2 etcd=http://127.0.0.1:$3 peer=http://127.0.0.1:$4 pki=$LAB_DIR/pki
  shift 4

  # etcd 3.4 asks for this variable on arm64.
  ETCD_UNSUPPORTED_ARCH=arm64 spawn etcd --data-dir="$LAB_DIR/etcd" \
    --listen-client-urls="$etcd" --advertise-client-urls="$etcd" \
    --listen-peer-urls="$peer" --initial-advertise-peer-urls="$peer" --initial-cluster="default=$peer"

  spawn kube-apiserver --etcd-servers="$etcd" \
    --bind-address="$ip" --advertise-address="$ip" --secure-port="$port" --service-cluster-ip-range=10.96.0.0/16 \
    --tls-cert-file="$pki/apiserver.crt" --tls-private-key-file="$pki/apiserver.key" \
    --client-ca-file="$pki/ca.crt" --token-auth-file="$pki/tokens.csv" \
    --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --allow-privileged \
    --service-account-issuer=https://kubernetes.default.svc \
    --service-account-key-file="$pki/service-accounts.key" \
    --service-account-signing-key-file="$pki/service-accounts.key" \
    --kubelet-preferred-address-types=InternalIP \
    --kubelet-client-certificate="$pki/kubelet-client.crt" --kubelet-client-key="$pki/kubelet-client.key" \
    --proxy-client-cert-file="$pki/front-proxy.crt" --proxy-client-key-file="$pki/front-proxy.key" \
    --requestheader-client-ca-file="$pki/front-proxy-ca.crt" \
    --requestheader-username-headers=X-Remote-User --requestheader-group-headers=X-Remote-Group \
    --audit-policy-file="$CONFIG/audit-policy.yaml" --audit-log-path="$LAB_DIR/log/audit.log" \
    --audit-log-maxsize=2000 "$@"
  await 180 "the API server (logs: $LAB_DIR/log)" \
    kubectl --kubeconfig="$LAB_DIR/admin.kubeconfig" --cache-dir="$LAB_DIR/kubecache" get --raw=/readyz

  spawn kube-controller-manager --kubeconfig="$LAB_DIR/kube-controller-manager.kubeconfig" \
    --leader-elect=false --secure-port=0 "${CONTROL_PLANE_QPS[@]}" \
    --use-service-account-credentials --service-account-private-key-file="$pki/service-accounts.key" \
    --root-ca-file="$pki/ca.crt" --cluster-signing-cert-file="$pki/ca.crt" --cluster-signing-key-file="$pki/ca.key" \
    --node-eviction-rate=10 --flex-volume-plugin-dir="$LAB_DIR/volume-plugins" --enable-hostpath-provisioner

  spawn kube-scheduler --kubeconfig="$LAB_DIR/kube-scheduler.kubeconfig" \
    --leader-elect=false --secure-port=0 "${CONTROL_PLANE_QPS[@]}"
}
