package kubeletapi

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	authnv1 "k8s.io/api/authentication/v1"
	authzv1 "k8s.io/api/authorization/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// reviewTTL is how long an answer of the API server is reused, and so how late a revocation is seen.
	reviewTTL = 10 * time.Second
	// maxAnswers bounds the memory that callers with made-up tokens can take.
	maxAnswers = 1024
	// everyNode is the name to authorize when a request concerns no one node.
	everyNode = ""
)

var (
	clientCAKey        = client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "extension-apiserver-authentication"}
	errUnauthenticated = refusal{http.StatusUnauthorized, "Unauthorized"}
)

// +kubebuilder:rbac:groups=authentication.k8s.io,resources=tokenreviews,verbs=create
// +kubebuilder:rbac:groups=authorization.k8s.io,resources=subjectaccessreviews,verbs=create
// +kubebuilder:rbac:groups="",resources=configmaps,resourceNames=extension-apiserver-authentication,verbs=get

// guard leaves authentication and authorization to the cluster, as a kubelet in webhook mode does.
// A nil guard lets everyone in.
type guard struct {
	client  client.Client
	ttl     time.Duration
	answers *cache.LRUExpireCache
}

func newGuard(c client.Client, ttl time.Duration) *guard {
	return &guard{client: c, ttl: ttl, answers: cache.NewLRUExpireCache(maxAnswers)}
}

// remember returns a recent answer to a question, or asks. An error is not an answer.
func remember[T any](g *guard, question string, ask func() (T, error)) (T, error) {
	key := sha256.Sum256([]byte(question))
	if known, ok := g.answers.Get(key); ok {
		if answer, ok := known.(T); ok {
			return answer, nil
		}
	}
	answer, err := ask()
	if err == nil {
		g.answers.Add(key, answer, g.ttl)
	}
	return answer, err
}

// authenticate names the caller by its certificate or, failing that, its bearer token.
func (g *guard) authenticate(r *http.Request) (authnv1.UserInfo, error) {
	if g == nil {
		return authnv1.UserInfo{}, nil
	}
	caller, err := g.byCertificate(r.Context(), r.TLS.PeerCertificates)
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); err != nil && token != "" && strings.EqualFold(scheme, "Bearer") {
		return g.byToken(r.Context(), token)
	}
	return caller, err
}

func (g *guard) byCertificate(ctx context.Context, chain []*x509.Certificate) (authnv1.UserInfo, error) {
	if len(chain) == 0 {
		return authnv1.UserInfo{}, errUnauthenticated
	}
	roots, err := remember(g, "client CA", func() (*x509.CertPool, error) {
		// With no CA the pool is empty and trusts no one. A nil pool would trust the system's roots.
		published, roots := &corev1.ConfigMap{}, x509.NewCertPool()
		err := g.client.Get(ctx, clientCAKey, published)
		roots.AppendCertsFromPEM([]byte(published.Data["client-ca-file"]))
		return roots, client.IgnoreNotFound(err)
	})
	if err != nil {
		return authnv1.UserInfo{}, fmt.Errorf("reading the cluster's client CA: %w", err)
	}

	leaf, intermediates := chain[0], x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	_, err = leaf.Verify(x509.VerifyOptions{
		Roots: roots, Intermediates: intermediates, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	})
	if err != nil || leaf.Subject.CommonName == "" {
		return authnv1.UserInfo{}, errUnauthenticated
	}
	return authnv1.UserInfo{
		Username: leaf.Subject.CommonName,
		Groups:   slices.Concat(leaf.Subject.Organization, []string{"system:authenticated"}),
	}, nil
}

func (g *guard) byToken(ctx context.Context, token string) (authnv1.UserInfo, error) {
	status, err := remember(g, "token "+token, func() (authnv1.TokenReviewStatus, error) {
		review := &authnv1.TokenReview{Spec: authnv1.TokenReviewSpec{Token: token}}
		err := g.client.Create(ctx, review)
		return review.Status, err
	})
	switch {
	case err != nil:
		return authnv1.UserInfo{}, fmt.Errorf("reviewing the caller's token: %w", err)
	case !status.Authenticated:
		return authnv1.UserInfo{}, errUnauthenticated
	}
	return status.User, nil
}

// authorize checks the caller's right to a subresource of a node. A refusal does not name the node, which would
// tell the caller that the Pod exists.
func (g *guard) authorize(ctx context.Context, caller authnv1.UserInfo, verb, subresource, node string) error {
	if g == nil {
		return nil
	}
	return g.review(ctx, caller, fmt.Sprintf("verb=%s, resource=nodes, subresource=%s", verb, subresource), authzv1.SubjectAccessReviewSpec{
		ResourceAttributes: &authzv1.ResourceAttributes{Verb: verb, Version: "v1", Resource: "nodes", Subresource: subresource, Name: node},
	})
}

// review asks whether the caller may do what spec says. what describes it in a refusal.
func (g *guard) review(ctx context.Context, caller authnv1.UserInfo, what string, spec authzv1.SubjectAccessReviewSpec) error {
	spec.User, spec.UID, spec.Groups, spec.Extra = caller.Username, caller.UID, caller.Groups, map[string]authzv1.ExtraValue{}
	review := &authzv1.SubjectAccessReview{Spec: spec}
	for key, values := range caller.Extra {
		review.Spec.Extra[key] = authzv1.ExtraValue(values)
	}
	question, err := review.Spec.Marshal()
	if err != nil {
		return fmt.Errorf("encoding the caller's identity: %w", err)
	}
	allowed, err := remember(g, "access "+string(question), func() (bool, error) {
		err := g.client.Create(ctx, review)
		return review.Status.Allowed, err
	})
	switch {
	case err != nil:
		return fmt.Errorf("reviewing the caller's access: %w", err)
	case !allowed:
		return refusal{http.StatusForbidden, fmt.Sprintf("Forbidden (user=%s, %s)", caller.Username, what)}
	}
	return nil
}
