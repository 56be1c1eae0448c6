# shellcheck shell=bash
# Runs the tests that need a cluster: on a new lab, or on the one that NEBULA_E2E_KUBECONFIG names.
source "$ROOT/scripts/lib/lab.sh"

# These stories are left to `make soak`, so that CI ends within half an hour on two cores.
SOAK_STORIES='^Test(E2EContract|OurOutage|TwoClusters|AGangOnAWS|CredentialsChange|ANewLeaderServes|GitOps|Helm|CertManager|Release|Soak)'
SOAK_STORIES+='|^Test(AServerOutlivesItsSandbox|APoolHeals|WrongModalCredentials|AFailedPullOnAWS)'
# Each of these boots a machine, to show on AWS what CI shows on the other providers.
SOAK_STORIES+='|^Test(ActiveDeadline|ADaemonSet|ALongFinishedLog|AMissingPool|AMountedFile|AnExpiredSandbox|APodThatIgnores|ARestart|ASandbox(Runs|Serves)|Copy'
SOAK_STORIES+='|DeletingAPool|EveryFlagOfLogs|LogsOf|NothingIsLaunched|PortForward|Readiness|TheServiceAccountToken)/^aws$'

e2e() {
  local parts=(./providers/kubernetes)
  if can_boot_machines; then
    parts+=(./tests/clouds/ec2/machine ./internal/vm ./internal/agent/host ./internal/agent/kubelet)
  fi
  step "Testing providers and agents, except for the contract suite in 'make soak'"
  on_cluster e2e -run '^TestE2E' -skip "$SOAK_STORIES" "${parts[@]}" "$@"
  step "Testing the installed chart, except for the stories in 'make soak'"
  # A cluster holds one install, so these packages take turns.
  on_cluster e2e -p 1 -skip "$SOAK_STORIES" ./tests/e2e ./tests/e2e/daytwo "$@"
  has_members || return 0
  # Last, so that no other suite shares the machine with them.
  scripts/lab members
  step "Testing queues and gangs on the member clusters"
  on_cluster e2e ./tests/e2e/members "$@"
}

soak() {
  local parts=(./providers/kubernetes)
  if can_boot_machines; then parts+=(./providers/aws); fi
  step "Running the contract suite"
  on_cluster e2e -run "$SOAK_STORIES" "${parts[@]}" "$@"
  step "Running the stories that 'make test' has no time for"
  on_cluster e2e -p 1 -run "$SOAK_STORIES" ./tests/e2e ./tests/e2e/daytwo "$@"
  if can_boot_machines; then
    step "Testing InstanceGroups on nodes that join the lab"
    on_cluster e2e ./tests/e2e/groups "$@"
  fi
  chaos "$@"
  # Flags for go test choose among tests, and these are none.
  (($#)) || mutants 1 2 3 4 5
}

bench() { on_cluster bench -timeout 2h ./tests/bench "$@"; }

# need_e2e_tools SUITE runs before the lab starts, since nothing can be installed from inside one.
need_e2e_tools() {
  lab_require_kubelet
  need_tools kubectl helm helm4
  need_packages ssh:openssh-client
  if [[ $(choose_mode) == namespaced ]]; then
    load_mode namespaced
    need_node_software
    [[ $1 == soak ]] || return 0
    need_tools moto_server
    # For the release's test.
    need_packages docker-registry:docker-registry git:git make:make /usr/sbin/update-ca-certificates:ca-certificates
    need_tools crane metrics-server
  fi
}

has_cluster() { [[ -n ${NEBULA_E2E_KUBECONFIG:-} ]]; }

# need_cluster ARG... runs scripts/test again in a new lab, unless it has a cluster: the user's, or that lab.
need_cluster() {
  if ! has_cluster; then
    need_e2e_tools "$1"
    exec scripts/lab fresh scripts/test "$@"
  fi

  local name
  for name in NEBULA_E2E_IMAGE NEBULA_E2E_WORKLOAD_IMAGE NEBULA_E2E_MODAL_IMAGE NEBULA_E2E_MEMBER_KUBECONFIG; do
    [[ -n ${!name:-} ]] || die "NEBULA_E2E_KUBECONFIG is set, so $name must be too: see docs/development.md"
  done
  for name in NEBULA_E2E_KUBECONFIG NEBULA_E2E_MEMBER_KUBECONFIG; do
    # A test runs in its own package's folder, where a relative path would mean something else.
    [[ ${!name} == /* && -r ${!name} ]] || die "$name must be the absolute path of a readable file, not '${!name}'"
  done
  need_tools kubectl helm helm4
  if [[ -z ${NEBULA_E2E_CHART:-} ]]; then
    export NEBULA_E2E_CHART=$ROOT/dist/nebula.tgz
    package_chart "$NEBULA_E2E_CHART"
  fi
  step "Testing on the cluster of $NEBULA_E2E_KUBECONFIG"
  export KUBECONFIG=$NEBULA_E2E_KUBECONFIG
  can_boot_machines || step "Leaving out AWS and InstanceGroups: their machines need a namespaced lab"
  has_members || step "Leaving out queues and gangs: their member clusters need a namespaced lab"
}

can_boot_machines() { [[ -n ${NEBULA_E2E_EC2_HOST:-} ]]; }

has_members() { [[ -n ${NEBULA_E2E_MEMBERS:-} ]]; }

# on_cluster TAG GO_TEST_ARG...
on_cluster() {
  local tags=$1
  can_boot_machines || tags+=,nomachines
  go test -tags "$tags" -vet=off -count=1 -v -timeout 30m "${@:2}"
}
