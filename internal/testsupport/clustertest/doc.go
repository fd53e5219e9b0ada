// Package clustertest holds the tests of package kube that use providers. They cannot be beside it:
// go mod tidy loads the tests of what a host imports, and a host on an older Gateway API could not load these.
package clustertest
