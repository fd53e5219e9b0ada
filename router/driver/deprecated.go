package driver

import (
	"github.com/trafficshift/trafficshift/internal/record"
	"github.com/trafficshift/trafficshift/ownership"
)

// Owners returns the owners whose records are among marks. It passes over unreadable ones.
//
// Deprecated: Use kube.Watch, which maps any watched object to its owners.
func Owners(marks ownership.Marks) []ownership.Owner { return record.Owners(marks) }

// OwnersOfBackend is Owners, for the records whose last Traffic or whose parts name a Service.
//
// Deprecated: Use kube.Watch, which maps any watched object to its owners.
func OwnersOfBackend(marks ownership.Marks, namespace, service string) []ownership.Owner {
	return record.OwnersOfBackend(marks, namespace, service)
}

// Parts returns the parts of all the readable records among marks.
//
// Deprecated: Use View.Claims, which also says whose each part is.
func Parts(marks ownership.Marks) []Part { return publicParts(record.Parts(marks)) }
