//go:build bench

package bench

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	sdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
	ec2sdk "github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/types"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/agentclient"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/aws"
	"github.com/nebula/nebula/tests/clouds/ec2"
)

const (
	awsRegion = "us-east-1"
	// launchers is how many launches are in flight at once, for Nebula and the baseline alike.
	launchers = 8
)

var (
	awsLaunches = flag.Int("aws-launches", 500, "how many instances to ask for at once against EC2's request buckets")
	awsIdle     = flag.Int("aws-idle", 1000, "how many idle instances to watch")
)

// awsAccount is a stand-in for EC2 that boots nothing. The benchmark calls the provider as the controllers would.
type awsAccount struct {
	*WithT
	*ec2.Server
	ctx      context.Context
	agentDir string
}

// TestAWSCalls takes its figures side by side, as they consist of waiting.
func TestAWSCalls(t *testing.T) {
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	NewWithT(t).Expect(min(*awsLaunches, *awsIdle)).To(BeNumerically(">", 0), "-aws-launches and -aws-idle must be positive")
	var paced, plain launchRun
	var busiest, settled int
	var runs sync.WaitGroup
	run := func(name string, options ec2.Options, measure func(*awsAccount)) {
		runs.Go(func() { t.Run(name, func(t *testing.T) { measure(newAWSAccount(t, options)) }) })
	}
	run("launches", ec2.Options{}, func(a *awsAccount) { paced = a.measureLaunches() })
	run("baseline", ec2.Options{}, func(a *awsAccount) { plain = a.measurePlainLaunches() })
	run("watch", ec2.Options{NoBuckets: true}, func(a *awsAccount) { busiest, settled = a.measureWatch() })
	if runs.Wait(); t.Failed() {
		return
	}
	n, watching := strconv.Itoa, fmt.Sprintf("EC2 calls watching %d instances, ", *awsIdle)
	table(os.Stdout, []string{"EC2 stand-in", "Nebula", "Baseline", "Target"}, [][]string{
		{fmt.Sprintf("Instances launched, of %d asked for at once", *awsLaunches), n(paced.launched), n(plain.launched), n(*awsLaunches)},
		{"Calls throttled", n(paced.throttled), n(plain.throttled), "0"},
		{"Time until the last answer", short(paced.took), short(plain.took), ""},
		{watching + "busiest minute", n(busiest), "", "20"},
		{watching + "second minute", n(settled), "", "20"},
	})
}

func newAWSAccount(t *testing.T, options ec2.Options) *awsAccount {
	server, err := ec2.Start(options)
	a := &awsAccount{WithT: NewWithT(t), Server: server, ctx: t.Context(), agentDir: t.TempDir()}
	a.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(func() { a.Expect(server.Close()).To(Succeed()) })
	// Nothing boots, so no agent is ever delivered.
	a.Expect(os.WriteFile(filepath.Join(a.agentDir, agentclient.Binary), nil, 0o600)).To(Succeed())
	return a
}

// open returns a provider that runs until ctx ends.
func (a *awsAccount) open(ctx context.Context) providers.Provider {
	provider, err := aws.Driver{AgentDir: a.agentDir}.Open(providers.Config{
		InstallID: "bench", InstallKey: make([]byte, 32), Log: logr.Discard(),
		Settings: providers.Settings{
			aws.SettingAccessKeyID: []byte(ec2.DefaultKey.ID), aws.SettingSecretAccessKey: []byte(ec2.DefaultKey.Secret),
			aws.SettingEndpoint: []byte(a.URL()), aws.SettingRegions: []byte(awsRegion),
		},
	})
	a.Expect(err).NotTo(HaveOccurred())
	go provider.Run(ctx, func(providers.Event) {})
	return provider
}

// launch asks for some instances at once, and repeats a launch when the provider says to.
func (a *awsAccount) launch(first, count int) {
	ctx, stop := context.WithTimeout(a.ctx, passTimeout)
	defer stop()
	provider, workers := a.open(ctx), make(chan struct{}, launchers)
	var group errgroup.Group
	for i := range count {
		request := providers.LaunchRequest{
			Key:   providers.Key{Install: "bench", Claim: types.UID(fmt.Sprint("claim-", first+i)), Attempt: 1},
			Needs: providers.Needs{Accelerator: "L4", GPUs: 1},
			Offer: providers.Offer{Region: awsRegion, CapacityType: v1alpha1.CapacityOnDemand, InstanceType: "g6.xlarge"},
		}
		group.Go(func() error {
			for {
				workers <- struct{}{}
				_, err := provider.Launch(ctx, request)
				if <-workers; !errors.Is(err, providers.ErrThrottled) || ctx.Err() != nil {
					return err
				}
				<-time.After(cmp.Or(providers.RetryDelay(err), time.Second))
			}
		})
	}
	a.Expect(group.Wait()).To(Succeed())
}

