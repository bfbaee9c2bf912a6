package rdb

import (
	"hash/crc64"
	"math/rand/v2"
	"testing"
)

func TestChecksumAgreesWithPackageCRC64AtEveryLengthAndSplit(t *testing.T) {
	data := make([]byte, 100)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	for end := range data {
		want := ^crc64.Update(^uint64(0), &jonesTables[0], data[:end])
		for split := range end {
			if got := checksum(checksum(0, data[:split]), data[split:end]); got != want {
				t.Fatalf("%d bytes split at %d: got %x, want %x", end, split, got, want)
			}
		}
	}
}
