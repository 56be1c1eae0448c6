# Two Pods that start together or not at all, and add up their ranks: see docs/queues-and-gangs.md.
#
#   kubectl logs --selector job-name=allreduce --prefix
apiVersion: v1
kind: ConfigMap
metadata:
  name: allreduce
data:
  allreduce.py: |
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")  # "nccl" on GPUs, with the tensor on one
    total = torch.tensor(dist.get_rank())
    dist.all_reduce(total)
    print(f"rank {dist.get_rank()} of {dist.get_world_size()}: the ranks add up to {total.item()}")
    dist.destroy_process_group()
---
apiVersion: batch/v1
kind: Job
metadata:
  name: allreduce
spec:
  # A Pod's index is its rank. Both numbers are the gang's size.
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimitPerIndex: 2
  # Without this, the rest would wait for ever for a member that has used up its retries.
  maxFailedIndexes: 0
  podFailurePolicy:
    rules:
      # A Pod that is stopped because another failed does not use up a retry.
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    metadata:
      labels:
        nebula.inftyai.com/enabled: "true"
        nebula.inftyai.com/nodepool: members
        nebula.inftyai.com/gang: allreduce
        # For GPUs, name their type here, ask for nvidia.com/gpu below, and make it --nproc-per-node=gpu.
        # nebula.inftyai.com/accelerator-type: H100
      annotations:
        nebula.inftyai.com/gang-size: "2"
    spec:
      restartPolicy: Never
      containers:
        - name: train
          image: pytorch/pytorch:2.6.0-cuda12.6-cudnn9-runtime
          # It reads the number of nodes, its rank and the master's address from the gang's variables.
          command: [torchrun]
          args: [--nproc-per-node=1, /code/allreduce.py]
          volumeMounts:
            - {name: code, mountPath: /code}
      volumes:
        - name: code
          configMap: {name: allreduce}
