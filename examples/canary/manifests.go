package main

import (
	"cmp"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/trafficshift/trafficshift/gatewayapi"
	"github.com/trafficshift/trafficshift/istio"
	"github.com/trafficshift/trafficshift/jsontree"
	"github.com/trafficshift/trafficshift/kube"
	"github.com/trafficshift/trafficshift/nginx"
	"github.com/trafficshift/trafficshift/routing"
	"github.com/trafficshift/trafficshift/traefik"
)

// object is a manifest of a kind that routers read.
type object struct {
	*unstructured.Unstructured
	kind kube.Kind
}

func (o object) isRoute() bool { return routing.Route{Kind: o.kind.Kind}.Provider() != "" }

func (o object) String() string { return o.kind.Kind + " " + o.GetNamespace() + "/" + o.GetName() }

// load reads the Services, routes and DestinationRules in files and folders, and passes over all else.
func load(paths []string) ([]object, error) {
	var c collector
	if len(paths) == 0 {
		err := c.addFile("the demo", demo)
		return c.objects, err
	}
	for _, path := range paths {
		if err := c.addPath(path); err != nil {
			return nil, err
		}
	}
	if !slices.ContainsFunc(c.objects, object.isRoute) {
		return nil, fmt.Errorf("%s has no VirtualService, no Ingress, and no route of gateway.networking.k8s.io or of traefik.io; it has [%s]",
			strings.Join(paths, " with "), strings.Join(c.kinds, ", "))
	}
	return c.objects, nil
}

// addPath takes a folder as kubectl does: its YAML and JSON files, and not its subfolders.
func (c *collector) addPath(path string) error {
	if entries, err := os.ReadDir(path); err == nil {
		for _, entry := range entries {
			isManifest := !entry.IsDir() && slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(entry.Name())))
			isForTools := slices.Contains([]string{"kustomization", "values", "Chart"}, strings.TrimSuffix(entry.Name(), filepath.Ext(entry.Name())))
			if isManifest && !isForTools {
				err = errors.Join(err, c.addPath(filepath.Join(path, entry.Name())))
			}
		}
		return err
	}
	read := os.ReadFile
	if path == "-" {
		read = func(string) ([]byte, error) { return io.ReadAll(os.Stdin) }
	}
	data, err := read(path)
	if err != nil {
		return err
	}
	return c.addFile(path, data)
}

func (c *collector) addFile(file string, data []byte) error {
	// PowerShell writes UTF-16, and Notepad a byte order mark.
	data, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	// Without a final newline, the reader drops a last line that just fills its buffer.
	text := strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)) + "\n"
	// YAML has no stream of values without "---", as jq prints them, and may itself begin with a brace.
	decode := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)).Decode
	if isJSON := stdjson.NewDecoder(strings.NewReader(text)).Decode(new(map[string]any)) == nil; isJSON && !strings.Contains(text, "\n---") {
		decode = stdjson.NewDecoder(strings.NewReader(text)).Decode
	}
	for n := 1; ; n++ {
		var raw runtime.RawExtension
		var document any
		err := decode(&raw)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil && len(raw.Raw) > 0 {
			err = json.Unmarshal(raw.Raw, &document)
		}
		if err == nil {
			err = c.add(document)
		}
		if err != nil && strings.Contains(text, "{{") {
			err = fmt.Errorf("%w (if it is a Helm template, render it first)", err)
		}
		if err != nil {
			return fmt.Errorf("%s: document %d: %w", file, n, err)
		}
	}
}

type collector struct {
	objects []object
	kinds   []string
}

func (c *collector) add(document any) error {
	switch document := document.(type) {
	case nil:
		return nil
	case []any:
		for _, item := range document {
			if err := c.add(item); err != nil {
				return err
			}
		}
		return nil
	case map[string]any:
		u := &unstructured.Unstructured{Object: document}
		if strings.HasSuffix(u.GetKind(), "List") {
			return c.add(document["items"])
		}
		return c.addObject(u)
	}
	return errors.New("it is not a Kubernetes object")
}

func (c *collector) addObject(u *unstructured.Unstructured) error {
	if u.GetKind() == "" || u.GetAPIVersion() == "" {
		return errors.New("it lacks a kind or an apiVersion")
	}
	if kind := u.GroupVersionKind().GroupKind().String(); !slices.Contains(c.kinds, kind) {
		c.kinds = append(c.kinds, kind)
	}
	kinds := slices.Concat(istio.Kinds(), gatewayapi.Kinds(), nginx.Kinds(), traefik.Kinds(), kube.WorkloadKinds()[:1])
	at := slices.IndexFunc(kinds, func(k kube.Kind) bool { return k.GroupKind() == u.GroupVersionKind().GroupKind() })
	if at < 0 {
		return nil
	}
	if u.GetName() == "" {
		return fmt.Errorf("its %s has no name", u.GetKind())
	}
	if u.GetKind() == "Ingress" && u.GroupVersionKind().Version != "v1" {
		return fmt.Errorf("its Ingress %s is of %s, which no cluster has served since Kubernetes 1.22", u.GetName(), u.GetAPIVersion())
	}
	if weight := quotedWeightIn(u.Object["spec"]); weight != "" {
		return fmt.Errorf("its %s %s has the weight %q, which an API server would refuse; write a number, without quotes", u.GetKind(), u.GetName(), weight)
	}
	// What a server filled in belongs to the cluster that the file came from.
	o := object{&unstructured.Unstructured{Object: map[string]any{"spec": u.Object["spec"]}}, kinds[at]}
	o.SetGroupVersionKind(o.kind.GroupVersionKind)
	o.SetName(u.GetName())
	o.SetNamespace(cmp.Or(u.GetNamespace(), "default"))
	o.SetLabels(u.GetLabels())
	o.Object = jsontree.With(o.Object, jsontree.Get(u.Object, "metadata", "annotations"), "metadata", "annotations")
	if ip, _, _ := unstructured.NestedString(o.Object, "spec", "clusterIP"); ip != "None" {
		unstructured.RemoveNestedField(o.Object, "spec", "clusterIP")
		unstructured.RemoveNestedField(o.Object, "spec", "clusterIPs")
	}
	c.objects = append(slices.DeleteFunc(c.objects, func(other object) bool { return other.String() == o.String() }), o)
	return nil
}

// quotedWeightIn returns a weight that is text, or "". The in-memory cluster has no schema to refuse one by.
func quotedWeightIn(value any) string {
	weight := jsontree.String(value, "weight")
	for key, inner := range jsontree.Map(value) {
		if !slices.Contains([]string{"headers", "labels"}, key) { // Those may have any name.
			weight = cmp.Or(weight, quotedWeightIn(inner))
		}
	}
	for _, item := range jsontree.List(value) {
		weight = cmp.Or(weight, quotedWeightIn(item))
	}
	return weight
}
