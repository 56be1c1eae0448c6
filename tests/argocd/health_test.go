package argocd

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/tests/testenv"
)

const (
	noStatus    = "null"
	unseenPool  = "Waiting for Nebula to check the pool's providers"
	unsyncedApp = "Waiting for the Application to be synced and healthy"
)

// states are each kind's statuses in YAML, of an object in its second generation.
var states = map[string]map[string]Verdict{
	"NodePool": {
		noStatus:               {Progressing, unseenPool},
		"{placed: {modal: 1}}": {Progressing, unseenPool},
		`{conditions: [{type: Ready, status: "True", observedGeneration: 1, message: old}]}`:       {Progressing, unseenPool},
		`{conditions: [{type: Ready, status: "False", observedGeneration: 1, message: old}]}`:      {Progressing, unseenPool},
		`{conditions: [{type: Ready, status: "True", observedGeneration: 2, message: fine}]}`:      {Healthy, "fine"},
		`{conditions: [{type: Ready, status: "False", observedGeneration: 2, message: no modal}]}`: {Degraded, "no modal"},
		`{conditions: [{type: BillingLimited, status: "True", observedGeneration: 2, message: limit},
		  {type: Ready, status: "True", observedGeneration: 2, message: fine}]}`: {Degraded, "limit"},
	},
	"Queue": {
		noStatus: {Progressing, "Waiting for Nebula to see the queue"},
		`{conditions: [{type: Ready, status: "True", reason: Open, observedGeneration: 1}]}`:                   {Progressing, "Waiting for Nebula to see the queue"},
		`{conditions: [{type: Ready, status: "True", reason: Open, observedGeneration: 2, message: open}]}`:    {Healthy, "open"},
		`{conditions: [{type: Ready, status: "False", reason: Closed, observedGeneration: 2, message: shut}]}`: {Healthy, "shut"},
		`{conditions: [{type: Ready, status: "False", reason: Other, observedGeneration: 2, message: why}]}`:   {Degraded, "why"},
		`{conditions: [{type: BudgetExhausted, status: "True", observedGeneration: 2, message: spent},
		  {type: Ready, status: "True", reason: Open, observedGeneration: 2, message: open}]}`: {Healthy, "spent"},
	},
	"NodeClaim": {
		noStatus:                                  {Progressing, "Provisioning"},
		"{phase: Provisioning, message: queued}":  {Progressing, "queued"},
		"{phase: Bound}":                          {Healthy, "Bound"},
		"{phase: Terminating}":                    {Progressing, "Terminating"},
		"{phase: Terminated, message: preempted}": {Healthy, "preempted"},
	},
	"Sandbox": {
		noStatus: {Progressing, "Waiting for Nebula to see the Sandbox"},
		sandbox(v1alpha1.SandboxPending, v1alpha1.ReasonNoOffer, 2):           {Progressing, "why"},
		sandbox(v1alpha1.SandboxPending, v1alpha1.ReasonInvalidPod, 2):        {Degraded, "why"},
		sandbox(v1alpha1.SandboxProvisioning, v1alpha1.ReasonProvisioning, 2): {Progressing, "why"},
		sandbox(v1alpha1.SandboxInitializing, v1alpha1.ReasonPodNotReady, 2):  {Progressing, "why"},
		sandbox(v1alpha1.SandboxReady, v1alpha1.ReasonRunning, 1):             {Progressing, "why"},
		sandbox(v1alpha1.SandboxReady, v1alpha1.ReasonRunning, 2):             {Healthy, "why"},
		sandbox(v1alpha1.SandboxFailed, v1alpha1.ReasonPodEnded, 1):           {Degraded, "why"},
		sandbox(v1alpha1.SandboxExpired, v1alpha1.ReasonExpired, 1):           {Healthy, "why"},
		sandbox(v1alpha1.SandboxSuspending, v1alpha1.ReasonIdle, 2):           {Progressing, "why"},
		sandbox(v1alpha1.SandboxSuspended, v1alpha1.ReasonIdle, 1):            {Progressing, "why"},
		sandbox(v1alpha1.SandboxSuspended, v1alpha1.ReasonIdle, 2):            {Healthy, "why"},
		`{phase: Ready, conditions: [{type: Exposed, status: "False", observedGeneration: 2, message: taken},
		  {type: Ready, observedGeneration: 2, message: fine}]}`: {Degraded, "taken"},
	},
	"SandboxSet": {
		noStatus:                               {Progressing, "Waiting for Nebula to see the set"},
		set(v1alpha1.ReasonMembersReady, 1):    {Progressing, "Waiting for Nebula to see the set"},
		set(v1alpha1.ReasonMembersReady, 2):    {Healthy, "why"},
		set(v1alpha1.ReasonMembersStarting, 2): {Progressing, "why"},
		set(v1alpha1.ReasonBackOff, 2):         {Degraded, "why"},
		set(v1alpha1.ReasonRefused, 2):         {Degraded, "why"},
	},
	"Disk": {
		noStatus:                          {Progressing, "Waiting for Nebula to see the Disk"},
		"{phase: Pending}":                {Healthy, "Pending"},
		"{phase: Provisioning}":           {Progressing, "Provisioning"},
		"{phase: Bound}":                  {Healthy, "Bound"},
		"{phase: Lost, message: deleted}": {Degraded, "deleted"},
	},
	"Review":        review,
	"ClusterReview": review,
	"InstanceGroup": {
		noStatus: {Progressing, "Waiting for Nebula to see the group"},
		group(v1alpha1.GroupReady, v1alpha1.ReasonNodesReady, 1):        {Progressing, "Waiting for Nebula to see the group"},
		group(v1alpha1.GroupReady, v1alpha1.ReasonNodesReady, 2):        {Healthy, "why"},
		group(v1alpha1.GroupModifying, v1alpha1.ReasonUpgrading, 2):     {Progressing, "why"},
		group(v1alpha1.GroupModifying, v1alpha1.ReasonUpgradePaused, 2): {Suspended, "why"},
		group(v1alpha1.GroupError, v1alpha1.ReasonNodesNotJoining, 2):   {Degraded, "why"},
	},
	"Application": {
		noStatus: {Progressing, unsyncedApp},
		"{sync: {status: OutOfSync}, health: {status: Missing}}":                 {Progressing, unsyncedApp},
		"{sync: {status: OutOfSync}, health: {status: Healthy}}":                 {Progressing, unsyncedApp},
		"{sync: {status: Synced}, health: {status: Progressing}}":                {Progressing, unsyncedApp},
		"{sync: {status: Synced}, health: {status: Healthy}}":                    {Healthy, ""},
		"{sync: {status: Synced}, health: {status: Suspended}}":                  {Suspended, ""},
		"{sync: {status: Synced}, health: {status: Degraded, message: crashed}}": {Degraded, "crashed"},
	},
}

