# Stands in for a controller's kind under strategy crd. The tests play that controller.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: upgrades.example.com
spec:
  group: example.com
  names: {kind: Upgrade, plural: upgrades}
  scope: Namespaced
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
