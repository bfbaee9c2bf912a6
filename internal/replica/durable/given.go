package durable

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
)

// givenName holds a member's record of its flags and files. Like its Identity, that is never copied.
const givenName = "GIVEN"

// WriteGiven replaces that record.
func (s *State) WriteGiven(record []byte) error {
	return s.folder.replaceFile(givenName, binary.BigEndian.AppendUint32(slices.Clip(record), crc32.ChecksumIEEE(record)))
}

// ReadGiven returns the record, or nil if there is none.
func (s *State) ReadGiven() ([]byte, error) {
	content, err := s.folder.readFile(givenName)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	end := len(content) - crc32.Size
	if end < 0 || binary.BigEndian.Uint32(content[end:]) != crc32.ChecksumIEEE(content[:end]) {
		return nil, fmt.Errorf("%s is damaged", s.folder.path(givenName))
	}
	return content[:end], nil
}