var review = map[string]Verdict{
	noStatus:                       {Progressing, "Waiting for Nebula to answer"},
	"{answered: true}":             {Healthy, ""},
	"{answered: true, error: why}": {Degraded, "why"},
}

func sandbox(phase v1alpha1.SandboxPhase, reason string, generation int) string {
	return fmt.Sprintf("{phase: %s, conditions: [{type: Ready, reason: %s, observedGeneration: %d, message: why}]}", phase, reason, generation)
}

func set(reason string, generation int) string {
	return fmt.Sprintf("{conditions: [{type: Ready, reason: %s, observedGeneration: %d, message: why}]}", reason, generation)
}

func group(state v1alpha1.InstanceGroupState, reason string, generation int) string {
	return fmt.Sprintf("{currentState: %s, conditions: [{type: Ready, reason: %s, observedGeneration: %d, message: why}]}", state, reason, generation)
}

func objectOf(g Gomega, kind, status string) *unstructured.Unstructured {
	group, object := v1alpha1.Group, &unstructured.Unstructured{}
	if kind == "Application" {
		group = "argoproj.io"
	}
	manifest := fmt.Appendf(nil, "{apiVersion: %s/v1alpha1, kind: %s, metadata: {generation: 2}, status: %s}", group, kind, status)
	g.Expect(yaml.Unmarshal(manifest, object)).To(Succeed())
	return object
}

func TestHealthInEveryState(t *testing.T) {
	for kind, verdicts := range states {
		t.Run(kind, func(t *testing.T) {
			g := NewWithT(t)
			for status, want := range verdicts {
				g.Expect(Health(objectOf(g, kind, status))).To(Equal(want), status)
			}
		})
	}
}

func TestEveryCRDHasACheckThatIsTriedInEveryPhase(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob(testenv.Path("charts", "nebula", "files", "crds", "*.yaml"))
	g.Expect(files, err).NotTo(BeEmpty())
	for _, file := range files {
		var crd apiextensionsv1.CustomResourceDefinition
		content, err := os.ReadFile(file)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(yaml.Unmarshal(content, &crd)).To(Succeed())

		kind := crd.Spec.Names.Kind
		g.Expect(Health(objectOf(g, kind, noStatus))).To(HaveField("Status", Progressing), "a new %s", kind)
		g.Expect(states[kind]).To(ContainElement(HaveField("Status", Healthy)), "a healthy %s", kind)
		for _, phase := range crd.Spec.Versions[0].Schema.OpenAPIV3Schema.Properties["status"].Properties["phase"].Enum {
			g.Expect(states[kind]).To(HaveKey(MatchRegexp(`phase: %s\b`, phase.Raw[1:len(phase.Raw)-1])), kind)
		}
	}
}

func TestACheckCannotUseALibraryThatArgoCDKeepsClosed(t *testing.T) {
	g := NewWithT(t)
	state := newInterpreter()
	defer state.Close()
	g.Expect(state.DoString(`return table.concat({tostring(os.time())})`)).To(Succeed())
	for _, script := range []string{`string.len("a")`, `math.abs(1)`, `os.clock()`} {
		g.Expect(state.DoString(script)).NotTo(Succeed(), script)
	}
}
