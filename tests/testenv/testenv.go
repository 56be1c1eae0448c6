// Package testenv starts a real API server, with Nebula's CRDs, for tests.
package testenv

import (
	"errors"
	"log"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/envtest"

	"github.com/nebula/nebula/api/v1alpha1"
)

// Scheme returns a scheme with the built-in kinds and Nebula's.
func Scheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	utilruntime.Must(clientgoscheme.AddToScheme(scheme))
	utilruntime.Must(v1alpha1.AddToScheme(scheme))
	return scheme
}

// New returns an environment that is ready to Start. It never uses an existing cluster.
func New() *envtest.Environment {
	return &envtest.Environment{
		Scheme:                Scheme(),
		CRDDirectoryPaths:     []string{Path("charts", "nebula", "files", "crds")},
		ErrorIfCRDPathMissing: true,
		UseExistingCluster:    new(false),
		// The default of 20 seconds is too short on a busy machine.
		ControlPlaneStartTimeout: 2 * time.Minute,
	}
}

// Run runs a package's tests against env, with *cluster as its client, and exits with their result.
func Run(m *testing.M, env *envtest.Environment, cluster *client.Client) {
	config, err := env.Start()
	if err == nil {
		*cluster, err = client.New(config, client.Options{Scheme: env.Scheme})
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

// FreePort returns a port of 127.0.0.1 that nothing listens on at the moment.
func FreePort() (int, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return 0, err
	}
	return listener.Addr().(*net.TCPAddr).Port, listener.Close()
}

// Path joins elements to the root of the repository.
func Path(elem ...string) string {
	dir, err := os.Getwd()
	utilruntime.Must(err)
	for {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			return filepath.Join(append([]string{dir}, elem...)...)
		}
		if dir == filepath.Dir(dir) {
			panic(errors.New("the tests must run inside the repository"))
		}
		dir = filepath.Dir(dir)
	}
}
