apiVersion: v1
kind: ConfigMap
metadata: {name: aws-auth, namespace: kube-system}
data:
  mapRoles: |
    # The administrators'.
    - rolearn: arn:aws:iam::123456789012:role/admin
      username: admin
      groups: [system:masters]
