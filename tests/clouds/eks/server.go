// Package eks stands in for the parts of AWS that an InstanceGroup uses: EKS, Auto Scaling, EC2, IAM, SSM and STS.
//
// A real moto process holds the state and speaks the protocols. It needs moto_server on PATH. The files in gaps are
// loaded into it, and add what moto lacks:
//
//   - Launch templates: deleting versions, user data in later versions, and lists of more than 15.
//   - Auto Scaling: the version that each instance was launched from, activities, suspended processes, disabling
//     metrics, the settings of lifecycle hooks, updates that keep what they leave out, and the refusals of AWS, such
//     as to delete a group in use.
//   - EKS: a real endpoint and CA, authentication modes, access entries, tags on node groups, and version updates.
//
// The server in front of it adds a ledger, faults, client tokens, EKS's public parameters, and a machine for each
// instance. Everything takes effect at once, and a managed node group launches nothing. The additions follow AWS's
// documentation, and have not been compared with the service.
package eks

import (
	"cmp"
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/credentials"
)

// What the product signs in with, and what it finds.
const (
	Region          = "us-east-1"
	AccessKeyID     = "AKIAEKSSTANDIN000001"
	SecretAccessKey = "eks-stand-in"
	ClusterName     = "lab"
)

// CredentialsFile is a shared credentials file with the product's key.
const CredentialsFile = "[default]\naws_access_key_id = " + AccessKeyID + "\naws_secret_access_key = " + SecretAccessKey + "\n"

// consoleKeyID marks the calls of a test, which stay out of the ledger and get no faults.
const consoleKeyID = "AKIAEKSCONSOLE000001"

// Options configure a Server.
type Options struct {
	// Address defaults to a free port on loopback.
	Address string
	// Endpoint and CA, in PEM, are those of the API server that every cluster describes.
	Endpoint string
	CA       []byte
	// Boot is called for each instance of an Auto Scaling group, off the request path. Its context ends with the
	// instance. If it is nil, nothing boots.
	Boot func(context.Context, Instance) (Machine, error)
}

// Server is a running stand-in. It is safe for concurrent use.
type Server struct {
	// Subnets are the IDs of lab-a, lab-b and lab-c, in the clusters' VPC.
	Subnets []string
	// SecurityGroup is the ID of lab-nodes.
	SecurityGroup string
	Images        Images

	url    string
	moto   *moto
	server http.Server
	fleet  *fleet

	mu         sync.Mutex
	calls      []Call
	faults     []*Fault
	parameters map[string]string
	replies    map[string]reply
}

// Start returns once every service answers and the cluster ClusterName exists. The context bounds only this call.
func Start(ctx context.Context, options Options) (*Server, error) {
	listener, err := net.Listen("tcp", cmp.Or(options.Address, "127.0.0.1:0"))
	if err != nil {
		return nil, err
	}
	s := &Server{Images: images, url: "http://" + listener.Addr().String(), parameters: map[string]string{}, replies: map[string]reply{}}
	if s.moto, err = startMoto(ctx); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	s.fleet = startFleet(s.moto, options.Boot)
	s.server.Handler, s.server.ReadHeaderTimeout = http.HandlerFunc(s.serve), time.Minute
	go s.server.Serve(listener) //nolint:errcheck // It ends at Close.
	if err := s.seed(ctx, options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Close stops every machine, and moto. It reports the machines that failed to boot or to stop.
func (s *Server) Close() error {
	defer s.moto.stop()
	return errors.Join(s.server.Close(), s.fleet.stop())
}

// URL is the endpoint of every service.
func (s *Server) URL() string { return s.url }

// Config is for a test that acts as AWS's console. Its calls are not in the ledger, and get no faults.
func (s *Server) Config() aws.Config {
	return aws.Config{
		Region:       Region,
		BaseEndpoint: &s.url,
		Credentials:  credentials.NewStaticCredentialsProvider(consoleKeyID, SecretAccessKey, ""),
		HTTPClient:   &s.moto.client,
	}
}
