package v1alpha1_test

import (
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/testenv"
)

// cluster is an API server that has the CRDs.
var cluster client.Client

func TestMain(m *testing.M) {
	testenv.Run(m, testenv.New(), &cluster)
}
