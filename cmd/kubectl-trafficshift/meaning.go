package main

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/trafficshift/trafficshift/router"
)

// readAsMeant has each scalar read as the type of its field. YAML alone goes by how a scalar looks, and takes
// a version 1.10 for the number 1.1 and a percentage 010 for 8. What has no field is left for routing.Decode to name.
func readAsMeant(node *yaml.Node, t reflect.Type, path string) (err error) {
	// A null that is written out, as in JSON, leaves a field unset. For a percentage that would be a silent 0.
	if node.Tag == "!!null" && node.Value != "" && t.Kind() != reflect.Float64 {
		return nil
	}
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch {
	case node.Kind == yaml.ScalarNode:
		return readScalar(node, t.Kind(), strings.TrimPrefix(path, "."))
	case node.Kind == yaml.SequenceNode && t.Kind() == reflect.Slice:
		for i, item := range node.Content {
			err = errors.Join(err, readAsMeant(item, t.Elem(), fmt.Sprintf("%s[%d]", path, i)))
		}
	case node.Kind == yaml.MappingNode:
		for i := 0; i < len(node.Content); i += 2 {
			key := node.Content[i]
			field := t
			if key.Tag != "!!merge" {
				key.Tag, field = "!!str", typeAt(t, key.Value)
			}
			if field != nil {
				err = errors.Join(err, readAsMeant(node.Content[i+1], field, path+"."+key.Value))
			}
		}
	}
	return err
}

// typeAt returns nil if a map or a struct has no such key.
func typeAt(t reflect.Type, key string) reflect.Type {
	if t.Kind() == reflect.Map {
		return t.Elem()
	}
	if t.Kind() == reflect.Struct {
		for _, field := range reflect.VisibleFields(t) {
			if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name == key && name != "" {
				return field.Type
			}
		}
	}
	return nil
}

func readScalar(node *yaml.Node, kind reflect.Kind, path string) error {
	isNumber := kind == reflect.Float64 || kind >= reflect.Int && kind <= reflect.Int64
	switch {
	case node.Value == "" && (isNumber || kind == reflect.Bool):
		return fmt.Errorf("line %d: %s has no value", node.Line, path)
	case kind == reflect.String:
		node.Tag = "!!str"
	case kind == reflect.Bool:
		value, isKnown := map[string]string{"true": "true", "yes": "true", "on": "true", "false": "false", "no": "false", "off": "false"}[strings.ToLower(node.Value)]
		if !isKnown {
			return fmt.Errorf("line %d: %s is %q; write true or false", node.Line, path, node.Value)
		}
		node.Tag, node.Value = "!!bool", value
	case isNumber:
		text := node.Value
		if kind == reflect.Float64 {
			text = strings.TrimSpace(strings.TrimSuffix(text, "%"))
		}
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || strings.Trim(text, "-.0123456789") != "" {
			return fmt.Errorf("line %d: %s is %q; write a number, such as 10", node.Line, path, node.Value)
		}
		node.Tag, node.Value = "!!float", strconv.FormatFloat(number, 'f', -1, 64)
	}
	return nil
}

// goNames finds the fields of a Traffic in a message. It also matches quoted text and the keys of maps, so that those can be left as they are.
var goNames = regexp.MustCompile(`"(?:\\.|[^"\\])*"|\[[^\]]*\]|\b(?:Stable|Canaries|Sticky|Revision|Pin|CloneOf|Port|Percent|MatchPercent|Match|Mirror|RequestHeaders|ResponseHeaders|Exact|Prefix|Regex|Present)\b|\.[A-Z]\w*`)

// inFileTerms spells the fields in an error as the file does.
func inFileTerms(err error) string {
	wrong, ok := errors.AsType[*router.Error](err)
	if !ok || wrong.Field == "" || typeAt(reflect.TypeFor[router.Traffic](), lowerFirst(strings.FieldsFunc(wrong.Field+".", isSeparator)[0])) == nil {
		return err.Error()
	}
	spelled := *wrong
	spelled.Field = "traffic." + goNames.ReplaceAllStringFunc(wrong.Field, lowerFirst)
	spelled.Message = goNames.ReplaceAllStringFunc(wrong.Message, func(name string) string {
		if name[0] == '.' {
			return name // It is not in a path.
		}
		return lowerFirst(name)
	})
	return strings.Replace(err.Error(), wrong.Error(), spelled.Error(), 1)
}

func isSeparator(r rune) bool { return r == '.' || r == '[' }

func lowerFirst(name string) string {
	end := 1 + len(name) - len(strings.TrimPrefix(name, "."))
	return strings.ToLower(name[:end]) + name[end:]
}
