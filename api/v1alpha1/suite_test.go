package v1alpha1_test

import (
	"errors"
	"log"
	"os"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/testenv"
)

// cluster is an API server that has the CRDs.
var cluster client.Client

func TestMain(m *testing.M) {
	env := testenv.New()
	config, err := env.Start()
	if err == nil {
		cluster, err = client.New(config, client.Options{Scheme: env.Scheme})
	}
	code := 1
	if err == nil {
		code = m.Run()
	}
	if err := errors.Join(err, env.Stop()); err != nil {
		log.Fatal(err)
	}
	os.Exit(code)
}
