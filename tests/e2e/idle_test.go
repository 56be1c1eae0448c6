//go:build e2e

package e2e

import (
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
)

// detach starts a script in a Sandbox that outlives the session.
func (u *tenant) detach(sandbox *v1alpha1.Sandbox, script string) {
	u.t.Helper()
	u.must("exec", sandbox.Name, "--", "sh", "-c", `setsid sh -c "$0" </dev/null >/dev/null 2>&1 &`, script)
}

// webSandbox returns a Ready Sandbox with a web server on its port, and its Service's address.
func (u *tenant) webSandbox() (*v1alpha1.Sandbox, string) {
	u.t.Helper()
	sandbox, service := u.sandbox("dev"), &corev1.Service{ObjectMeta: u.meta("dev")}
	sandbox.Spec.Ports = []v1alpha1.SandboxPort{{Port: 8080}}
	u.create(sandbox)
	u.awaitSandbox(sandbox, v1alpha1.SandboxReady)
	u.detach(sandbox, "mkdir /tmp/www; echo hello >/tmp/www/index.html; exec httpd -f -p 8080 -h /tmp/www")
	u.await(service, func(Gomega) {})
	return sandbox, net.JoinHostPort(service.Spec.ClusterIP, "8080")
}

func (u *tenant) awaitIdle(sandbox *v1alpha1.Sandbox) {
	u.t.Helper()
	u.awaitSandbox(sandbox, v1alpha1.SandboxSuspended)
	u.Expect(meta.FindStatusCondition(sandbox.Status.Conditions, v1alpha1.ConditionReady)).To(HaveField("Reason", v1alpha1.ReasonIdle))
	u.awaitRelease()
}

func TestASandboxServesOnItsPortsAndIsSuspendedWhenIdle(t *testing.T) {
	onEachProvider(t, func(u *tenant) {
		sandbox, address := u.webSandbox()
		caller := onRealNode(u.pod("caller", "until timeout 5 wget -qO- http://"+address+" | grep hello; do sleep 0.3; done"))
		u.create(caller)
		u.awaitEnd(caller, corev1.PodSucceeded)
		u.patch(sandbox, `{"spec":{"idleTimeout":"1s"}}`)
		u.awaitIdle(sandbox)
	})
}

func TestSoakASandboxInUseIsNotSuspended(t *testing.T) {
	const timeout = 6 * time.Second
	onEachProvider(t, func(u *tenant) {
		sandbox, address := u.webSandbox()
		// Each use begins before the timeout is set, and lasts for some multiples of it.
		staysReady := func(use string) {
			u.t.Helper()
			u.patch(sandbox, fmt.Sprintf(`{"spec":{"idleTimeout":%q}}`, timeout))
			u.Consistently(func() (bool, error) {
				err := home.Get(u.ctx, client.ObjectKeyFromObject(sandbox), sandbox)
				return sandbox.Spec.Suspend, err
			}, 3*timeout, time.Second).Should(BeFalse(), "with %s", use)
			u.patch(sandbox, `{"spec":{"idleTimeout":null}}`)
		}
		// inside runs a script in the Sandbox, and outside on a real node, until the function that they return is called.
		inside := func(script string) func() {
			u.detach(sandbox, "echo $$ >/tmp/pid; "+script)
			return func() { u.must("exec", "dev", "--", "sh", "-c", "kill $(cat /tmp/pid)") }
		}
		outside := func(name, script string) func() {
			pod := u.start(onRealNode(u.pod(name, "until timeout 5 wget -qO- http://"+address+"; do sleep 0.3; done; "+script)))
			u.Eventually(u.try).WithArguments("logs", name).Should(ContainSubstring("hello"))
			return func() { u.must("delete", "pod", pod.Name, "--grace-period=1") }
		}

		printed, ended := u.background("exec", "dev", "--", "sh", "-c", "echo in; until [ -e /tmp/leave ]; do sleep 2; done")
		u.Eventually(printed).Should(gbytes.Say("in"))
		staysReady("a session")
		u.must("exec", "dev", "--", "touch", "/tmp/leave")
		u.Eventually(ended).Should(Receive())

		stop := inside("while :; do :; done")
		staysReady("compute")
		stop()

		stop = outside("requests", "while sleep 1; do wget -qO- http://"+address+"; done")
		staysReady("short requests")
		stop()

		stop = outside("silent", "sleep 3600 | nc "+strings.Replace(address, ":", " ", 1))
		staysReady("a silent connection")
		stop()

		u.Expect(u.events(sandbox)).NotTo(ContainElement(HavePrefix("ActivityUnknown")))
		u.patch(sandbox, fmt.Sprintf(`{"spec":{"idleTimeout":%q}}`, timeout))
		u.awaitIdle(sandbox)
		u.patch(sandbox, `{"spec":{"suspend":false,"idleTimeout":null}}`)
		u.awaitSandbox(sandbox, v1alpha1.SandboxReady)
		u.Expect(u.provider.Launched(u.namespace)).To(HaveLen(2))
	})
}
