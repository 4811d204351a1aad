package memory

// A Handle is the host's number for a resource, such as a compute session. No resource has the number 0.
type Handle struct {
	number int32
}

// MakeHandle wraps a number that the host has given.
func MakeHandle(number int32) *Handle {
	return &Handle{number}
}

// Use returns the number, for a call that borrows the resource.
func (handle *Handle) Use() int32 {
	if handle.number == 0 {
		panic("a resource is used after it was dropped")
	}
	return handle.number
}

// Take returns the number, for a call that takes the resource over.
func (handle *Handle) Take() int32 {
	handle.Use()
	return handle.TakeOrNil()
}

// TakeOrNil is like Take, but returns 0 if the resource has gone already.
func (handle *Handle) TakeOrNil() int32 {
	number := handle.number
	handle.number = 0
	return number
}

// Set gives back a number that was taken.
func (handle *Handle) Set(number int32) {
	handle.number = number
}
