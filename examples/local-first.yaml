# Replicas run on this cluster's own nodes while they fit, and the rest in a member cluster: see docs/providers/local.md.
#
#   kubectl get pods --selector app=worker --output wide
apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata:
  name: overflow
spec:
  providers:
    - name: local
    - name: kubernetes
  limits:
    # Counts only the overflow.
    instances: 4
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
spec:
  replicas: 2
  selector:
    matchLabels:
      app: worker
  template:
    metadata:
      labels:
        app: worker
        nebula.inftyai.com/enabled: "true"
        nebula.inftyai.com/nodepool: overflow
    spec:
      # sleep ignores SIGTERM.
      terminationGracePeriodSeconds: 1
      containers:
        - name: worker
          image: busybox:1.37
          command: [sleep, "3600"]
          resources:
            # Requests decide what fits. Raise them, or the replicas, to see the overflow.
            requests: {cpu: 10m, memory: 32Mi}
