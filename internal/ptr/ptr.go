// Package ptr stands in for new(expression), which Go 1.24 lacks.
package ptr

// To returns a pointer to a copy of a value.
func To[T any](value T) *T { return &value }
