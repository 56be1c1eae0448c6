# shellcheck shell=bash
# Certificates and kubeconfigs for a lab's own control plane.

# write_credentials IP PORT [NODE] prepares an API server at that address.
write_credentials() {
  local server=https://$1:$2
  mkdir "$LAB_DIR/pki"
  (
    cd "$LAB_DIR/pki" || exit
    umask 077
    new_key service-accounts
    issue ca /CN=nebula-lab 'basicConstraints=critical,CA:TRUE' -signkey ca.key
    issue apiserver /CN=kube-apiserver "subjectAltName=IP:$1,IP:10.96.0.1,DNS:kubernetes.default.svc" \
      -CA ca.crt -CAkey ca.key
    issue kubelet-client /O=system:masters/CN=kube-apiserver-kubelet-client extendedKeyUsage=clientAuth \
      -CA ca.crt -CAkey ca.key
    # With these the API server vouches for its callers to an aggregated API, such as metrics-server.
    issue front-proxy-ca /CN=nebula-lab-front-proxy 'basicConstraints=critical,CA:TRUE' -signkey front-proxy-ca.key
    issue front-proxy /CN=front-proxy extendedKeyUsage=clientAuth -CA front-proxy-ca.crt -CAkey front-proxy-ca.key

    add_user "$server" admin admin system:masters
    add_user "$server" member member system:masters
    add_user "$server" kube-controller-manager system:kube-controller-manager lab
    add_user "$server" kube-scheduler system:kube-scheduler lab
    add_user "$server" kube-proxy system:kube-proxy lab
    add_user "$server" kubelet "system:node:${3:-lab}" system:nodes
  )
}

new_key() { openssl ecparam -name prime256v1 -genkey -noout -out "$1.key"; }

# issue NAME SUBJECT EXTENSION SIGNER...
issue() {
  local name=$1 subject=$2 extension=$3
  shift 3
  new_key "$name"
  echo "$extension" >"$name.ext"
  quietly openssl req -new -key "$name.key" -subj "$subject" -out "$name.csr"
  quietly openssl x509 -req -in "$name.csr" -extfile "$name.ext" -sha256 -days 365 \
    -set_serial "0x$(openssl rand -hex 8)" -out "$name.crt" "$@"
}

# add_user SERVER FILE USER GROUP writes a kubeconfig that names no other file.
add_user() {
  local token
  token=$(openssl rand -hex 24)
  echo "$token,$3,$3,$4" >>tokens.csv
  cat >"$LAB_DIR/$2.kubeconfig" <<EOF
apiVersion: v1
kind: Config
clusters:
  - name: lab
    cluster:
      server: $1
      certificate-authority-data: $(openssl base64 -A <ca.crt)
users:
  - name: $2
    user:
      token: "$token"
contexts:
  - name: lab
    context:
      cluster: lab
      user: $2
current-context: lab
EOF
}
