// Package routermock holds generated gomock mocks of router.Router,
// router.Readiness, router.Observer and ownership.Policy.
//
// Use them to script single replies. For whole rollouts, routertest.Fake takes less work.
package routermock

//go:generate go tool -modfile=../../tools/go.mod mockgen -destination=router.go -package=routermock -write_package_comment=false github.com/trafficshift/trafficshift/router Router,Readiness,Observer
//go:generate go tool -modfile=../../tools/go.mod mockgen -destination=ownership.go -package=routermock -write_package_comment=false github.com/trafficshift/trafficshift/ownership Policy
