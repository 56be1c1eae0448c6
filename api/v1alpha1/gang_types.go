package v1alpha1

// MaxGangSize is the most Pods that one gang may have.
const MaxGangSize = 256

// Reasons for which a gang's claims are revoked before any of its Pods is ungated. The Pods then try again.
const (
	// RevokedGangTimeout means that some member had no instance after failover.capacityTimeout.
	RevokedGangTimeout = "GangTimeout"
	// RevokedGangIncomplete means that some member was refused, or has no claim.
	RevokedGangIncomplete = "GangIncomplete"
)

// GangSeat is a Pod's place in one launch of a gang.
type GangSeat struct {
	// Name of the gang, in the Pod's namespace.
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
	// Launch is shared by the claims that succeed or fail together.
	// +kubebuilder:validation:MaxLength=63
	Launch string `json:"launch"`
	// Members is how many claims the launch has. It is less than Size if some Pods of the gang had succeeded before.
	Members int32 `json:"members"`
	// Size of the gang.
	// +kubebuilder:validation:Maximum=256
	Size int32 `json:"size"`
	// Rank numbers the Pod in its gang, from 0.
	// +kubebuilder:validation:Minimum=0
	Rank int32 `json:"rank"`
}

// GangStatus is how far a member of a gang has come.
type GangStatus struct {
	// Address is the IP address at which the other members reach this one.
	// +optional
	Address string `json:"address,omitempty"`
	// Peers are the members' addresses, by rank. No member starts until every one has them.
	// +kubebuilder:validation:MaxItems=256
	// +listType=atomic
	// +optional
	Peers []string `json:"peers,omitempty"`
	// Succeeded means that the Pod did its part, so its end does not stop the others.
	// +optional
	Succeeded bool `json:"succeeded,omitempty"`
}
