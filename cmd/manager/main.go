// Command manager runs Nebula's controllers, admission webhooks and kubelet API. As `manager gateway` it runs the
// gateway, and as `manager instance-groups` the controller of InstanceGroups.
package main

import (
	"flag"
	"fmt"
	"os"

	"go.uber.org/zap/zapcore"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/log/zap"

	"github.com/nebula/nebula/cmd/manager/app"
	"github.com/nebula/nebula/internal/lazylog"
	"github.com/nebula/nebula/internal/version"
	"github.com/nebula/nebula/providers"
	"github.com/nebula/nebula/providers/aws"
	"github.com/nebula/nebula/providers/aws/groups"
	"github.com/nebula/nebula/providers/fake"
	"github.com/nebula/nebula/providers/kubernetes"
	"github.com/nebula/nebula/providers/modal"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == "uninstall" {
		if err := runUninstall(os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, "Nebula was not uninstalled:", err)
			os.Exit(1)
		}
		return
	}

	run, stopped, args := app.Run, "the manager stopped", os.Args[1:]
	options := app.DefaultOptions()
	if len(args) > 0 && args[0] == "gateway" {
		run, stopped, args = app.RunGateway, "the gateway stopped", args[1:]
	} else if len(args) > 0 && args[0] == "instance-groups" {
		run, stopped, args = app.RunInstanceGroups, "the InstanceGroup controller stopped", args[1:]
		options.OpenGroups = groups.Open
		options.BindGroupFlags(flag.CommandLine)
	}
	options.BindFlags(flag.CommandLine)
	// An error's message names its cause. Its stack would only show where it was logged.
	logging := zap.Options{StacktraceLevel: zapcore.PanicLevel}
	logging.BindFlags(flag.CommandLine)
	printVersion := flag.Bool("version", false, "Print the version and exit.")
	_ = flag.CommandLine.Parse(args) // it exits on an error
	if *printVersion {
		fmt.Println(version.Version)
		return
	}
	options.Drivers = []providers.Driver{
		aws.Driver{AgentDir: options.AgentDir}, fake.Driver{}, kubernetes.Driver{}, modal.Driver{AgentDir: options.AgentDir},
	}

	log := zap.New(zap.UseFlagOptions(&logging), lazylog.Option)
	ctrl.SetLogger(log)
	klog.SetLogger(log)
	log.Info("starting Nebula", "version", version.Version)

	config, err := ctrl.GetConfig()
	if err == nil {
		err = run(ctrl.SetupSignalHandler(), config, options)
	}
	if err != nil {
		log.Error(err, stopped)
		os.Exit(1)
	}
}
