package chart

import (
	"flag"
	"io"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/controllers/expose"
)

func TestExposeValuesReachTheManager(t *testing.T) {
	parse := func(m manifest) (config expose.Config) {
		set := flag.NewFlagSet("manager", flag.ContinueOnError)
		set.SetOutput(io.Discard)
		config.BindFlags(set)
		m.Expect(set.Parse(slices.DeleteFunc(m.container().Args, func(arg string) bool { return !strings.HasPrefix(arg, "--expose-") }))).To(Succeed())
		return config
	}
	g, older := NewWithT(t), loadChart(t)
	delete(older.Values, "expose")
	g.Expect(parse(renderChart(t, older, flags{}))).To(BeZero())
	g.Expect(parse(render(t, flags{}))).To(BeZero())
	g.Expect(parse(render(t, set("expose.enabled=false")))).To(Equal(expose.Config{Disabled: true}))

	m := render(t, flags{values: `expose: {domain: "*.Boxes.example.com.", tls: true, ingressClassName: edge, gateway: {name: public, sectionName: https},
  annotations: {example.com/on: true, example.com/login: "a=b, $(HOME)\n\"c\""}}`})
	// The kubelet turns $$ into $.
	want := expose.Config{Domain: "boxes.example.com", TLS: true, IngressClass: "edge", Annotations: map[string]string{
		"example.com/on": "true", "example.com/login": "a=b, $$(HOME)\n\"c\"",
	}}
	want.Gateway.Namespace, want.Gateway.Name, want.Gateway.Section = m.deployment().Namespace, "public", "https"
	g.Expect(parse(m)).To(Equal(want))
}
