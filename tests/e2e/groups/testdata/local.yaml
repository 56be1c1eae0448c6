apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata: {name: workers}
spec:
  providers: [{name: local}]
---
apiVersion: v1
kind: Pod
metadata:
  name: pooled
  labels: {nebula.inftyai.com/enabled: "true", nebula.inftyai.com/nodepool: workers}
spec:
  nodeSelector: {nebula.inftyai.com/instance-group: web}
  tolerations: [{key: example.com/dedicated, value: web}]
  containers:
    - name: main
      image: localhost/busybox:lab
      command: [sh, -c, "trap 'exit 0' TERM; echo hello; sleep 3600 & wait"]
