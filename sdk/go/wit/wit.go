// Package wit has Go's forms of the types that WIT has built in. The generated packages under host use them.
package wit

import "fmt"

// Unit is the half of a result that has no value.
type Unit struct{}

// Tuple2 is a pair, such as a label's name and its value.
type Tuple2[A, B any] struct {
	F0 A
	F1 B
}

// Tuple3 is three values that belong together.
type Tuple3[A, B, C any] struct {
	F0 A
	F1 B
	F2 C
}

// The values of an Option's Tag.
const (
	OptionNone = 0
	OptionSome = 1
)

// An Option holds a value or none. Its zero value holds none.
type Option[T any] struct {
	tag   uint8
	value T
}

// Some is an option that holds the value.
func Some[T any](value T) Option[T] { return Option[T]{OptionSome, value} }

// None is an option that holds no value.
func None[T any]() Option[T] { return Option[T]{} }

// Get returns the value, and whether there is one.
func (option Option[T]) Get() (T, bool) { return option.value, option.tag == OptionSome }

// Tag is OptionNone or OptionSome.
func (option Option[T]) Tag() uint8 { return option.tag }

// Some returns the value, or the zero value if there is none.
func (option Option[T]) Some() T { return option.value }

// The values of a Result's Tag.
const (
	ResultOk  = 0
	ResultErr = 1
)

// A Result holds what a function gave, or why it failed.
type Result[T, E any] struct {
	tag   uint8
	value T
	cause E
}

// Ok is the result of a function that worked.
func Ok[T, E any](value T) Result[T, E] { return Result[T, E]{tag: ResultOk, value: value} }

// Err is the result of a function that failed.
func Err[T, E any](cause E) Result[T, E] { return Result[T, E]{tag: ResultErr, cause: cause} }

// Get returns the value, or a Failure with the cause.
func (result Result[T, E]) Get() (T, error) {
	if result.tag == ResultErr {
		return result.value, Failure[E]{result.cause}
	}
	return result.value, nil
}

// Tag is ResultOk or ResultErr.
func (result Result[T, E]) Tag() uint8 { return result.tag }

// Ok returns the value, or the zero value after a failure.
func (result Result[T, E]) Ok() T { return result.value }

// Err returns the cause of a failure, or the zero value if there was none.
func (result Result[T, E]) Err() E { return result.cause }

// A Failure is the cause in a Result, as an error.
type Failure[E any] struct {
	Cause E
}

func (failure Failure[E]) Error() string { return fmt.Sprintf("%+v", failure.Cause) }
