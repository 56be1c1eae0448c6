package providers

// UsualAccelerators are the GPU types that a provider is asked about if it is no Cataloger.
var UsualAccelerators = []string{"T4", "L4", "A10G", "L40S", "A100-40GB", "A100-80GB", "H100", "H200", "B200"}

// Cataloger is a provider that can name what it rents.
type Cataloger interface {
	// Accelerators returns, from memory, the GPU types that Offers may answer for, in any order and perhaps repeated.
	Accelerators() []string
}
