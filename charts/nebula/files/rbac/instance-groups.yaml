# The rules of the InstanceGroup controller. They are written by hand, because controller-gen gives every marker to the manager.
cluster:
  # In every namespace, to tell a group that it is not honoured, and to delete one whose namespace has left the list.
  - {apiGroups: [nebula.inftyai.com], resources: [instancegroups], verbs: [get, list, watch, patch]}
  - {apiGroups: [nebula.inftyai.com], resources: [instancegroups/status], verbs: [update]}
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
  # To cordon and drain.
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # Its UID is part of the install ID.
  - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
release:
  # Credentials.
  - {apiGroups: [""], resources: [secrets], verbs: [list, watch]}
  # Leader election, and the Lease's owner.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [nebula-instance-groups], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - {apiGroups: [""], resources: [serviceaccounts], resourceNames: [nebula-instance-groups], verbs: [get]}
kubeSystem:
  # RBAC cannot confine a create to one name.
  - {apiGroups: [""], resources: [configmaps], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [aws-auth], verbs: [get, update]}
