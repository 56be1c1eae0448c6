package v1alpha1

// SSHKey is a public key, as a line of authorized_keys.
// +kubebuilder:validation:MaxLength=4096
type SSHKey string
