# Keeps Sandboxes running, so that one can be had at once. Each costs money while it waits.
#
#   kubectl get sandboxes -l nebula.inftyai.com/sandboxset=warm
#   kubectl scale sandboxset warm --replicas=0
apiVersion: nebula.inftyai.com/v1alpha1
kind: SandboxSet
metadata:
  name: warm
spec:
  replicas: 1
  template:
    spec:
      nodePoolRef: members
      image: ubuntu:24.04
      # For a GPU, add acceleratorType: L4.
      resources:
        requests:
          cpu: 10m
          memory: 64Mi
      # Counted only once the Sandbox has been taken.
      idleTimeout: 30m
