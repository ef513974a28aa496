// Package types has the generic types of the plugin interface.
package types

// Unit is the value of a result that carries none.
type Unit struct{}

// Tuple2 is a pair.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

// The tags of an Option.
const (
	OptionNone uint8 = iota
	OptionSome
)

// Option is a value that may be missing. The zero Option is None.
type Option[T any] struct {
	tag   uint8
	value T
}

// Some makes an Option that has a value.
func Some[T any](value T) Option[T] { return Option[T]{OptionSome, value} }

// None makes an Option that has no value.
func None[T any]() Option[T] { return Option[T]{} }

// Tag is OptionNone or OptionSome.
func (o Option[T]) Tag() uint8 { return o.tag }

// IsNone reports whether the value is missing.
func (o Option[T]) IsNone() bool { return o.tag == OptionNone }

// Some returns the value, and panics if there is none.
func (o Option[T]) Some() T {
	if o.IsNone() {
		panic("the option has no value")
	}
	return o.value
}

// The tags of a Result.
const (
	ResultOk uint8 = iota
	ResultErr
)

// Result is a value or an error.
type Result[T, E any] struct {
	tag   uint8
	value T
	err   E
}

// Ok makes a Result that is a value.
func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{tag: ResultOk, value: value} }

// Err makes a Result that is an error.
func Err[T, E any](err E) Result[T, E] { return Result[T, E]{tag: ResultErr, err: err} }

// Tag is ResultOk or ResultErr.
func (r Result[T, E]) Tag() uint8 { return r.tag }

// IsErr reports whether the result is an error.
func (r Result[T, E]) IsErr() bool { return r.tag == ResultErr }

// Ok returns the value, and panics if the result is an error.
func (r Result[T, E]) Ok() T {
	if r.IsErr() {
		panic("the result is an error")
	}
	return r.value
}

// Err returns the error, and panics if the result is a value.
func (r Result[T, E]) Err() E {
	if !r.IsErr() {
		panic("the result is not an error")
	}
	return r.err
}