type launchRun struct {
	launched, throttled int
	took                time.Duration
}

func (a *awsAccount) launchesSince(start time.Time) launchRun {
	ledger := a.Ledger()
	throttled := slices.DeleteFunc(ledger.Calls, func(c ec2.Call) bool { return !c.Throttled })
	return launchRun{len(ledger.Instances), len(throttled), time.Since(start)}
}

func (a *awsAccount) measureLaunches() launchRun {
	start := time.Now()
	a.launch(0, *awsLaunches)
	return a.launchesSince(start)
}

// measurePlainLaunches asks once for each fleet, leaving the rest to the SDK's default retries.
func (a *awsAccount) measurePlainLaunches() launchRun {
	client := ec2sdk.NewFromConfig(sdk.Config{
		Region: awsRegion, BaseEndpoint: new(a.URL()),
		Credentials: credentials.NewStaticCredentialsProvider(ec2.DefaultKey.ID, ec2.DefaultKey.Secret, ""),
	})
	start := time.Now()
	a.Expect(client.CreateLaunchTemplate(a.ctx, &ec2sdk.CreateLaunchTemplateInput{
		LaunchTemplateName: new("plain"),
		LaunchTemplateData: &ec2types.RequestLaunchTemplateData{ImageId: &ec2.Images(awsRegion)[0].ID, InstanceType: "g6.xlarge"},
	})).Error().NotTo(HaveOccurred())
	var group errgroup.Group
	group.SetLimit(launchers)
	for range *awsLaunches {
		group.Go(func() error {
			// A launch that fails is missing from the ledger, which is the figure.
			_, _ = client.CreateFleet(a.ctx, &ec2sdk.CreateFleetInput{
				Type:                        ec2types.FleetTypeInstant,
				TargetCapacitySpecification: &ec2types.TargetCapacitySpecificationRequest{TotalTargetCapacity: new(int32(1)), DefaultTargetCapacityType: "on-demand"},
				LaunchTemplateConfigs: []ec2types.FleetLaunchTemplateConfigRequest{{
					LaunchTemplateSpecification: &ec2types.FleetLaunchTemplateSpecificationRequest{LaunchTemplateName: new("plain"), Version: new("1")},
				}},
			})
			return nil
		})
	}
	a.Expect(group.Wait()).To(Succeed())
	return a.launchesSince(start)
}

// measureWatch counts the calls of a provider that takes over running instances, as after a manager's restart.
func (a *awsAccount) measureWatch() (busiest, settled int) {
	// A provider launches this many before it begins to pace itself.
	const unpaced = 40
	for first := 0; first < *awsIdle; first += unpaced {
		a.launch(first, min(unpaced, *awsIdle-first))
	}
	start, provider := time.Now(), a.open(a.ctx)
	for range 2 {
		// This is the sweep.
		instances, err := provider.List(a.ctx)
		a.Expect(err).NotTo(HaveOccurred())
		a.Expect(instances).To(HaveLen(*awsIdle))
		for _, instance := range instances {
			_, _ = provider.Status(a.ctx, instance.Ref) // It starts the watch, though no agent answers.
		}
		<-time.After(time.Minute)
	}
	calls := slices.DeleteFunc(a.Ledger().Calls, func(c ec2.Call) bool {
		return c.Time.Before(start) || c.Region != awsRegion || !strings.HasPrefix(c.Action, "ec2:")
	})
	minuteFrom := func(from time.Time) (count int) {
		for _, call := range calls {
			if !call.Time.Before(from) && call.Time.Sub(from) < time.Minute {
				count++
			}
		}
		return count
	}
	for _, call := range calls {
		busiest = max(busiest, minuteFrom(call.Time))
	}
	return busiest, minuteFrom(start.Add(time.Minute))
}
