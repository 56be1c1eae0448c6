// Command serve runs the Modal stand-in, with its control API, until it is interrupted.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"github.com/nebula/nebula/tests/clouds"
	"github.com/nebula/nebula/tests/clouds/modal"
)

func main() {
	host := flag.String("host", "127.0.0.1", "the IP address to serve on; any but loopback is served with TLS")
	port := flag.String("control-port", "8080", "the port of the control API, which has no authentication")
	flag.Parse()
	if err := run(*host, *port); err != nil {
		log.Fatal(err)
	}
}

func run(host, port string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	server, err := modal.Start(modal.Options{Host: host})
	if err != nil {
		return err
	}
	log.Printf("serving Modal's API at %s", server.URL())
	return errors.Join(clouds.ServeControl(ctx, net.JoinHostPort(host, port), server.Control()), server.Close())
}
