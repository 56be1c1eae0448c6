{{- /*
Kubernetes adds these to its view, edit and admin roles. Bound in a namespace, they give nothing outside it:
the rules for cluster-scoped kinds count only under a ClusterRoleBinding.
*/ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nebula-view
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nebula.inftyai.com]
    resources: [sandboxes, sandboxsets, disks, instancegroups, nodepools, queues, nodeclaims]
    verbs: [get, list, watch]
  - apiGroups: [nebula.inftyai.com]
    resources: [sandboxsets/scale]
    verbs: [get]
  # A review is a question, which changes nothing.
  - apiGroups: [nebula.inftyai.com]
    resources: [reviews, clusterreviews]
    verbs: [create, get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nebula-edit
  labels:
    {{- include "nebula.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [nebula.inftyai.com]
    resources: [sandboxes, sandboxsets, disks]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
  - apiGroups: [nebula.inftyai.com]
    resources: [sandboxsets/scale]
    verbs: [get, update, patch]
  - apiGroups: [nebula.inftyai.com]
    resources: [reviews]
    verbs: [create, get, delete]
