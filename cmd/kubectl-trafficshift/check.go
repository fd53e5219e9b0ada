package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/pflag"
	"sigs.k8s.io/yaml"

	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/router"
)

func checkCommand() command {
	return command{
		name: "check", usage: "check (-f FILE | --route KIND/NAME --stable SERVICE) [flags]",
		summary: "Ask whether a rollout could go ahead, and print the rights that it lacks",
		details: `It writes nothing, and needs no pods. Give it the step that asks for the most. It prints who serves each route, and what guards
and neighbours it has, as comments. The missing rights follow as roles, with their bindings if --as names whom they are for.

Examples:
  ` + program + ` check -f traffic.yaml
  ` + program + ` check -f traffic.yaml --as system:serviceaccount:shop:rollouts | kubectl apply -f -`,
		bind: func(flags *pflag.FlagSet) action {
			var given requestFlags
			given.bind(flags)
			return func(ctx context.Context, s *session, args []string) error {
				job, err := newJob(s, given, args)
				if err != nil {
					return err
				}
				report, err := router.Preflight(ctx, job.router, job.Traffic)
				if err != nil {
					return err
				}
				printReport(s.out, report)
				if err := printRoles(s.out, "trafficshift-"+job.Namespace+"-"+job.Name, s.overrides.AuthInfo.Impersonate, report.MissingRights); err != nil {
					return err
				}
				if len(report.MissingRights) > 0 {
					return errors.Join(withHolder(report.Refusal), errors.New("rights are missing; apply the roles above, and check again"))
				}
				return withHolder(report.Refusal)
			}
		},
	}
}

func printReport(out terminal, report router.Report) {
	for _, route := range report.Routes {
		out.printf("# %s is served by %s, which is given %s to learn of a change.\n#   It has: %s.\n", route.Object.String(), route.Proxy, route.Settle.String(), route.Features.String())
	}
	for _, guard := range report.Guards {
		out.printf("# Guard: %s\n", guard.String())
	}
	for _, neighbour := range report.Neighbours {
		out.printf("# Neighbour: %s\n", neighbour.String())
	}
	if report.OK() {
		out.print("# Nothing is in the way.\n")
	}
}

// printRoles prints one for each namespace, and one for the cluster. Each is named after its rules too, so that
// one for further rights does not replace it.
func printRoles(out terminal, name, user string, rights []router.Right) error {
	const group = "rbac.authorization.k8s.io"
	rules := map[string][]any{}
	for _, right := range rights {
		rules[right.Namespace] = append(rules[right.Namespace], kube.Tree{"apiGroups": []string{right.APIGroup}, "resources": []string{right.Resource}, "verbs": right.Verbs})
	}
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		kind, metadata := "ClusterRole", kube.Tree{"name": name + "-" + jsontree.Seed.Text(fmt.Sprint(user, rules[namespace])).Short(5)}
		if namespace != "" {
			kind, metadata["namespace"] = "Role", namespace
		}
		objects := []kube.Tree{{"kind": kind, "rules": rules[namespace]}}
		if user != "" {
			objects = append(objects, kube.Tree{
				"kind": kind + "Binding", "roleRef": kube.Tree{"apiGroup": group, "kind": kind, "name": metadata["name"]},
				"subjects": []kube.Tree{{"apiGroup": group, "kind": "User", "name": user}},
			})
		}
		for _, object := range objects {
			object["apiVersion"], object["metadata"] = group+"/v1", metadata
			text, err := yaml.Marshal(object)
			if err != nil {
				return err
			}
			out.print("---\n" + string(text))
		}
	}
	return nil
}
