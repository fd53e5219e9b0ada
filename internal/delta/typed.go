package delta

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// present is an object that means something even when empty: a set pointer, a message,
// the variant of a union.
type present map[string]any

// typedEqual is the verdict on typed values. The trees below only explain it.
func (c Comparer) typedEqual(a, b any) bool {
	return cmp.Equal(a, b,
		cmp.Exporter(func(reflect.Type) bool { return true }),
		cmpopts.EquateNaNs(),
		cmpopts.EquateEmpty(),
		cmp.FilterValues(func(a, b map[string]any) bool { return len(a)+len(b) > 0 },
			cmp.Comparer(func(a, b map[string]any) bool { return c.equal(a, b, "") })),
		cmp.FilterPath(func(path cmp.Path) bool {
			t := path.Last().Type()
			return t != nil && t.Kind() == reflect.Func
		}, cmp.Comparer(func(a, b any) bool { // to cmp, a function differs even from its copy
			return reflect.ValueOf(a).Pointer() == reflect.ValueOf(b).Pointer()
		})),
		cmp.FilterPath(func(path cmp.Path) bool {
			t := path.Last().Type()
			return t != nil && isMessage(t)
		}, cmp.Comparer(func(a, b any) bool {
			x, _ := asMessage(addressable(reflect.ValueOf(a)))
			y, _ := asMessage(addressable(reflect.ValueOf(b)))
			return proto.Equal(x, y)
		})),
		cmp.FilterPath(func(path cmp.Path) bool { return holdsRawJSON(path.Last().Type()) }, cmp.Comparer(func(a, b any) bool {
			x, y := decodedJSON(a), decodedJSON(b)
			return reflect.DeepEqual(a, b) || x != nil && Comparer{}.equal(x, y, "")
		})),
	)
}

// holdsRawJSON is true of json.RawMessage, and of a struct that encodes itself from a field Raw, as Kubernetes' RawExtension and JSON do.
func holdsRawJSON(t reflect.Type) bool {
	if t == nil || t.Kind() != reflect.Struct {
		return t == reflect.TypeFor[json.RawMessage]()
	}
	raw, has := t.FieldByName("Raw")
	return has && len(raw.Index) == 1 && t.Implements(reflect.TypeFor[json.Marshaler]())
}

// decodedJSON returns nil for a value that does not encode.
func decodedJSON(value any) (decoded any) {
	data, _ := json.Marshal(value)
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	_ = decoder.Decode(&decoded)
	return decoded
}

// toTree shows a typed value as JSON would, but keeps the variant of a union.
func toTree(value reflect.Value, depth int) any {
	depth = deeper(depth)
	switch value.Kind() {
	case reflect.Invalid:
		return nil
	case reflect.Interface:
		inner := toTree(value.Elem(), depth)
		if value.IsNil() || value.NumMethod() == 0 {
			return inner
		}
		variant := value.Elem().Type().String()
		return present{variant[strings.LastIndex(variant, ".")+1:]: inner}
	case reflect.Pointer:
		inner := toTree(value.Elem(), depth)
		if object, ok := inner.(map[string]any); ok {
			return present(object)
		}
		return inner
	case reflect.Struct:
		return structToTree(addressable(value), depth)
	case reflect.Map:
		if value.IsNil() {
			return map[string]any(nil)
		}
		out := make(map[string]any, value.Len())
		for key, item := range value.Seq2() {
			out[fmt.Sprint(key.Interface())] = toTree(item, depth)
		}
		return out
	case reflect.Slice, reflect.Array:
		if value.Kind() == reflect.Slice && value.Type().Elem().Kind() == reflect.Uint8 && value.Len() > 0 {
			return bytesToTree(value)
		}
		out := make([]any, value.Len())
		for i := range out {
			out[i] = toTree(value.Index(i), depth)
		}
		return out
	case reflect.String:
		return value.String()
	case reflect.Bool:
		return value.Bool()
	case reflect.Float32:
		// JSON spells a float32 0.1 as 0.1, and widening it would not.
		n, _ := strconv.ParseFloat(strconv.FormatFloat(value.Float(), 'g', -1, 32), 64)
		return n
	}
	switch {
	case value.CanInt():
		return value.Int()
	case value.CanUint() && value.Uint() <= math.MaxInt64:
		return int64(value.Uint())
	case value.CanUint():
		return value.Uint()
	case value.CanFloat():
		return value.Float()
	}
	return fmt.Sprint(value.Interface())
}

func bytesToTree(value reflect.Value) any {
	var decoded any
	if value.Type() == reflect.TypeFor[json.RawMessage]() && json.Unmarshal(value.Bytes(), &decoded) == nil {
		return decoded
	}
	return base64.StdEncoding.EncodeToString(value.Bytes())
}

func structToTree(value reflect.Value, depth int) any {
	var encoded []byte
	var err error
	if message, ok := asMessage(value); ok {
		encoded, err = protojson.Marshal(message)
	} else if marshaler, ok := value.Addr().Interface().(json.Marshaler); ok {
		encoded, err = marshaler.MarshalJSON()
	}
	var decoded any
	if err == nil && json.Unmarshal(encoded, &decoded) == nil {
		return decoded
	}
	out := map[string]any{}
	addFields(out, value, depth)
	return out
}

func addFields(out map[string]any, value reflect.Value, depth int) {
	for i := range value.NumField() {
		field := value.Type().Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			addFields(out, value.Field(i), depth)
		case !field.IsExported() || value.Field(i).IsZero():
		case name == "" || name == "-":
			out[field.Name] = toTree(value.Field(i), depth)
		default:
			out[name] = toTree(value.Field(i), depth)
		}
	}
}
