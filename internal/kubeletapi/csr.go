package kubeletapi

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-logr/logr"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	certificatesclient "k8s.io/client-go/kubernetes/typed/certificates/v1"
)

// csrClient sees each CertificateSigningRequest that client-go's certificate manager creates. Approving
// it there, rather than from a watch, means that nobody else's request can pass for ours.
//
// The chart grants these rights only when its values ask for a signed certificate, so they have no markers.
type csrClient struct {
	certificatesclient.CertificateSigningRequestInterface
	signing Signing
	// renewing is set while an earlier certificate is still valid.
	renewing bool
	log      logr.Logger
}

func (r csrClient) Create(ctx context.Context, request *certificatesv1.CertificateSigningRequest, options metav1.CreateOptions) (
	*certificatesv1.CertificateSigningRequest, error,
) {
	request.GenerateName = cmp.Or(r.signing.PodName, "nebula") + "-"
	request.Labels = map[string]string{"app.kubernetes.io/managed-by": "nebula"}
	request, err := r.CertificateSigningRequestInterface.Create(ctx, request, options)
	if err != nil {
		return nil, err
	}

	message := "the kubelet API's certificate is self-signed until its request is signed"
	if r.renewing {
		message = "renewing the kubelet API's certificate"
	}
	log := r.log.WithValues("request", request.Name, "signer", r.signing.Signer)
	if !r.signing.SelfApprove {
		log.Info(message, "waitingFor", "kubectl certificate approve "+request.Name)
		return request, nil
	}
	log.Info(message, "waitingFor", "the signer")
	request.Status.Conditions = append(request.Status.Conditions, certificatesv1.CertificateSigningRequestCondition{
		Type: certificatesv1.CertificateApproved, Status: corev1.ConditionTrue,
		Reason: "NebulaSelfApproved", Message: "The replica that made this request approved it",
	})
	if _, err := r.UpdateApproval(ctx, request.Name, request, metav1.UpdateOptions{}); err != nil {
		return nil, fmt.Errorf("approving %s: %w", request.Name, err)
	}
	return request, nil
}

// requester and requesterV1 put a csrClient inside a clientset, which is all that the certificate manager takes.
type requester struct {
	kubernetes.Interface
	requests csrClient
}

func (r requester) CertificatesV1() certificatesclient.CertificatesV1Interface {
	return requesterV1{r.Interface.CertificatesV1(), r.requests}
}

type requesterV1 struct {
	certificatesclient.CertificatesV1Interface
	requests csrClient
}

func (r requesterV1) CertificateSigningRequests() certificatesclient.CertificateSigningRequestInterface {
	return r.requests
}
