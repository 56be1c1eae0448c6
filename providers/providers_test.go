package providers

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/nebula/nebula/api/v1alpha1"
)

func TestSettingsReadTheSameHoweverTheyWereSaved(t *testing.T) {
	for _, saved := range []string{"a\nb", "a\nb\n", " a\r\nb \r\n", "\ufeffa\nb", "\xff\xfea\x00\r\x00\n\x00b\x00"} {
		NewWithT(t).Expect(Settings{"key": []byte(saved)}.Text("key")).To(Equal("a\nb"), "%q", saved)
	}
}

func TestPricesPrintInDollars(t *testing.T) {
	for price, want := range map[Price]string{0: "0.00", 526_000: "0.526", 3_950_000: "3.95", 12_000_001: "12.000001", PriceUnknown: ""} {
		NewWithT(t).Expect(price.String()).To(Equal(want))
	}
}

func FuzzParsePrice(f *testing.F) {
	for _, seed := range []string{"0", "3.95", "999999999.999999", "1.0000001", "1e3", "-1", "1.", "٣"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		price, err := ParsePrice(text)
		if err != nil {
			return
		}
		g := NewWithT(t)
		g.Expect(ParsePrice(price.String())).To(Equal(price))
		g.Expect(strconv.ParseFloat(text, 64)).To(BeNumerically("~", price.For(time.Hour), 1e-6))
	})
}

// Running instances are found by their tags and tokens, so these values are for ever.
func TestKeysNeverChange(t *testing.T) {
	g, key := NewWithT(t), Key{Install: "install", Claim: "uid", Attempt: 2}
	tags := map[string]string{"nebula.inftyai.com/install": "install", "nebula.inftyai.com/claim": "uid", "nebula.inftyai.com/attempt": "2"}
	g.Expect(key.Tags()).To(Equal(tags))
	g.Expect(key.Token()).To(Equal("a7b11d9640b70c09677b75f2b87b6f46"))
	parsed, _ := KeyFromTags(tags)
	g.Expect(parsed).To(Equal(key))
	for tag := range tags {
		partial := key.Tags()
		delete(partial, tag)
		_, ok := KeyFromTags(partial)
		g.Expect(ok).To(BeFalse(), tag)
	}
}

func TestOnlyADefiniteNoIsARefusal(t *testing.T) {
	for err, want := range map[error]v1alpha1.RefusalScope{
		ErrNoCapacity:                            v1alpha1.ScopeOffer,
		ErrCredentials:                           v1alpha1.ScopeAccount,
		ErrUnreachable:                           v1alpha1.ScopeRegion,
		WithScope(ErrQuota, v1alpha1.ScopeClaim): v1alpha1.ScopeClaim,
		ErrThrottled:                             "",
		context.DeadlineExceeded:                 "",
	} {
		_, scope, refused := Refusal(fmt.Errorf("launching: %w", err))
		g := NewWithT(t)
		g.Expect(scope).To(Equal(want), err.Error())
		g.Expect(refused).To(Equal(want != ""), err.Error())
	}
}
