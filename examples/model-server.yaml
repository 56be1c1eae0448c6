# Two replicas of a model server behind an ordinary Service: see docs/serving.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: model
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      app: model
  template:
    metadata:
      # Nebula's labels go on the Pod template, not on the Deployment.
      labels:
        app: model
        nebula.inftyai.com/enabled: "true"
        # This pool runs nothing. Name one with real GPUs.
        nebula.inftyai.com/nodepool: simulated
        nebula.inftyai.com/accelerator-type: L4
    spec:
      terminationGracePeriodSeconds: 120
      containers:
        - name: server
          image: vllm/vllm-openai:latest
          command: [vllm, serve, Qwen/Qwen2.5-1.5B-Instruct, --port, "8000"]
          ports:
            - {name: http, containerPort: 8000}
          resources:
            requests: {cpu: 2, memory: 12Gi, ephemeral-storage: 60Gi}
            limits: {nvidia.com/gpu: 1}
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
          lifecycle:
            preStop:
              sleep: {seconds: 10}
---
apiVersion: v1
kind: Service
metadata:
  name: model
spec:
  selector:
    app: model
  ports:
    - {name: http, port: 80, targetPort: http}
