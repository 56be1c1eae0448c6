// Package v1alpha1 holds Nebula's kinds, and the labels and conditions that it puts on Pods.
// +kubebuilder:object:generate=true
// +groupName=nebula.inftyai.com
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Group is the API group, and the prefix of every label and annotation that Nebula defines.
const Group = "nebula.inftyai.com"

var (
	// GroupVersion identifies this API.
	GroupVersion = schema.GroupVersion{Group: Group, Version: "v1alpha1"}

	schemeBuilder = runtime.NewSchemeBuilder(func(s *runtime.Scheme) error {
		s.AddKnownTypes(GroupVersion,
			&Review{}, &ReviewList{}, &ClusterReview{}, &ClusterReviewList{},
			&NodePool{}, &NodePoolList{},
			&NodeClaim{}, &NodeClaimList{},
			&Disk{}, &DiskList{},
			&InstanceGroup{}, &InstanceGroupList{},
			&Queue{}, &QueueList{},
			&Sandbox{}, &SandboxList{},
			&SandboxSet{}, &SandboxSetList{},
		)
		metav1.AddToGroupVersion(s, GroupVersion)
		return nil
	})

	// AddToScheme registers the kinds of this API.
	AddToScheme = schemeBuilder.AddToScheme
)
