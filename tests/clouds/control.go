package clouds

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"time"
)

// ServeControl serves a stand-in's control API until ctx ends.
func ServeControl(ctx context.Context, address string, api http.Handler) error {
	server := &http.Server{Addr: address, Handler: api, ReadHeaderTimeout: time.Minute}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	log.Printf("serving the control API at http://%s", address)
	if err := server.ListenAndServe(); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// AcceptFaults hands set the faults in a request's body. It refuses an unknown field, and shows the example.
func AcceptFaults[F any](set func(F), example string) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var faults F
		decoder := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<20))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&faults); err != nil {
			Reject(w, fmt.Errorf("want faults as JSON, such as %s, or {} for none: %w", example, err))
			return
		}
		set(faults)
	}
}

// Reject answers a request to a control API with an error, if there is one.
func Reject(w http.ResponseWriter, err error) {
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}
