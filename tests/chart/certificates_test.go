package chart

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	rbacv1 "k8s.io/api/rbac/v1"
)

// clusterRules returns the manager's cluster-wide rules for one API group.
func (m manifest) clusterRules(group string) []rbacv1.PolicyRule {
	return slices.DeleteFunc(objects[rbacv1.ClusterRole](m, "ClusterRole")["nebula-manager"].Rules, func(rule rbacv1.PolicyRule) bool {
		return !slices.Contains(rule.APIGroups, group)
	})
}

func TestCertManagerTakesTheRightToInject(t *testing.T) {
	const group = "admissionregistration.k8s.io"
	mayUpdate := ContainElement(HaveField("Verbs", ContainElement("update")))
	own := render(t, set("certManager.issuerRef.name=unused"))
	own.Expect(own.clusterRules(group)).To(mayUpdate)
	own.Expect(own.Manifest).NotTo(ContainSubstring("cert-manager.io"))

	m := render(t, set("certManager.enabled=true"))
	m.Expect(m.clusterRules(group)).NotTo(mayUpdate)
	m.Expect(m.clusterRules(group)).To(HaveEach(HaveField("ResourceNames", HaveLen(1))))
	m.Expect(m.deployment()).To(Equal(own.deployment()), "a switch must restart nothing")
}

func TestAUsersIssuerReplacesTheSelfSignedOne(t *testing.T) {
	m := render(t, set("certManager.enabled=true,certManager.issuerRef.name=pki,certManager.issuerRef.kind=ClusterIssuer"))
	m.Expect(m.Manifest).To(MatchRegexp(`issuerRef:\s+name: "pki"\s+kind: "ClusterIssuer"\s+group: "cert-manager.io"`))
	m.Expect(m.Manifest).NotTo(ContainSubstring("selfSigned"))
}

func TestAClusterWithoutCertManagerIsToldSo(t *testing.T) {
	install := func(served ...string) error {
		_, err := template(t, loadChart(t), flags{set: []string{"certManager.enabled=true"}, apiVersions: served})
		return err
	}
	g := NewWithT(t)
	g.Expect(install("apps/v1/Deployment")).To(MatchError(ContainSubstring("install cert-manager and its CRDs first")))
	g.Expect(install("apps/v1/Deployment", "cert-manager.io/v1/Certificate")).To(Succeed())
}

func TestRequestingAndApprovingAreSeparateRights(t *testing.T) {
	const group, signer = "certificates.k8s.io", "beta.eks.amazonaws.com/app-serving"
	request := rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{"certificatesigningrequests"}, Verbs: []string{"create", "list", "watch"}}

	m := render(t, set("kubelet.certificate.selfApprove=true"))
	m.Expect(m.clusterRules(group)).To(BeEmpty())
	m.Expect(m.container().Args).NotTo(ContainElement(HavePrefix("--kubelet-certificate")))

	m = render(t, set("kubelet.certificate.request=true"))
	m.Expect(m.clusterRules(group)).To(ConsistOf(request))
	m.Expect(m.container().Args).To(ContainElement("--kubelet-certificate-signer=kubernetes.io/kubelet-serving"))
	m.Expect(m.container().Args).NotTo(ContainElement(ContainSubstring("approve")))

	m = render(t, set("kubelet.certificate.request=true,kubelet.certificate.selfApprove=true,kubelet.certificate.signerName="+signer))
	m.Expect(m.clusterRules(group)).To(ConsistOf(request,
		rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{"certificatesigningrequests/approval"}, Verbs: []string{"update"}},
		rbacv1.PolicyRule{APIGroups: []string{group}, Resources: []string{"signers"}, ResourceNames: []string{signer}, Verbs: []string{"approve"}}))
	m.Expect(m.container().Args).To(ContainElements("--kubelet-certificate-signer="+signer, "--kubelet-certificate-self-approve=true"))
}

func TestBadCertificateValuesAreRefusedByName(t *testing.T) {
	for assignments, want := range map[string]string{
		"certManager.enabled=true,certManager.issuerRef.kind=ClusterIssuer": "certManager.issuerRef.name is empty",
		"certManager.issuerRef.namespace=other":                             "'namespace' not allowed",
		"kubelet.certificate.signerName=kubelet-serving":                    "/kubelet/certificate/signerName",
		"kubelet.certificate.signerName=kubernetes.io/*":                    "/kubelet/certificate/signerName",
	} {
		_, err := template(t, loadChart(t), set(assignments))
		NewWithT(t).Expect(err).To(MatchError(ContainSubstring(want)))
	}
}
