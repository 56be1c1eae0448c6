apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: nebula
spec:
  homepage: https://github.com/nebula/nebula
  shortDescription: Plan, run and inspect workloads on Nebula's GPUs
  description: |
    Shows where workloads would run and what they would cost, lists GPUs and
    their prices across providers, opens a shell in a Sandbox, and says what
    is wrong with a Pod or an install. The cluster must have Nebula.
  caveats: |
    For kubectl to complete its arguments, link it under a second name on PATH:
      ln -s "$(command -v kubectl-nebula)" ~/.local/bin/kubectl_complete-nebula
  # make dist adds these.
