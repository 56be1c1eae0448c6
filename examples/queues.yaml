# Two queues share a pool of eight GPUs: see docs/queues-and-gangs.md.
# The Job makes four Pods at once, and its queue lets two run at a time.
#
#   kubectl get nq --watch
apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata:
  name: shared
spec:
  providers:
    - name: fake
  limits:
    gpus: 8
  requireQueue: true
---
apiVersion: nebula.inftyai.com/v1alpha1
kind: Queue
metadata:
  name: production
spec:
  # Its Pods go first when the pool has room. They stop nobody's.
  priority: 10
  # Without this, any namespace could use it.
  namespaceSelector:
    matchLabels:
      team: production
---
apiVersion: nebula.inftyai.com/v1alpha1
kind: Queue
metadata:
  name: experiments
spec:
  capability:
    nvidia.com/gpu: 2
  budget:
    amount: 50
    period: Day
    onExhaustion: Stop
---
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completions: 4
  parallelism: 4
  template:
    metadata:
      labels:
        nebula.inftyai.com/enabled: "true"
        nebula.inftyai.com/nodepool: shared
        nebula.inftyai.com/queue: experiments
        nebula.inftyai.com/accelerator-type: L4
    spec:
      restartPolicy: Never
      containers:
        - name: trial
          image: busybox:1.37
          command: [sleep, "5"]
          env:
            # The fake provider runs no command, and ends the container after this long.
            - {name: FAKE_RUN_FOR, value: 5s}
