// Package metricsauth serves the manager's metrics over HTTPS to the callers that the cluster allows.
package metricsauth

import (
	"crypto/tls"
	"net/http"

	"github.com/go-logr/logr"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/nebula/nebula/internal/kubeletapi"
)

// Add has every replica serve controller-runtime's registry at an address, unless that is empty or 0.
func Add(mgr manager.Manager, address string) error {
	if address == "" || address == "0" {
		return nil
	}
	certificate, err := kubeletapi.SelfSigned("nebula-metrics")
	if err != nil {
		return err
	}
	server, err := metricsserver.NewServer(metricsserver.Options{
		BindAddress: address, SecureServing: true,
		TLSOpts: []func(*tls.Config){func(config *tls.Config) {
			config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return certificate, nil }
			// HTTP/2 would let a caller open many streams before proving anything.
			config.MinVersion, config.NextProtos = tls.VersionTLS12, []string{"http/1.1"}
		}},
		FilterProvider: func(config *rest.Config, httpClient *http.Client) (metricsserver.Filter, error) {
			live, err := client.New(config, client.Options{HTTPClient: httpClient, Mapper: mgr.GetRESTMapper()})
			return func(log logr.Logger, next http.Handler) (http.Handler, error) {
				return kubeletapi.Guarded(live, log, next), nil
			}, err
		},
	}, mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	return mgr.Add(server)
}
