package routing

import (
	"encoding/json"
	"errors"
	"reflect"
	"strings"
	"unicode"

	strictjson "sigs.k8s.io/json"

	"github.com/trafficshift/trafficshift/router"
)

// Decode reads JSON into a Spec, or into a host's own struct that embeds one. A field that is unknown,
// repeated, in the wrong case or of the wrong type is a router.ErrInvalid that names it. It does not validate.
func Decode[T any](data []byte) (T, error) {
	var value, none T
	problems, err := strictjson.UnmarshalStrict(data, &value)
	if wrongType := (*json.UnmarshalTypeError)(nil); errors.As(err, &wrongType) {
		return none, invalid(withoutEmbedded(wrongType.Field), "it must be %s, and is %s", describeType(wrongType.Type), describeValue(wrongType.Value))
	}
	if err != nil {
		return none, &router.Error{Kind: router.ErrInvalid, Cause: err}
	}
	if len(problems) == 0 {
		return value, nil
	}
	var field strictjson.FieldError
	ok := errors.As(problems[0], &field)
	switch {
	case !ok:
		return none, &router.Error{Kind: router.ErrInvalid, Cause: problems[0]}
	case strings.HasPrefix(field.Error(), "duplicate"):
		return none, invalid(field.FieldPath(), "it is given twice")
	}
	return none, invalid(field.FieldPath(), "there is no such field")
}

// withoutEmbedded drops the names of embedded Go types from a path, since the user wrote none of them.
func withoutEmbedded(path string) string {
	var kept []string
	for name := range strings.SplitSeq(path, ".") {
		if name != "" && !unicode.IsUpper(rune(name[0])) {
			kept = append(kept, name)
		}
	}
	return strings.Join(kept, ".")
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Slice:
		return "a list"
	case reflect.Struct, reflect.Map:
		return "a mapping"
	case reflect.Float32, reflect.Float64:
		return "a number"
	}
	return "a whole number"
}

func describeValue(value string) string {
	switch value {
	case "array":
		return "a list"
	case "object":
		return "a mapping"
	case "bool":
		return "true or false"
	case "string", "number":
		return "a " + value
	}
	return strings.TrimPrefix(value, "number ")
}
