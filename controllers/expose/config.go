package expose

import (
	"errors"
	"flag"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// Config is how this install publishes Sandboxes.
type Config struct {
	// Disabled refuses expose. Ports still get their Service.
	Disabled bool
	// Domain completes a name that has no dots.
	Domain string
	// TLS means that hosts are served over HTTPS.
	TLS bool
	// Annotations go on each Ingress or HTTPRoute.
	Annotations  map[string]string
	IngressClass string
	// Gateway, if it has a name, is the parent of HTTPRoutes, which are then made in place of Ingresses.
	Gateway struct{ Namespace, Name, Section string }
}

// BindFlags defines the flags, with the current values as their defaults.
func (c *Config) BindFlags(flags *flag.FlagSet) {
	flags.BoolVar(&c.Disabled, "expose-disabled", c.Disabled, "Refuse Sandboxes' expose.")
	flags.Func("expose-domain", "The domain under which a Sandbox's expose may be a bare name.", func(domain string) error {
		c.Domain = strings.ToLower(strings.Trim(strings.TrimSpace(domain), "*."))
		if c.Domain != "" && len(validation.IsDNS1123Subdomain(c.Domain)) > 0 {
			return errors.New("give a domain such as sandboxes.example.com")
		}
		return nil
	})
	flags.BoolVar(&c.TLS, "expose-tls", c.TLS, "Exposed Sandboxes are served over HTTPS.")
	flags.Func("expose-annotation", "An annotation for each Ingress or HTTPRoute, as KEY=VALUE. It may be repeated.", func(pair string) error {
		key, value, ok := strings.Cut(pair, "=")
		if !ok || len(validation.IsQualifiedName(strings.ToLower(key))) > 0 {
			return fmt.Errorf("give KEY=VALUE with an annotation's key, not %q", key)
		}
		if c.Annotations == nil {
			c.Annotations = map[string]string{}
		}
		c.Annotations[key] = value
		return nil
	})
	flags.StringVar(&c.IngressClass, "expose-ingress-class", c.IngressClass, "The class of Sandboxes' Ingresses. Defaults to the cluster's.")
	flags.StringVar(&c.Gateway.Name, "expose-gateway-name", c.Gateway.Name, "The Gateway of Sandboxes' HTTPRoutes. Without one, they get Ingresses.")
	flags.StringVar(&c.Gateway.Namespace, "expose-gateway-namespace", c.Gateway.Namespace, "That Gateway's namespace. Defaults to each Sandbox's.")
	flags.StringVar(&c.Gateway.Section, "expose-gateway-section", c.Gateway.Section, "That Gateway's listener. Defaults to all that match.")
}

// host returns the host that a Sandbox's expose stands for, or nothing if that takes a domain and there is none.
func (c *Config) host(expose string) string {
	switch {
	case strings.Contains(expose, "."):
		return expose
	case c.Domain == "":
		return ""
	}
	return expose + "." + c.Domain
}

func (c *Config) url(host string) string {
	if c.TLS {
		return "https://" + host
	}
	return "http://" + host
}
