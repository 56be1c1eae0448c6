package ec2

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/nebula/nebula/tests/clouds"
)

// Control returns the API through which other processes read the ledger and inject faults.
func (s *Server) Control() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /values.yaml", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = fmt.Fprintf(w, "providers:\n  aws:\n    endpoint: %s\nextraEnv:\n  - {name: AWS_EC2_METADATA_DISABLED, value: \"true\"}\n", s.url)
	})
	mux.HandleFunc("GET /credentials", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, DefaultKey.Profile("default")+"\n"+OtherKey.Profile("other"))
	})
	mux.HandleFunc("GET /ledger", func(w http.ResponseWriter, r *http.Request) {
		ledger := s.Ledger()
		if !r.URL.Query().Has("calls") {
			ledger.Calls = nil
		}
		_ = json.NewEncoder(w).Encode(ledger)
	})
	mux.Handle("POST /faults", clouds.AcceptFaults(s.SetFaults, `{"shortages":[{"type":"g5.xlarge"}]}`))
	mux.HandleFunc("POST /instances/{id}/interrupt", func(w http.ResponseWriter, r *http.Request) {
		notice, err := time.ParseDuration(cmp.Or(r.URL.Query().Get("notice"), "2m"))
		if err == nil {
			err = s.Interrupt(r.PathValue("id"), notice)
		}
		clouds.Reject(w, err)
	})
	mux.HandleFunc("POST /instances/{id}/fail", func(w http.ResponseWriter, r *http.Request) {
		clouds.Reject(w, s.End(r.PathValue("id"), ReasonFailed))
	})
	mux.HandleFunc("GET /instances/{id}/console", func(w http.ResponseWriter, r *http.Request) {
		output, err := s.Console(r.PathValue("id"))
		clouds.Reject(w, err)
		_, _ = io.WriteString(w, output)
	})
	return mux
}
