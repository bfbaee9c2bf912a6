package keyspace

import (
	"errors"
)

// Verify reads every stream entry, and names each key that is damaged. The
// other kinds were checked as they were loaded.
func (k *Keyspace) Verify() error {
	var faults []error
	for s := range k.streams() {
		if err := s.Verify(); err != nil {
			faults = append(faults, s.damaged(err))
		}
	}
	return errors.Join(faults...)
}
