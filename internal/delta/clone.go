package delta

import (
	"reflect"

	"google.golang.org/protobuf/proto"
)

// Clone returns a deep copy of value. Unexported fields are copied only as deep as the
// type's own DeepCopy method, or an assignment, copies them.
func Clone[T any](value T) (out T, err error) {
	defer recoverInto(&err)
	cloneInto(reflect.ValueOf(&out).Elem(), reflect.ValueOf(&value).Elem(), 0)
	return out, nil
}

func cloneInto(to, from reflect.Value, depth int) {
	depth = deeper(depth)
	switch from.Kind() {
	case reflect.Pointer:
		if !from.IsNil() {
			pointer := reflect.New(from.Type().Elem())
			cloneInto(pointer.Elem(), from.Elem(), depth)
			to.Set(pointer)
		}
	case reflect.Interface:
		if !from.IsNil() {
			to.Set(cloned(from.Elem(), depth))
		}
	case reflect.Slice:
		if !from.IsNil() {
			to.Set(reflect.MakeSlice(from.Type(), from.Len(), from.Len()))
			cloneItems(to, from, depth)
		}
	case reflect.Array:
		cloneItems(to, from, depth)
	case reflect.Map:
		if !from.IsNil() {
			to.Set(reflect.MakeMapWithSize(from.Type(), from.Len()))
			for key, item := range from.Seq2() {
				to.SetMapIndex(key, cloned(item, depth))
			}
		}
	case reflect.Struct:
		cloneStruct(to, addressable(from), depth)
	default:
		to.Set(from)
	}
}

func cloned(from reflect.Value, depth int) reflect.Value {
	to := reflect.New(from.Type()).Elem()
	cloneInto(to, from, depth)
	return to
}

func cloneItems(to, from reflect.Value, depth int) {
	for i := range from.Len() {
		cloneInto(to.Index(i), from.Index(i), depth)
	}
}

func cloneStruct(to, from reflect.Value, depth int) {
	if message, ok := asMessage(from); ok {
		to.SetZero()
		target, _ := asMessage(to)
		proto.Merge(target, message)
		return
	}
	if own := from.MethodByName("DeepCopy"); own.IsValid() && own.Type() == reflect.FuncOf(nil, []reflect.Type{from.Type()}, false) {
		to.Set(own.Call(nil)[0]) // resource.Quantity hides a pointer
		return
	}
	to.Set(from)
	cloneFields(to, from, depth)
}

func cloneFields(to, from reflect.Value, depth int) {
	for i := range from.NumField() {
		switch field := from.Type().Field(i); {
		case field.IsExported():
			cloneInto(to.Field(i), from.Field(i), depth)
		case field.Anonymous && field.Type.Kind() == reflect.Struct:
			cloneFields(to.Field(i), from.Field(i), depth)
		}
	}
}

func addressable(value reflect.Value) reflect.Value {
	if value.CanAddr() {
		return value
	}
	out := reflect.New(value.Type()).Elem()
	out.Set(value)
	return out
}

func asMessage(structure reflect.Value) (proto.Message, bool) {
	if !isMessage(structure.Type()) {
		return nil, false
	}
	message, ok := structure.Addr().Interface().(proto.Message)
	return message, ok
}

// isMessage is false for a struct that only embeds a message, and so has its methods.
func isMessage(t reflect.Type) bool {
	message := reflect.TypeFor[proto.Message]()
	if t.Kind() != reflect.Struct || !reflect.PointerTo(t).Implements(message) {
		return false
	}
	for i := range t.NumField() {
		field := t.Field(i)
		if field.Anonymous && (field.Type.Implements(message) || reflect.PointerTo(field.Type).Implements(message)) {
			return false
		}
	}
	return true
}
