package ledger

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestSharesAreNeitherLostNorCountedTwiceByTheNextLeader(t *testing.T) {
	g, l := NewWithT(t), newLeader("2026-10-30T20:00:00Z") // a Friday, a day before the month's last
	l.launch("1")
	brief := l.launch("10")
	l.pass(time.Hour)
	g.Expect(l.shares.unsaved).To(BeEmpty(), "running instances need no write")
	l.lose(brief)
	g.Expect(l.shares.unsaved).To(HaveLen(1))
	var saved page
	saved.Shares, saved.Through = l.Shares()
	data, err := json.Marshal(saved)
	g.Expect(err).NotTo(HaveOccurred())

	// The ended claim is still there.
	l.pass(4 * time.Hour)
	l.Ledger, saved = New(l.Options), page{}
	g.Expect(json.Unmarshal(data, &saved)).To(Succeed())
	l.inherit(saved)
	for _, claim := range l.claims {
		l.watched(claim)
	}
	spent := func() [3]float64 {
		shares, _ := l.Shares()
		g.Expect(shares).To(ConsistOf(HaveField("Hourly", BeEquivalentTo(1_000_000))))
		return shares[0].Spent
	}
	g.Expect(spent()).To(Equal([3]float64{1, 15, 15}))
	l.pass(24 * time.Hour)
	g.Expect(spent()).To(Equal([3]float64{1, 39, 1}))
}
