# Two Pods on each of three nodes, so that even a budget of one holds back every drain.
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  replicas: 6
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
    spec:
      nodeSelector: {example.com/team: web}
      tolerations: [{key: example.com/dedicated, value: web}]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector:
            matchLabels: {app: server}
      containers:
        - name: main
          image: localhost/busybox:lab
          command: [sh, -c, "trap 'exit 0' TERM; echo ok >/tmp/index.html; httpd -f -p 8080 -h /tmp & wait"]
          startupProbe: {httpGet: {port: 8080}, periodSeconds: 1, failureThreshold: 60}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: server}
spec:
  minAvailable: 6
  selector:
    matchLabels: {app: server}
