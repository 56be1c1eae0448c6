package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Dollars is an amount of US dollars: a whole number, or a decimal in quotes, such as "12.50".
// +kubebuilder:validation:XIntOrString
// +kubebuilder:validation:Type=""
// +kubebuilder:validation:XValidation:rule="type(self) == int ? self >= 0 && self < 1000000000 : self.matches('^[0-9]{1,9}([.][0-9]{1,6})?$')",message="must be US dollars below a billion, with at most six decimals, such as 50 or '12.50'"
type Dollars struct {
	intstr.IntOrString `json:",inline"`
}

// Limits bound what a pool rents at one time. Pods on the cluster's own nodes do not count.
type Limits struct {
	// Instances is the most that the pool holds at once.
	// +kubebuilder:validation:Minimum=0
	// +optional
	Instances *int32 `json:"instances,omitempty"`

	// GPUs is the most that its instances have in all, including any that their Pods did not ask for.
	// +kubebuilder:validation:Minimum=0
	// +optional
	GPUs *int32 `json:"gpus,omitempty"`

	// HourlyCost is the most that its instances cost together, in US dollars an hour. Quote a decimal: "12.50".
	// +optional
	HourlyCost *Dollars `json:"hourlyCost,omitempty"`

	// MaxInstancePrice is the most that one instance costs, in US dollars an hour. Quote a decimal: "12.50".
	// +optional
	MaxInstancePrice *Dollars `json:"maxInstancePrice,omitempty"`
}

// Period is a calendar day, week or month in UTC. A week starts on Monday.
// +kubebuilder:validation:Enum=Day;Week;Month
type Period string

// The periods.
const (
	PeriodDay   Period = "Day"
	PeriodWeek  Period = "Week"
	PeriodMonth Period = "Month"
)

// BudgetAction is what happens when a budget is spent.
// +kubebuilder:validation:Enum=Hold;Stop
type BudgetAction string

const (
	// BudgetHold keeps new Pods from renting. Running ones go on, and go on costing.
	BudgetHold BudgetAction = "Hold"
	// BudgetStop also stops the running Pods that cost money.
	BudgetStop BudgetAction = "Stop"
)

// Budget bounds what is spent in each period, at list prices.
type Budget struct {
	// Amount in US dollars. Quote a decimal: "12.50".
	Amount Dollars `json:"amount"`

	// Period is a calendar Day, Week (from Monday) or Month, in UTC.
	Period Period `json:"period"`

	// OnExhaustion is Hold, which keeps new Pods waiting, or Stop, which also stops running ones.
	// +kubebuilder:default=Hold
	// +optional
	OnExhaustion BudgetAction `json:"onExhaustion,omitempty"`
}

// Cost is what a pool or queue costs, in US dollars. It is an estimate from list prices.
type Cost struct {
	// Hourly is the sum of the prices of the instances that it holds or has asked for.
	Hourly string `json:"hourly"`
	// Spent is the spend in the budget's period, or this month if there is no budget, in whole cents.
	Spent string `json:"spent"`
	// Day is the spend in the day of Through.
	Day string `json:"day"`
	// Week is the spend in the week of Through.
	Week string `json:"week"`
	// Month is the spend in the month of Through.
	Month string `json:"month"`
	// Through is the moment up to which spend is counted. A new manager goes on from there.
	Through metav1.MicroTime `json:"through"`
}
