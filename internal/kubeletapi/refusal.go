package kubeletapi

import (
	"errors"
	"io"
	"net/http"

	"github.com/go-logr/logr"
)

// refusal is an error that is the caller's to mend.
type refusal struct {
	code    int
	message string
}

func (e refusal) Error() string { return e.message }

func badRequest(message string) error { return refusal{http.StatusBadRequest, message} }

// reply sends err, if there is one. The API server hands the text to the user as it is.
func reply(log logr.Logger, w http.ResponseWriter, r *http.Request, err error) {
	if err == nil {
		return
	}
	code := http.StatusInternalServerError
	if refused, ok := errors.AsType[refusal](err); ok {
		code = refused.code
	} else if r.Context().Err() == nil {
		log.Error(err, "serving a request", "path", r.URL.Path)
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.WriteHeader(code)
	_, _ = io.WriteString(w, err.Error())
}
