package codec

import "fmt"

// A fault says what is wrong with which field. Its text goes to logs, so it
// leaves out the messages of other code, which may quote the value.
type fault struct {
	path   string
	reason string
	cause  error
}

func faultf(format string, args ...any) *fault {
	return &fault{reason: fmt.Sprintf(format, args...)}
}

// in puts a step in front of the path, as the fault travels up to the root.
func (f *fault) in(step string) *fault {
	const maxPath = 200
	if f.path = step + f.path; len(f.path) > maxPath {
		f.path = f.path[:maxPath] + "..."
	}
	return f
}

func (f *fault) at(index int) *fault { return f.in(fmt.Sprintf("[%d]", index)) }

func (f *fault) Error() string { return f.path + ": " + f.reason }

func (f *fault) Unwrap() error { return f.cause }

// try runs the user's code, and turns its error or panic into a fault.
func try(name string, call func() error) (f *fault) {
	defer func() {
		if r := recover(); r != nil {
			f = faultf("%s panicked with a %T", name, r)
		}
	}()
	if err := call(); err != nil {
		f = faultf("%s failed with a %T", name, err)
		f.cause = err
	}
	return f
}
