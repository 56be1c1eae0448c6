// Command serve runs the EC2 stand-in, with its control API, until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/nebula/nebula/tests/clouds"
	"github.com/nebula/nebula/tests/clouds/ec2"
	"github.com/nebula/nebula/tests/clouds/ec2/machine"
)

func main() {
	host := flag.String("host", "127.0.0.1", "the IP address to serve on")
	port := flag.String("port", "0", "the port of AWS's APIs; 0 takes a free one")
	controlPort := flag.String("control-port", "8080", "the port of the control API, which has no authentication")
	boot := flag.Bool("boot", true, "boot each instance in private namespaces, which needs root")
	flag.Parse()
	if err := run(net.JoinHostPort(*host, *port), net.JoinHostPort(*host, *controlPort), *boot); err != nil {
		log.Fatal(err)
	}
}

func run(address, controlAddress string, boot bool) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	options := ec2.Options{Address: address, Pending: time.Second, ShuttingDown: time.Second}
	if boot {
		if err := machine.Check(); err != nil {
			return fmt.Errorf("%w; --boot=false serves without machines", err)
		}
		options.Boot = ec2.BootMachine
	}
	server, err := ec2.Start(options)
	if err != nil {
		return err
	}
	log.Printf("serving AWS's APIs at %s", server.URL())
	return errors.Join(clouds.ServeControl(ctx, controlAddress, server.Control()), server.Close())
}
