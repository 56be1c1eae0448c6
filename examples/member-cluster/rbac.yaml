# The least access that Nebula needs in a member cluster (Kubernetes 1.30 or later).
# Apply it to the member, then build a kubeconfig from the token as docs/providers/kubernetes.md shows.
apiVersion: v1
kind: Namespace
metadata:
  name: nebula-member
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: nebula
  namespace: nebula-member
automountServiceAccountToken: false
---
# The member fills this with a token. Deleting the Secret revokes it.
apiVersion: v1
kind: Secret
metadata:
  name: nebula-token
  namespace: nebula-member
  annotations:
    kubernetes.io/service-account.name: nebula
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: nebula-member
rules:
  # One namespace for each tenant. The UID of kube-system identifies the cluster.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [create]
  # Which GPUs the cluster has and, with its Pods, how much room is left.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/exec, pods/attach, pods/portforward]
    verbs: [get, create]
  # A Pod's variables, files and registry credentials. Nebula never reads a Secret back.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, update]
  # Disks. They come from the cluster's default StorageClass.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, create, delete]
  # For kubectl top and the HPA, if the member runs metrics-server.
  - apiGroups: [metrics.k8s.io]
    resources: [pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: nebula-member
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: nebula-member
subjects:
  - kind: ServiceAccount
    name: nebula
    namespace: nebula-member
---
# RBAC cannot say "only in the namespaces that it made", so two admission policies do.
# This one refuses every write and every exec elsewhere.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nebula-member-stays-inside
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
        - {key: nebula.inftyai.com/install, operator: DoesNotExist}
    resourceRules:
      - apiGroups: ["", networking.k8s.io]
        apiVersions: ["*"]
        operations: ["*"]
        resources: [namespaces, networkpolicies, secrets, persistentvolumeclaims, pods, pods/exec, pods/attach, pods/portforward]
  matchConditions:
    - name: is-nebula
      expression: request.userInfo.username == 'system:serviceaccount:nebula-member:nebula'
  validations:
    - expression: "false"
      reason: Forbidden
      message: Nebula may act only in its own namespaces
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nebula-member-stays-inside
spec:
  policyName: nebula-member-stays-inside
  validationActions: [Deny]
---
# This one keeps Nebula from labelling another namespace as its own, or from loosening Pod Security.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: nebula-member-namespaces
spec:
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [namespaces]
  matchConditions:
    - name: is-nebula
      expression: request.userInfo.username == 'system:serviceaccount:nebula-member:nebula'
  validations:
    - expression: >-
        oldObject == null
        ? object.metadata.name.startsWith('nebula-') &&
          object.metadata.labels[?'pod-security.kubernetes.io/enforce'].orValue('') == 'baseline'
        : object.metadata.labels == oldObject.metadata.labels
      reason: Forbidden
      message: Nebula may create only nebula-* namespaces that enforce baseline Pod Security, and may relabel none
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: nebula-member-namespaces
spec:
  policyName: nebula-member-namespaces
  validationActions: [Deny]
