---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nebula-manager
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
  - get
- apiGroups:
  - ""
  resourceNames:
  - extension-apiserver-authentication
  resources:
  - configmaps
  verbs:
  - get
- apiGroups:
  - ""
  resources:
  - namespaces
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - ""
  resources:
  - nodes
  verbs:
  - create
  - get
  - list
  - watch
- apiGroups:
  - ""
  resourceNames:
  - nebula-aws
  - nebula-fake
  - nebula-kubernetes
  - nebula-modal
  resources:
  - nodes
  verbs:
  - delete
  - get
  - patch
- apiGroups:
  - ""
  resourceNames:
  - nebula-aws
  - nebula-fake
  - nebula-kubernetes
  - nebula-modal
  resources:
  - nodes/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - pods
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - ""
  resources:
  - pods/status
  verbs:
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - get
  - update
- apiGroups:
  - ""
  resources:
  - services
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - nebula-mutating-webhook-configuration
  resources:
  - mutatingwebhookconfigurations
  verbs:
  - delete
  - list
  - watch
- apiGroups:
  - admissionregistration.k8s.io
  resourceNames:
  - nebula-validating-webhook-configuration
  resources:
  - validatingwebhookconfigurations
  verbs:
  - delete
  - list
  - watch
- apiGroups:
  - authentication.k8s.io
  resources:
  - tokenreviews
  verbs:
  - create
- apiGroups:
  - authorization.k8s.io
  resources:
  - subjectaccessreviews
  verbs:
  - create
- apiGroups:
  - batch
  resources:
  - jobs
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - nebula-aws
  - nebula-fake
  - nebula-kubernetes
  - nebula-modal
  resources:
  - leases
  verbs:
  - get
  - update
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - events.k8s.io
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - gateway.networking.k8s.io
  resources:
  - httproutes
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - nebula.inftyai.com
  resources:
  - clusterreviews
  - reviews
  verbs:
  - delete
  - get
  - list
  - watch
- apiGroups:
  - nebula.inftyai.com
  resources:
  - clusterreviews/status
  - disks/status
  - nodeclaims/status
  - nodepools/status
  - queues/status
  - reviews/status
  - sandboxes/finalizers
  - sandboxsets/finalizers
  - sandboxsets/status
  verbs:
  - update
- apiGroups:
  - nebula.inftyai.com
  resources:
  - disks
  - nodeclaims
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - nebula.inftyai.com
  resources:
  - instancegroups
  verbs:
  - list
- apiGroups:
  - nebula.inftyai.com
  resources:
  - nodepools
  - queues
  - sandboxsets
  verbs:
  - get
  - list
  - watch
- apiGroups:
  - nebula.inftyai.com
  resources:
  - sandboxes
  verbs:
  - create
  - delete
  - get
  - list
  - patch
  - watch
- apiGroups:
  - nebula.inftyai.com
  resources:
  - sandboxes/status
  verbs:
  - patch
- apiGroups:
  - networking.k8s.io
  resources:
  - ingresses
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - scheduling.volcano.sh
  resources:
  - podgroups
  verbs:
  - get
  - list
  - watch
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: nebula-manager
  namespace: system
rules:
- apiGroups:
  - ""
  resources:
  - configmaps
  verbs:
  - create
- apiGroups:
  - ""
  resourceNames:
  - nebula-deleted-disks
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resourceNames:
  - nebula-spend
  resources:
  - configmaps
  verbs:
  - get
  - update
- apiGroups:
  - ""
  resources:
  - events
  verbs:
  - create
  - patch
- apiGroups:
  - ""
  resources:
  - secrets
  verbs:
  - create
  - delete
  - get
  - list
  - update
  - watch
- apiGroups:
  - ""
  resourceNames:
  - nebula-webhook-server-cert
  resources:
  - secrets
  verbs:
  - update
- apiGroups:
  - ""
  resourceNames:
  - nebula-controller-manager
  resources:
  - serviceaccounts
  verbs:
  - get
- apiGroups:
  - ""
  resourceNames:
  - nebula-webhook-service
  resources:
  - services
  verbs:
  - list
  - patch
  - watch
- apiGroups:
  - apps
  resourceNames:
  - nebula-controller-manager
  resources:
  - deployments
  verbs:
  - get
- apiGroups:
  - coordination.k8s.io
  resources:
  - leases
  verbs:
  - create
- apiGroups:
  - coordination.k8s.io
  resourceNames:
  - nebula-leader
  resources:
  - leases
  verbs:
  - get
  - patch
  - update
- apiGroups:
  - discovery.k8s.io
  resources:
  - endpointslices
  verbs:
  - list
  - watch
