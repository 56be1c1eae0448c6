package integration

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/clouds/memory"
)

func TestRunStartsResumesAndNeverAbandonsASandbox(t *testing.T) {
	w := parallel(t)
	tenant := w.tenant("edit")
	named := func(name string) *v1alpha1.Sandbox {
		return &v1alpha1.Sandbox{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: name}}
	}
	const key = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f me"
	public, private := filepath.Join(t.TempDir(), "id.pub"), filepath.Join(t.TempDir(), "id")
	w.Expect(os.WriteFile(public, []byte("\ufeff"+key+"\r\n"), 0o600)).To(Succeed())
	w.Expect(os.WriteFile(private, []byte("-----BEGIN OPENSSH PRIVATE KEY-----\nhush\n"), 0o600)).To(Succeed())

	w.Expect(tenant.nebula("run", "dev", "-d", "--pool", w.name, "--gpu", "l4:2", "--ssh-key", public)).To(And(
		HaveField("Status", 0), HaveField("Out", "dev\n"), HaveField("Err", And(ContainSubstring("for $3.95 an hour"), ContainSubstring("dev is Ready")))))
	dev := named("dev")
	w.Expect(w.now(dev)).To(HaveField("Spec.SSHKeys", ConsistOf(BeEquivalentTo(key))))
	w.Expect(w.billing()).To(ConsistOf(HaveField("Offer.InstanceType", "L4:2")))
	w.edit(dev, func() { dev.Spec.Suspend = true })
	w.await(dev, HaveField("Status.Phase", v1alpha1.SandboxSuspended))
	w.Expect(tenant.nebula("run", "dev", "-o", "yaml").Out).To(And(ContainSubstring("kind: Sandbox"), ContainSubstring("phase: Ready")))

	for args, words := range map[string]string{
		"dev --gpu H100":                   "--gpu cannot change it",
		"dev --rm":                         "only for a new one",
		"--pool nowhere":                   "NodePool nowhere does not exist",
		"--ssh-key " + private:             "is not a file of public keys",
		"--disk home":                      "NAME:SIZE:PATH",
		"--from nothing":                   "not found",
		"--pool " + w.name + " --ttl=-1h":  "must be a duration",
		"--pool " + w.name + " --cpu lots": "is not an amount",
	} {
		w.Expect(tenant.nebula(strings.Fields("run "+args)...)).To(And(failWith(words), HaveField("Err", Not(ContainSubstring("hush")))), args)
	}

	cloud.Set(w.first, memory.Faults{Queue: true})
	cloud.Set(w.second, memory.Faults{Queue: true})
	interrupted := func(name string, flags ...string) printed {
		ctx, interrupt := context.WithCancel(t.Context())
		defer interrupt()
		ended := make(chan printed, 1)
		go func() { ended <- tenant.until(ctx, "", append([]string{"run", name}, flags...)...) }()
		w.await(named(name), HaveField("Status.Phase", v1alpha1.SandboxProvisioning))
		interrupt()
		return <-ended
	}
	w.Expect(interrupted("dropped", "--pool", w.name)).To(failWith("Deleted Sandbox dropped"))
	w.Expect(tenant.nebula("run", "slow", "--pool", w.name, "--timeout=2s")).To(HaveField("Status", 1))
	var left v1alpha1.SandboxList
	w.Expect(admin.List(t.Context(), &left, client.InNamespace(w.name))).To(Succeed())
	w.Expect(left.Items).To(ConsistOf(HaveField("Name", "dev")))

	w.edit(dev, func() { dev.Spec.Suspend = true })
	w.await(dev, HaveField("Status.Phase", v1alpha1.SandboxSuspended))
	w.Expect(interrupted("dev")).To(And(failWith("Suspended Sandbox dev again"), HaveField("Err", Not(ContainSubstring("set spec.suspend")))))
	w.Expect(w.now(dev)).To(HaveField("Spec.Suspend", true))
	w.delete(dev)
}

func TestRunTakesAWarmSandbox(t *testing.T) {
	w := parallel(t)
	set := &v1alpha1.SandboxSet{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: "warm"}}
	set.Spec.Template.Spec.NodePoolRef = w.name
	w.create(set)
	defer func() {
		w.delete(set)
		w.Expect(admin.DeleteAllOf(t.Context(), &v1alpha1.Sandbox{}, client.InNamespace(w.name))).To(Succeed())
	}()
	tenant := w.tenant("edit")
	first, second := tenant.nebula("run", "--from", "warm", "--detach", "--ttl", "1h"), tenant.nebula("run", "--from", "warm", "--detach")
	w.Expect([]printed{first, second}).To(HaveEach(And(HaveField("Status", 0), HaveField("Out", HavePrefix("warm-")))))
	w.Expect(first.Out).NotTo(Equal(second.Out))

	taken := &v1alpha1.Sandbox{ObjectMeta: metav1.ObjectMeta{Namespace: w.name, Name: strings.TrimSpace(first.Out)}}
	w.Expect(w.now(taken)).To(And(HaveField("MemberOf()", ""), HaveField("Spec.TTL.Duration", BeNumerically(">=", time.Hour))))
}

func TestRunWaitsForTheDiskOfADeletedSandboxButNotForOneThatIsTooSmall(t *testing.T) {
	w := storing(parallel(t))
	tenant, disk := w.tenant("edit"), w.disk("data")
	pod, _ := w.running(mounting("data"))
	w.Expect(tenant.nebula("run", "dev", "--pool", w.name, "--disk", "data:20Gi:/work")).To(And(
		failWith("has 10Gi and cannot grow to 20Gi"), HaveField("Err", Not(ContainSubstring("Deleted")))))

	ended := make(chan printed, 1)
	go func() {
		ended <- tenant.nebula("run", "dev", "-d", "--pool", w.name, "--disk", "data:10Gi:/work", "--timeout=1m")
	}()
	w.await(disk, HaveField("Labels", HaveKeyWithValue(v1alpha1.LabelSandbox, "dev")))
	w.delete(pod)
	w.Expect(<-ended).To(HaveField("Status", 0))
}
