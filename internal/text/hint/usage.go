package hint

// A UsageError is a choice of agent, model, session, rule or setting that cannot be met.
// Trying again does not help: the person has to choose otherwise.
type UsageError struct{ Err error }

func (e *UsageError) Error() string { return e.Err.Error() }
func (e *UsageError) Unwrap() error { return e.Err }

// Usage marks err as a UsageError.
func Usage(err error) error { return &UsageError{Err: err} }
