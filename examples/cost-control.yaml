# The cheapest GPU that will do, under limits and a budget: see docs/cost.md. The fake provider's prices are invented.
# This Pod gets a Spot A100-80GB in us-east, at $1.00 an hour.
#
#   kubectl get nodepools,nodeclaims
apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata:
  name: thrifty
spec:
  providers:
    - name: fake
  # Prices are compared within a capacity type, so the order matters.
  capacityTypes: [Spot, OnDemand]
  strategy: LowestPrice
  limits:
    instances: 10
    gpus: 16
    # A decimal needs its quotes.
    hourlyCost: "12.50"
    maxInstancePrice: 5
  budget:
    amount: 500
    period: Week
    # Stop would also end the running Pods.
    onExhaustion: Hold
---
apiVersion: v1
kind: Pod
metadata:
  name: finetune
  labels:
    nebula.inftyai.com/enabled: "true"
    nebula.inftyai.com/nodepool: thrifty
    nebula.inftyai.com/accelerator-type: H100
  annotations:
    nebula.inftyai.com/accelerator-alternatives: A100-80GB
    # Dollars an hour. The Pod would rather wait than take an on-demand H100.
    nebula.inftyai.com/max-price: "3.00"
spec:
  containers:
    - name: main
      image: busybox:1.37
      command: [sleep, "3600"]
