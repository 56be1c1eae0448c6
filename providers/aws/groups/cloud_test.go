package groups

import (
	"strings"
	"testing"

	"github.com/aws/smithy-go"
	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/internal/nodegroup"
)

func TestOnlyAChangeThatHoldsIsReported(t *testing.T) {
	g := NewWithT(t)
	var reported []string
	own := &group{changed: func(what string) { reported = append(reported, what) }}
	g.Expect(own.did(nil, "deleted", codeNotFound)).To(Succeed())
	g.Expect(own.did(&smithy.GenericAPIError{Code: codeNotFound}, "gone already", codeNotFound)).To(Succeed())
	err := own.did(&smithy.GenericAPIError{Code: "Throttling"}, "throttled", codeNotFound)
	g.Expect(err).To(MatchError(nodegroup.ErrNotYet))
	g.Expect(strings.Count(err.Error(), nodegroup.ErrNotYet.Error())).To(Equal(1))
	g.Expect(reported).To(Equal([]string{"deleted", "gone already"}))
}
