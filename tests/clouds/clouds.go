// Package clouds holds what the stand-ins below it have in common.
package clouds

// Hits counts what a stand-in's faults have met, so that a test can tell a fault that fired from one that was only set.
type Hits struct {
	// Calls that took effect and got no answer, and those that were turned away for their rate, their region or their key.
	LostReplies, Throttled, Outages, Revoked int
	// Launches that were hidden for a while, and those that found no capacity.
	Hidden, SoldOut int
	// IgnoredTerminates were answered with success, and ended nothing.
	IgnoredTerminates int
}

// Spend uses up one of the faults that are left for a kind of call, and reports whether there was one.
func Spend(left map[string]int, call string) bool {
	if left[call] <= 0 {
		return false
	}
	left[call]--
	return true
}

// Around runs in place of each call, outside the stand-in's lock. The reply is sent when it returns.
// If it has not called carryOut by then, the call fails as one that never arrived.
type Around func(call string, carryOut func())

// Do is for an Around that may be nil.
func (around Around) Do(call string, carryOut func()) {
	if around == nil {
		carryOut()
		return
	}
	around(call, carryOut)
}
