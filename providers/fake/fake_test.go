package fake

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	clientfake "sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/providertest"
	"github.com/nebula/nebula/tests/testenv"
)

func newSuite(driver Driver) (providertest.Suite, client.Client) {
	home := clientfake.NewClientBuilder().WithScheme(testenv.Scheme()).Build()
	return providertest.Suite{
		Driver:   driver,
		Config:   providers.Config{Settings: providers.Settings{providers.SettingEnabled: []byte("True\n")}, Home: home},
		Image:    "example.com/any",
		Patience: 30 * time.Second,
		Quiet:    200 * time.Millisecond,
		Record: func(t *testing.T, w *providertest.Workload, status providers.Status) {
			pod := w.Request.Pod.DeepCopy()
			pod.Status = corev1.PodStatus{Phase: status.Phase, InitContainerStatuses: status.InitContainers, ContainerStatuses: status.Containers}
			for _, obj := range []client.Object{pod, claimFor(w.Ref, pod)} {
				NewWithT(t).Expect(client.IgnoreNotFound(home.Delete(t.Context(), obj))).To(Succeed())
				NewWithT(t).Expect(home.Create(t.Context(), obj)).To(Succeed())
			}
		},
		Refusals: []providertest.Refusal{
			{Name: "sold out", Change: func(req *providers.LaunchRequest) { req.Offer.Region = RegionSoldOut }, Want: providers.ErrNoCapacity},
			{Name: "unknown region", Change: func(req *providers.LaunchRequest) { req.Offer.Region = "moon" }, Want: providers.ErrInvalidRequest},
		},
	}, home
}

func claimFor(ref providers.Ref, pod *corev1.Pod) *v1alpha1.NodeClaim {
	return &v1alpha1.NodeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: string(ref.Key.Claim), UID: ref.Key.Claim},
		Spec: v1alpha1.NodeClaimSpec{
			PodRef:  v1alpha1.PodReference{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID},
			Attempt: ref.Key.Attempt,
			Target:  v1alpha1.Target{Provider: Name, Region: ref.Region},
		},
		Status: v1alpha1.NodeClaimStatus{InstanceID: ref.ID},
	}
}

