package v1alpha1

// SSHPort is the port of a Sandbox's Pod at which a port-forward meets Nebula's SSH server, while the Sandbox has sshKeys.
const SSHPort = 22

// The rules are on the list because the API server quotes a string that it refuses, and this one may be a private key.

// SSHKeys are public keys.
// +kubebuilder:validation:XValidation:rule="self.all(k, !k.contains('PRIVATE KEY') && !k.contains('PuTTY-User-Key-File'))",message="a private key was given; keep it secret, and give the line in its .pub file"
// +kubebuilder:validation:XValidation:rule=`self.all(k, k.matches(r'^[\s\x{feff}]*(ssh-ed25519[ \t]+AAAAC3NzaC1lZDI1NTE5AAAAI[A-Za-z0-9+/]{43}|(ssh-rsa|(sk-)?ecdsa-sha2-nistp\S+|sk-ssh-ed25519\S+)[ \t]+AAAA[A-Za-z0-9+/]{90,}=*)([ \t].*)?\s*$'))`,message="each item must be one public key with no options, as in ~/.ssh/id_ed25519.pub: ssh-ed25519 AAAA... comment"
type SSHKeys []SSHKey

// SSHKey is a public key, as a line of authorized_keys.
// +kubebuilder:validation:MaxLength=4096
type SSHKey string
