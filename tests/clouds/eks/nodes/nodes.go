// Package nodes boots each instance of the EKS stand-in as a machine whose real kubelet joins a namespaced lab's
// cluster. It stands in for the EKS-optimized AMIs, for EKS's authenticator and for its cloud controller.
package nodes

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/nebula/nebula/tests/clouds/ec2/machine"
	"github.com/nebula/nebula/tests/clouds/eks"
)

// Cloud is an EKS stand-in whose clusters are all the lab's.
type Cloud struct {
	*eks.Server
	cluster          kubernetes.Interface
	cniPlugins       string
	authenticator    http.Server
	authenticatorURL string

	mu    sync.Mutex
	nodes map[string]*node
	boots int
}

// node is an instance that has booted.
type node struct {
	*machine.Machine
	eks.Instance
	cloud   *Cloud
	podCIDR string

	mu     sync.Mutex
	issued keyPair
}

// Start serves AWS's APIs at an address that the lab's Pods and machines reach. The config is an administrator's.
func Start(ctx context.Context, address string, config *rest.Config) (_ *Cloud, err error) {
	if err := machine.Check(); err != nil {
		return nil, err
	}
	c := &Cloud{nodes: map[string]*node{}}
	if c.cniPlugins, err = findCNIPlugins(); err != nil {
		return nil, err
	}
	if c.cluster, err = kubernetes.NewForConfig(config); err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return nil, err
	}
	c.authenticatorURL = "http://" + listener.Addr().String()
	// A boot reads the Server, and could start as soon as that listens.
	c.mu.Lock()
	c.Server, err = eks.Start(ctx, eks.Options{Address: address, Endpoint: config.Host, CA: config.CAData, Boot: c.boot})
	c.mu.Unlock()
	if err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	c.authenticator.Handler, c.authenticator.ReadHeaderTimeout = http.HandlerFunc(c.authenticate), time.Minute
	go c.authenticator.Serve(listener) //nolint:errcheck // It ends at Close.
	return c, nil
}

// Close stops every machine, deletes their Nodes, and stops the stand-in.
func (c *Cloud) Close() error { return errors.Join(c.authenticator.Close(), c.Server.Close()) }

// Console returns the latest output of an instance, which may be terminated.
func (c *Cloud) Console(instanceID string) (string, error) {
	n, err := c.node(instanceID)
	if err != nil {
		return "", err
	}
	return n.Console(), nil
}

func (c *Cloud) node(instanceID string) (*node, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if n := c.nodes[instanceID]; n != nil {
		return n, nil
	}
	return nil, fmt.Errorf("no instance %s has booted", instanceID)
}

// findCNIPlugins looks under /usr, since a machine sees no other programs of the host's.
func findCNIPlugins() (string, error) {
	dirs := []string{"/usr/lib/cni", "/usr/libexec/cni"}
	i := slices.IndexFunc(dirs, func(dir string) bool { _, err := os.Stat(dir + "/bridge"); return err == nil })
	if i < 0 {
		return "", fmt.Errorf("nodes borrow the CNI plugins from this host, and %v have none: install containernetworking-plugins", dirs)
	}
	return dirs[i], nil
}

func (c *Cloud) boot(ctx context.Context, instance eks.Instance) (eks.Machine, error) {
	c.mu.Lock()
	// The lab's Pods have a route to 10.244.0.0/16, whose first ranges are the lab's own and its members'.
	n := &node{Instance: instance, cloud: c, podCIDR: fmt.Sprintf("10.244.%d.0/24", 16+c.boots%240)}
	c.boots++
	c.mu.Unlock()

	files, err := software(c.Images, instance.Image)
	if err != nil {
		return nil, err
	}
	parts, err := splitUserData(instance.UserData)
	if err != nil {
		// An instance with bad user data still runs, and only its console says why it does not join.
		files["/etc/eks/error"] = fmt.Appendln(nil, "The user data is not a MIME document that cloud-init reads:", err)
		files["/usr/local/sbin/cloud-init"] = []byte("#!/bin/sh\ncat /etc/eks/error\n")
	}
	maps.Copy(files, parts)
	files["/etc/eks/instance"] = fmt.Appendf(nil, "INSTANCE_ID=%q INSTANCE_TYPE=%q ZONE=%q POD_CIDR=%q CNI_PLUGINS=%q AUTHENTICATOR=%q\n",
		instance.ID, instance.Type, instance.Zone, n.podCIDR, c.cniPlugins, c.authenticatorURL+"/"+instance.ID)

	n.Machine, err = machine.Start(ctx, machine.Options{InstanceID: instance.ID, Zone: instance.Zone, UserData: instance.UserData, Files: files})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	c.nodes[instance.ID] = n
	c.mu.Unlock()
	if err := n.route("replace"); err != nil {
		return nil, errors.Join(err, n.Machine.Stop())
	}
	return n, nil
}

func (n *node) name() string { return n.Hostname() + ".ec2.internal" }

// route replaces or deletes the lab's route to the node's Pods.
func (n *node) route(verb string) error {
	if output, err := exec.Command("ip", "route", verb, n.podCIDR, "via", n.IP()).CombinedOutput(); err != nil {
		return fmt.Errorf("ip route %s %s: %w: %s", verb, n.podCIDR, err, output)
	}
	return nil
}

// Stop cuts the power and then, as EKS's cloud controller does, deletes the Node.
func (n *node) Stop() error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return errors.Join(n.route("delete"), n.Machine.Stop(),
		client.IgnoreNotFound(n.cloud.cluster.CoreV1().Nodes().Delete(ctx, n.name(), metav1.DeleteOptions{})))
}