// simulate starts a Pod whose time passes only when the returned clock is stepped.
func simulate(t *testing.T, policy corev1.RestartPolicy, env ...providers.EnvVar) (*providertest.Rig, *providertest.Workload, *clocktesting.FakeClock) {
	clock := clocktesting.NewFakeClock(time.Now().Truncate(time.Second))
	suite, _ := newSuite(Driver{Clock: clock})
	r := suite.NewRig(t)
	pod := r.Pod("")
	pod.Spec.RestartPolicy = policy
	pod.Spec.InitContainers = []corev1.Container{{Name: "init"}, {Name: "sidecar", RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	return r, r.Start(pod, providers.Inputs{Env: map[string][]providers.EnvVar{providertest.Container: env}}), clock
}

func runFor(value string) providers.EnvVar { return providers.EnvVar{Name: EnvRunFor, Value: value} }
func exitCode(value string) providers.EnvVar {
	return providers.EnvVar{Name: EnvExitCode, Value: value}
}

func TestContract(t *testing.T) {
	suite, _ := newSuite(Driver{})
	suite.Run(t)
}

func TestOffers(t *testing.T) {
	g := NewWithT(t)
	p := &provider{}
	offer := func(region, group string, tier v1alpha1.CapacityType, cents providers.Price) providers.Offer {
		return providers.Offer{
			Region: region, Group: group, ByNameOnly: group == "", CapacityType: tier, InstanceType: "h100-x5", Price: cents * cent,
		}
	}
	g.Expect(p.Offers(providers.Needs{Accelerator: "H100", GPUs: 5})).To(ConsistOf(
		offer("us-east", "us", v1alpha1.CapacityOnDemand, 2000), offer("us-east", "us", v1alpha1.CapacitySpot, 800),
		offer("eu-west", "eu", v1alpha1.CapacityOnDemand, 2200), offer("eu-west", "eu", v1alpha1.CapacitySpot, 880),
		offer("sold-out", "", v1alpha1.CapacityOnDemand, 1800), offer("sold-out", "", v1alpha1.CapacitySpot, 720),
	))
	var shapes []string
	for _, gpu := range []string{"T4", "L4", "A100-80GB", "H100"} {
		shape := p.Offers(providers.Needs{Accelerator: gpu, GPUs: 1})[0].InstanceType
		g.Expect(shapes).NotTo(ContainElement(shape), "a shortage of one type must not block another")
		shapes = append(shapes, shape)
		g.Expect(p.Offers(providers.Needs{Accelerator: gpu, GPUs: 8})).To(HaveLen(6), gpu)
		g.Expect(p.Offers(providers.Needs{Accelerator: gpu, GPUs: 9})).To(BeEmpty(), gpu)
	}
}

func TestContainersEndAsAskedEvenAcrossARestart(t *testing.T) {
	type env = []providers.EnvVar
	for name, tc := range map[string]struct {
		policy   corev1.RestartPolicy
		env      env
		after    time.Duration
		phase    corev1.PodPhase
		code     int32
		restarts int32
	}{
		"unasked, a Pod runs for ever":   {corev1.RestartPolicyNever, nil, 1000 * time.Hour, corev1.PodRunning, -1, 0},
		"it runs until its time":         {corev1.RestartPolicyNever, env{runFor("1m")}, 59 * time.Second, corev1.PodRunning, -1, 0},
		"then it succeeds":               {corev1.RestartPolicyNever, env{runFor(" 60\n")}, time.Minute, corev1.PodSucceeded, 0, 0},
		"an exit code alone ends it":     {corev1.RestartPolicyNever, env{exitCode("3")}, time.Second, corev1.PodFailed, 3, 0},
		"OnFailure lets success be":      {corev1.RestartPolicyOnFailure, env{exitCode("0")}, time.Hour, corev1.PodSucceeded, 0, 0},
		"OnFailure restarts at once":     {corev1.RestartPolicyOnFailure, env{exitCode("1")}, time.Second, corev1.PodRunning, -1, 1},
		"Always restarts with a backoff": {corev1.RestartPolicyAlways, env{runFor("1S")}, 40 * time.Second, corev1.PodRunning, -1, 3},
	} {
		t.Run(name, func(t *testing.T) {
			r, w, clock := simulate(t, tc.policy, tc.env...)
			w.Restart()
			clock.Step(tc.after)
			status, err := w.Status()
			r.Expect(err).NotTo(HaveOccurred())
			r.Expect(status.Phase).To(Equal(tc.phase))
			r.Expect(status.Interrupted).To(BeFalse())
			r.Expect(providertest.ExitCode(status)).To(Equal(tc.code))
			r.Expect(status.Containers[0].RestartCount).To(Equal(tc.restarts))
			r.Expect(status.InitContainers[0].State.Terminated).To(HaveField("Reason", "Completed"))
			r.Expect(status.InitContainers[1].State.Running == nil).To(Equal(status.Finished()), "a sidecar ends with its Pod")

			w.Restart()
			r.Expect(w.Status()).To(BeComparableTo(status))
		})
	}
}

func TestAnEndingIsAnnounced(t *testing.T) {
	r, w, clock := simulate(t, corev1.RestartPolicyNever, runFor("1m"))
	r.Eventually(clock.HasWaiters).Should(BeTrue())
	before := r.Events(providers.WorkloadChanged, w.Ref.Key)
	clock.Step(time.Minute)
	r.Eventually(r.Events).WithArguments(providers.WorkloadChanged, w.Ref.Key).Should(BeNumerically(">", before))
}

func TestStopBetweenRestartsKeepsTheLastExitCode(t *testing.T) {
	r, w, clock := simulate(t, corev1.RestartPolicyAlways, exitCode("9"))
	clock.Step(5 * time.Second)
	r.Expect(r.Provider.Stop(t.Context(), w.Ref, 0)).To(Succeed())
	w.Restart()
	clock.Step(time.Hour)
	r.Expect(w.Status()).To(And(HaveField("Interrupted", true), WithTransform(providertest.ExitCode, BeEquivalentTo(9))))
}

func TestABadScriptIsRefusedByName(t *testing.T) {
	suite, _ := newSuite(Driver{})
	r := suite.NewRig(t)
	w := r.Hold(r.Pod(""))
	for _, v := range []providers.EnvVar{runFor("soon"), runFor("-1s"), runFor("NaN"), exitCode("256"), exitCode("-1")} {
		err := r.Provider.Start(t.Context(), w.Ref, w.Request.Pod, providers.Inputs{Env: map[string][]providers.EnvVar{providertest.Container: {v}}})
		r.Expect(err).To(And(MatchError(providers.ErrInvalidRequest), MatchError(ContainSubstring(v.Name))), v.Value)
	}
}

func TestOnlyClaimsThatHoldAnInstanceAreRestored(t *testing.T) {
	answered := func(result v1alpha1.AttemptResult) func(*v1alpha1.NodeClaim) {
		return func(c *v1alpha1.NodeClaim) {
			c.Status = v1alpha1.NodeClaimStatus{Attempts: []v1alpha1.Attempt{{Number: 1, Result: result}}}
		}
	}
	for name, tc := range map[string]struct {
		change func(*v1alpha1.NodeClaim)
		want   int
	}{
		"has an ID":        {func(*v1alpha1.NodeClaim) {}, 1},
		"answered Held":    {answered(v1alpha1.AttemptHeld), 1},
		"terminating":      {func(c *v1alpha1.NodeClaim) { c.Status.Phase = v1alpha1.ClaimTerminating }, 1},
		"refused":          {answered(v1alpha1.AttemptNoCapacity), 0},
		"not yet launched": {func(c *v1alpha1.NodeClaim) { c.Status.InstanceID = "" }, 0},
		"terminated":       {func(c *v1alpha1.NodeClaim) { c.Status.Phase = v1alpha1.ClaimTerminated }, 0},
		"another provider": {func(c *v1alpha1.NodeClaim) { c.Spec.Provider = "aws" }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			suite, home := newSuite(Driver{})
			r := suite.NewRig(t)
			key := r.Key()
			claim := claimFor(providers.Ref{Key: key, Region: RegionUS, ID: instanceID(key)}, r.Pod(""))
			tc.change(claim)
			r.Expect(home.Create(t.Context(), claim)).To(Succeed())
			r.Open()
			r.Expect(r.Provider.List(t.Context())).To(HaveLen(tc.want))
		})
	}
}

func TestStreamsSayThatNothingRan(t *testing.T) {
	r, w, _ := simulate(t, corev1.RestartPolicyNever)
	r.Expect(w.Logs(corev1.PodLogOptions{})).To(Equal(notice + "\n"))
	r.Expect(w.Logs(corev1.PodLogOptions{TailLines: ptr.To[int64](0)})).To(BeEmpty())
	r.Expect(w.Logs(corev1.PodLogOptions{Follow: true, LimitBytes: ptr.To[int64](7)})).To(Equal("nothing"))
	out, err := w.Shell("true")
	r.Expect(out).To(Equal(notice + "\n"))
	r.Expect(err).To(HaveField("Code", exitCannotRun))
	_, err = r.Provider.Dial(t.Context(), w.Ref, 80)
	r.Expect(err).To(MatchError(ContainSubstring(notice)))
}

func TestAFollowedLogEndsWithTheContainer(t *testing.T) {
	r, w, _ := simulate(t, corev1.RestartPolicyNever)
	logs := make(chan string, 1)
	go func() {
		text, _ := w.Logs(corev1.PodLogOptions{Follow: true})
		logs <- text
	}()
	r.Consistently(logs).ShouldNot(Receive())
	r.Expect(r.Provider.Stop(t.Context(), w.Ref, 0)).To(Succeed())
	r.Eventually(logs).Should(Receive(Equal(notice + "\n")))
	r.Expect(w.Status()).To(WithTransform(providertest.ExitCode, BeEquivalentTo(143)))
}

func FuzzAScriptSurvivesItsContainerID(f *testing.F) {
	f.Add("90", "1")
	f.Add("1.5ms", "")
	f.Add("", "")
	f.Fuzz(func(t *testing.T, runFor, exitCode string) {
		want, _ := parseScript(runFor, exitCode)
		if got, ok := scriptFromID(want.containerID("instance", "main")); !ok || got != want {
			t.Errorf("got %+v, %t; want %+v", got, ok, want)
		}
	})
}
