package ctrlkit

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/trafficshift/trafficshift/router"
)

// refusalRetry is when Requeue tries again after a refusal.
const refusalRetry = 10 * time.Second

// Requeue turns the outcome of Apply or Finalize into what Reconcile returns.
//
// A refusal, such as a missing route or right, lasts until a person acts. No watch may see that, and
// a backoff would grow to a quarter of an hour, so it is tried again after ten seconds and is not
// returned: report it with Condition. Any other error is returned, for the controller's backoff.
func Requeue(result router.Result, err error) (reconcile.Result, error) {
	switch {
	case err == nil:
		return reconcile.Result{RequeueAfter: result.RequeueAfter}, nil
	case onlyRefusals(err):
		return reconcile.Result{RequeueAfter: refusalRetry}, nil
	}
	return reconcile.Result{}, err
}

// onlyRefusals looks at each of the errors that router.Combine or the caller has joined.
func onlyRefusals(err error) bool {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		return !slices.ContainsFunc(joined.Unwrap(), func(err error) bool { return !onlyRefusals(err) })
	}
	return refusalReason(err) != "" && !errors.Is(err, router.ErrRetry)
}

// Ready reports whether traffic is as asked, and served. It is stricter than Done, which also holds
// when no canary is to get requests and stable has no ready pod, as after an abort in an outage.
func Ready(result router.Result) bool {
	return result.Done && result.Reason != router.ReasonUnserved
}

// maxConditionMessage is the limit in the schema of metav1.Condition.
const maxConditionMessage = 32768

// Condition describes the outcome of Apply or Finalize, for meta.SetStatusCondition. It is True when Ready,
// and Unknown after an error that may pass, since that says nothing of the traffic. generation is the owner's.
//
// Without an error its reason is the result's. Otherwise it is Invalid, Unsupported, NoRoute, Owned, Forbidden,
// Rejected, UnreadableRecord or Retry, and Error for one that is not a router's.
func Condition(conditionType string, generation int64, result router.Result, err error) metav1.Condition {
	condition := metav1.Condition{
		Type: conditionType, Status: metav1.ConditionFalse, ObservedGeneration: generation, Reason: reasonOf(result, err), Message: result.Message,
	}
	switch {
	case err != nil:
		if condition.Message = err.Error(); refusalReason(err) == "" {
			condition.Status = metav1.ConditionUnknown
		}
	case Ready(result):
		condition.Status = metav1.ConditionTrue
	}
	condition.Message = shorten(condition.Message, maxConditionMessage)
	return condition
}

// reasonOf returns one of a fixed set of words, fit for a condition or a metric's label.
func reasonOf(result router.Result, err error) string {
	switch {
	case err == nil:
		return string(cmp.Or(result.Reason, router.ReasonPending))
	case refusalReason(err) != "":
		return refusalReason(err)
	case errors.Is(err, router.ErrRetry):
		return "Retry"
	}
	return "Error"
}

// refusalReason returns "" for an error that is no refusal.
func refusalReason(err error) string {
	for _, refusal := range []struct {
		kind   error
		reason string
	}{
		{router.ErrInvalid, "Invalid"}, {router.ErrUnsupported, "Unsupported"}, {router.ErrNoRoute, "NoRoute"}, {router.ErrOwned, "Owned"},
		{router.ErrForbidden, "Forbidden"}, {router.ErrRejected, "Rejected"}, {router.ErrRecord, "UnreadableRecord"},
	} {
		if errors.Is(err, refusal.kind) {
			return refusal.reason
		}
	}
	return ""
}

// shorten cuts text to a number of bytes, and leaves no half of a character.
func shorten(text string, limit int) string {
	return strings.ToValidUTF8(text[:min(len(text), limit)], "")
}
