// Command serve runs the EKS stand-in, with its control API, until it is interrupted.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/nebula/nebula/tests/clouds"
	"github.com/nebula/nebula/tests/clouds/eks"
	"github.com/nebula/nebula/tests/clouds/eks/nodes"
)

// awsAuthCluster is like eks.ClusterName, but has no access entries.
const awsAuthCluster = "lab-aws-auth"

func main() {
	host := flag.String("host", "127.0.0.1", "the IP address to serve on")
	port := flag.String("port", "0", "the port of AWS's APIs; 0 takes a free one")
	controlPort := flag.String("control-port", "8080", "the port of the control API, which has no authentication")
	kubeconfig := flag.String("kubeconfig", "", "a self-contained administrator's kubeconfig for the cluster that nodes join")
	boot := flag.Bool("boot", true, "boot each instance in private namespaces, which needs root")
	flag.Parse()
	if *kubeconfig == "" {
		log.Fatal("--kubeconfig is required")
	}
	if err := run(net.JoinHostPort(*host, *port), net.JoinHostPort(*host, *controlPort), *kubeconfig, *boot); err != nil {
		log.Fatal(err)
	}
}

func run(address, controlAddress, kubeconfig string, boot bool) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	var server *eks.Server
	var running io.Closer
	if boot {
		cloud, err := nodes.Start(ctx, address, config)
		if err != nil {
			return fmt.Errorf("%w; --boot=false serves without machines", err)
		}
		server, running = cloud.Server, cloud
		handle(mux, "/instances/{id}/console", func(r *http.Request) (any, error) { return cloud.Console(r.PathValue("id")) })
	} else {
		if server, err = eks.Start(ctx, eks.Options{Address: address, Endpoint: config.Host, CA: config.CAData}); err != nil {
			return err
		}
		running = server
	}
	defer func() { err = errors.Join(err, running.Close()) }()
	if err := server.AddCluster(ctx, awsAuthCluster, "CONFIG_MAP"); err != nil {
		return err
	}
	describe(mux, server)

	log.Printf("serving AWS's APIs at %s", server.URL())
	return clouds.ServeControl(ctx, controlAddress, mux)
}

func describe(mux *http.ServeMux, server *eks.Server) {
	handle(mux, "/endpoint", func(*http.Request) (any, error) { return server.URL(), nil })
	handle(mux, "/credentials", func(*http.Request) (any, error) { return eks.CredentialsFile, nil })
	handle(mux, "/ledger", func(*http.Request) (any, error) { return server.Calls(), nil })
	handle(mux, "/account", func(r *http.Request) (any, error) {
		instances, err := server.Instances(r.Context())
		for i := range instances {
			instances[i].UserData = nil
		}
		return map[string]any{
			"Clusters": []string{eks.ClusterName, awsAuthCluster}, "Images": server.Images, "Subnets": server.Subnets,
			"SecurityGroup": server.SecurityGroup, "Instances": instances,
		}, err
	})
}

// handle serves a string as it is, and anything else as JSON.
func handle(mux *http.ServeMux, path string, read func(*http.Request) (any, error)) {
	mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) {
		value, err := read(r)
		if err != nil {
			clouds.Reject(w, err)
		} else if text, ok := value.(string); ok {
			_, _ = io.WriteString(w, text)
		} else {
			encoder := json.NewEncoder(w)
			encoder.SetIndent("", "  ")
			encoder.SetEscapeHTML(false)
			_ = encoder.Encode(value)
		}
	})
}
