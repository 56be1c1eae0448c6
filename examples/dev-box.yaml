# A machine to work in every day. It keeps its home directory, and gives up its instance when nobody uses it. See docs/dev-box.md.
#
#   kubectl nebula run devbox    # resumes it if need be, and opens a shell
apiVersion: nebula.inftyai.com/v1alpha1
kind: Sandbox
metadata:
  name: devbox
spec:
  nodePoolRef: members
  image: ubuntu:24.04
  # For a GPU, add acceleratorType: L4.
  resources:
    requests:
      cpu: 100m
      memory: 256Mi
  # Only what is on a disk outlasts a suspension. This one also outlasts the Sandbox, and is paid for until you delete it.
  disks:
    - name: devbox-home
      size: 10Gi
      # Not /root: Modal mounts nothing over an image's files.
      mountPath: /home/dev
  env:
    - name: HOME
      value: /home/dev
  idleTimeout: 1h
  # The cluster reaches this at devbox:8888.
  ports:
    - name: notebook
      port: 8888
  # For ssh and editors, add the line in your ~/.ssh/id_ed25519.pub:
  # sshKeys:
  #   - ssh-ed25519 AAAA... you@laptop
