apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata:
  name: members
spec:
  providers:
    - {name: kubernetes, regions: [east, west]}
---
apiVersion: nebula.inftyai.com/v1alpha1
kind: NodePool
metadata:
  name: local-first
spec:
  providers:
    - {name: local}
    - {name: kubernetes, regions: [east, west]}
