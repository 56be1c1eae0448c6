package kubeletapi

import (
	"fmt"
	"net/http"

	"github.com/go-logr/logr"
	authzv1 "k8s.io/api/authorization/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Guarded lends the kubelet API's checks to a read-only handler behind TLS. A caller needs the verb
// get on the request's path, as a non-resource URL. The client must not be cached.
func Guarded(c client.Client, log logr.Logger, next http.Handler) http.Handler {
	g := newGuard(c, reviewTTL)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		caller, err := g.authenticate(r)
		if err == nil {
			err = g.review(r.Context(), caller, fmt.Sprintf("verb=get, path=%s", r.URL.Path), authzv1.SubjectAccessReviewSpec{
				NonResourceAttributes: &authzv1.NonResourceAttributes{Verb: "get", Path: r.URL.Path},
			})
		}
		if err == nil {
			next.ServeHTTP(w, r)
		}
		reply(log, w, r, err)
	})
}
