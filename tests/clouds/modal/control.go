package modal

import (
	_ "embed"
	"encoding/json"
	"io"
	"net/http"
	"text/template"

	"github.com/nebula/nebula/tests/clouds"
)

// PodManifest runs the stand-in in a cluster, from the image localhost/modal-stand-in:lab.
//
//go:embed pod.yaml
var PodManifest string

// helmValues point a manager at the stand-in. They also make its CA the only one that the manager trusts,
// so that no setting can lead it to the real Modal.
var helmValues = template.Must(template.New("").Parse(`providers:
  modal:
    endpoint: {{.URL}}
podAnnotations:
  modal-ca: {{printf "%q" .CA}}
extraVolumes:
  - name: modal-ca
    downwardAPI:
      items:
        - {path: ca.crt, fieldRef: {fieldPath: "metadata.annotations['modal-ca']"}}
extraVolumeMounts:
  - {name: modal-ca, mountPath: /modal-ca}
extraEnv:
  - {name: SSL_CERT_FILE, value: /modal-ca/ca.crt}
  - {name: SSL_CERT_DIR, value: /modal-ca}
  # This list replaces the lab's own.
  - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
`))

// Control returns the API through which other processes read the ledger and inject faults.
func (s *Server) Control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /values.yaml", func(w http.ResponseWriter, _ *http.Request) { _ = helmValues.Execute(w, s) })
	mux.HandleFunc("GET /ca.crt", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(s.ca) })
	mux.HandleFunc("GET /modal.toml", func(w http.ResponseWriter, _ *http.Request) {
		// The active profile is not the one to use, so that an install has to honour providers.modal.profile.
		_, _ = io.WriteString(w, OtherToken.Profile()+"active = true\n\n"+DefaultToken.Profile())
	})
	mux.HandleFunc("GET /ledger", func(w http.ResponseWriter, r *http.Request) {
		ledger := s.Ledger()
		if !r.URL.Query().Has("calls") {
			ledger.Calls = nil
		}
		_ = json.NewEncoder(w).Encode(ledger)
	})
	mux.Handle("POST /faults", clouds.AcceptFaults(s.SetFaults, `{"queued":["H100"]}`))
	mux.HandleFunc("POST /sandboxes/{id}/{status}", func(w http.ResponseWriter, r *http.Request) {
		clouds.Reject(w, s.End(r.PathValue("id"), Status(r.PathValue("status"))))
	})
	return mux
}
