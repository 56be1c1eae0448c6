package claims

import (
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/nebula/nebula/api/v1alpha1"
	"github.com/nebula/nebula/internal/room"
	"github.com/nebula/nebula/providers"
)

// Price returns the list price of a claim's current attempt.
func Price(claim *v1alpha1.NodeClaim) providers.Price {
	price, _ := providers.ParsePrice(claim.Spec.HourlyPrice) // unknown if it is empty
	return price
}

// Accelerator returns a claim's GPU type and count.
func Accelerator(claim *v1alpha1.NodeClaim) (gpuType string, count int64) {
	gpuType, number, _ := strings.Cut(claim.Spec.Accelerator, ":")
	count, _ = strconv.ParseInt(number, 10, 32) // zero if it is empty
	return gpuType, count
}

// Size returns what a claim's Pod requests. A claim from a release without queues records only its GPUs.
func Size(claim *v1alpha1.NodeClaim) room.Size {
	size := room.SizeOf(claim.Spec.Requests)
	size.Pods = 1
	_, size.GPUs = Accelerator(claim)
	return size
}

// Billed returns when a held claim's instance began to cost, and when one that ended under its Pod ceased to.
// A claim from a release without budgets records neither, and both are then the time that it was held.
func Billed(claim *v1alpha1.NodeClaim) (from, until time.Time) {
	billing := claim.Status.Billing
	switch {
	case billing != nil && billing.Until != nil:
		return billing.From.Time, billing.Until.Time
	case billing != nil:
		return billing.From.Time, billing.From.Time
	case Held(claim):
		return claim.Answer().Time.Time, claim.Answer().Time.Time
	}
	return time.Time{}, time.Time{}
}

// SetSpent brings a held claim's own estimate up to a moment.
func SetSpent(claim *v1alpha1.NodeClaim, at time.Time) {
	from, _ := Billed(claim)
	if claim.Status.Billing == nil {
		claim.Status.Billing = &v1alpha1.Billing{From: metav1.NewMicroTime(from)}
	}
	if price := Price(claim); price != providers.PriceUnknown {
		claim.Status.Billing.Spent, claim.Status.Billing.SpentTime = providers.Cents(price.For(max(at.Sub(from), 0))), new(metav1.NewTime(at))
	}
}
