package kube

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trafficshift/trafficshift/router"
	"github.com/trafficshift/trafficshift/router/driver"
)

func checkName(field, name string, rule func(string) []string) *router.Error {
	if problems := rule(name); len(problems) > 0 {
		return &router.Error{Kind: router.ErrInvalid, Field: field, Message: fmt.Sprintf("%q: %s", name, strings.Join(problems, "; "))}
	}
	return nil
}

func checkConfig(c *driver.Config) error {
	if err := checkName("Namespace", c.Namespace, validation.IsDNS1123Label); err != nil {
		return err
	}
	for _, object := range c.Objects {
		if err := checkName("Name", object.Ref.Name, validation.IsDNS1123Subdomain); err != nil {
			return err
		}
		if err := checkName("Namespace", object.Ref.Namespace, validation.IsDNS1123Label); err != nil {
			return err
		}
	}
	return checkCloneAnnotations(c.Settings.CloneAnnotations)
}

func checkTraffic(want router.Traffic) error {
	if err := checkBackend(want.Stable); err != nil {
		err.Field = "Stable." + err.Field
		return err
	}
	for i, canary := range want.Canaries {
		err := checkBackend(canary.Backend())
		for _, m := range canary.Match {
			if err == nil {
				err = checkLabels("Match", m.SourceLabels)
			}
		}
		if err != nil {
			err.Field = fmt.Sprintf("Canaries[%d].%s", i, err.Field)
			return err
		}
	}
	return nil
}

func checkBackend(b router.Backend) *router.Error {
	rule := validation.IsDNS1123Label
	if !isService(b) {
		rule = validation.IsDNS1123Subdomain
	}
	if err := checkName("Service", b.Service, rule); err != nil {
		return err
	}
	if b.CloneOf != "" {
		if err := checkName("CloneOf", b.CloneOf, validation.IsDNS1123Label); err != nil {
			return err
		}
	}
	return checkLabels("Revision", b.Revision)
}

func checkLabels(field string, labels map[string]string) *router.Error {
	if len(labels) == 0 {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		if err := checkName(field, key, validation.IsQualifiedName); err != nil {
			return err
		}
		if err := checkName(field, labels[key], validation.IsValidLabelValue); err != nil {
			return err
		}
	}
	return nil
}
