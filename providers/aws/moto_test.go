package aws

import (
	"os/exec"
	"regexp"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	. "github.com/onsi/gomega"
	"github.com/onsi/gomega/gbytes"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/providers"
	standin "github.com/nebula/nebula/tests/clouds/ec2"
)

func startMoto(t *testing.T) string {
	g, output := NewWithT(t), gbytes.NewBuffer()
	moto := exec.CommandContext(t.Context(), "moto_server", "--host", "127.0.0.1", "--port", "0")
	moto.Stdout, moto.Stderr = output, output
	g.Expect(moto.Start()).To(Succeed(), "put the folder that scripts/tools moto_server prints on PATH")
	t.Cleanup(func() { _ = moto.Wait() })
	address := regexp.MustCompile(`http://127\.0\.0\.1:\d+`)
	g.Eventually(output, time.Minute).Should(gbytes.Say("%s\\s", address))
	return string(address.Find(output.Contents()))
}

// moto is an EC2 that we did not write. It has no client tokens, prices or EKS parameters.
func TestTheCallsWorkAgainstMoto(t *testing.T) {
	t.Parallel()
	g, ctx, endpoint := NewWithT(t), t.Context(), startMoto(t)
	key := standin.Key{ID: "testing", Secret: "testing"}
	login, err := newLogin(withKey(endpoint, key), settings{endpoint: endpoint})
	g.Expect(err).NotTo(HaveOccurred())
	client := ec2.NewFromConfig(login.config)
	images, err := client.DescribeImages(ctx, &ec2.DescribeImagesInput{Owners: []string{"amazon"}})
	g.Expect(err).NotTo(HaveOccurred())

	// moto loads each service on its first use, which can outlast the provider's time-outs.
	g.Eventually(identify, 3*time.Minute).WithArguments(t, with(SettingEndpoint, endpoint, SettingCredentialsFile,
		key.Profile("keys")+"[default]\nrole_arn = arn:aws:iam::333333333333:role/nebula\nsource_profile = keys")).Should(Equal("333333333333"))

	suite := idleSuite(t, withKey(endpoint, key, SettingRegions, east, SettingPerRegion, east+": {gpuAMI: "+sdk.ToString(images.Images[0].ImageId)+"}"))
	suite.Patience = 3 * time.Minute
	// The rig must clean up while moto still runs.
	t.Run("a launch", func(t *testing.T) {
		r := suite.NewRig(t)
		r.Eventually(r.Provider.Identify).WithArguments(ctx).Should(Equal("123456789012"))
		r.Eventually(func() error { _, err := r.Launch(request(r, east, onDemand, cpuOnly)); return err }).
			Should(MatchError(ContainSubstring("no EKS-optimized AMI")))
		for gpu, want := range map[string]string{"T4": "g4dn.metal", "A10G": "g5.48xlarge", "L40S": "g6e.48xlarge", "A100-80GB": "p4de.24xlarge", "H100": "p5.48xlarge"} {
			r.Expect(request(r, east, onDemand, providers.Needs{Accelerator: gpu, GPUs: 8}).Offer.InstanceType).To(Equal(want))
		}

		for _, tier := range []v1alpha1.CapacityType{onDemand, spot} {
			req := request(r, east, onDemand, oneT4)
			req.Offer.CapacityType = tier
			launched, err := r.Launch(req)
			r.Expect(err).NotTo(HaveOccurred())
			r.Expect(r.Provider.Find(ctx, providers.Ref{Key: req.Key, Region: east})).To(Equal(launched))
			r.Expect(r.Provider.List(ctx)).To(ConsistOf(launched))
			r.Expect(r.Provider.(*provider).regions[east].markBootstrapped(ctx, []string{launched.ID})).To(Succeed())
			r.Expect(r.Provider.Terminate(ctx, launched.Ref)).To(Succeed())
			r.Expect(r.Provider.Find(ctx, launched.Ref)).To(HaveField("State", providers.Gone))
		}
		r.Expect(client.DescribeLaunchTemplates(ctx, nil)).To(HaveField("LaunchTemplates", HaveLen(1)))

		// With groups of the administrator's own, a gang's group takes every call that there is.
		home := r.Provider.(*provider).regions[east]
		home.settings.SecurityGroups = []string{"sg-0"}
		net, err := home.describeNetwork(ctx)
		r.Expect(err).NotTo(HaveOccurred())
		id, err := home.ensureGangGroup(ctx, net.vpc, "gang")
		r.Expect(err).NotTo(HaveOccurred())
		members := ConsistOf(And(HaveField("IpRanges", BeEmpty()), HaveField("UserIdGroupPairs", ConsistOf(HaveField("GroupId", &id)))))
		r.Expect(home.describeGroups(ctx, filter("group-id", id))).
			To(ConsistOf(And(HaveField("IpPermissions", members), HaveField("IpPermissionsEgress", members))))
	})
	g.Expect(client.DescribeLaunchTemplates(ctx, nil)).To(HaveField("LaunchTemplates", BeEmpty()))
	g.Expect(client.DescribeSecurityGroups(ctx, nil)).To(HaveField("SecurityGroups", HaveEach(HaveField("GroupName", HaveValue(Equal("default"))))))
}
