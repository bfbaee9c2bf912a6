package text

import (
	"bytes"
	"math/rand/v2"
	"testing"

	"github.com/millrace/millrace/internal/testkit/checkpointtest"
)

func randomBytes(random *rand.Rand, n int) []byte {
	return bytes.Repeat([]byte{byte(random.IntN(3)), byte(random.IntN(3))}, n)[:n]
}

// randomSize favours the neighbourhood of page boundaries.
func randomSize(random *rand.Rand) int {
	return max(0, random.IntN(4)*random.IntN(2)*pageBytes+random.IntN(7)-3)
}

func TestMatchesModelAcrossCheckpoints(t *testing.T) {
	for seed := range uint64(20) {
		random := rand.New(rand.NewPCG(seed, 0))
		var store checkpointtest.Store
		var model []byte
		text := New()
		var twin Editor // the other side of the last Clone
		var twinModel []byte
		for step := range 300 {
			switch random.IntN(8) {
			case 6:
				twin, twinModel = text.Clone(), bytes.Clone(model)
			case 7:
				twin, twinModel = text, bytes.Clone(model)
				text, store = text.Clone(), checkpointtest.Store{}
			case 0:
				model = randomBytes(random, randomSize(random))
				text.Set(model)
			case 1, 2, 3:
				offset, patch := randomSize(random), randomBytes(random, randomSize(random))
				model = append(model, make([]byte, max(0, offset+len(patch)-len(model)))...)
				copy(model[offset:], patch)
				text.Overwrite(offset, patch)
			case 4:
				store.Save(text)
			case 5:
				store.Save(text)
				text = New()
				if err := store.Load(text); err != nil {
					t.Fatalf("seed %d, step %d: %v", seed, step, err)
				}
			}
			if !bytes.Equal(text.Bytes(), model) || twin.text != nil && !bytes.Equal(twin.Bytes(), twinModel) {
				t.Fatalf("seed %d, step %d: the string differs from the model", seed, step)
			}
		}
	}
}

func TestCheckpointWritesOnlyTheChangedPage(t *testing.T) {
	var store checkpointtest.Store
	text := New()
	text.Set(bytes.Repeat([]byte("x"), 100*pageBytes))
	store.Save(text)
	text.Overwrite(50*pageBytes, []byte("y"))
	if written := store.Save(text); written > pageBytes+32 {
		t.Errorf("changing a byte wrote %d", written)
	}
	text.Set([]byte("short"))
	store.Save(text)
	if len(store.Parts) != 0 {
		t.Errorf("a short string left %d parts", len(store.Parts))
	}
}

func TestMissingPageIsReported(t *testing.T) {
	for page := range 3 {
		var store checkpointtest.Store
		text := New()
		text.Set(make([]byte, 3*pageBytes))
		store.Save(text)
		store.Delete(pageKey(page))
		if store.Load(New()) == nil {
			t.Errorf("loaded without page %d", page)
		}
	}
}
