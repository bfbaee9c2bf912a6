package durable

import (
	"errors"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/config"
	"github.com/millrace/millrace/internal/testkit/faultfs"
	"github.com/millrace/millrace/internal/testkit/must"
)

// importKey imports one key, whose name is also the fingerprint on record.
func importKey(disk *faultfs.Disk, key string) error {
	b, err := NewBuilder(disk, testDir, config.Default())
	if err != nil {
		return err
	}
	b.Keyspace().DB(0).CreateText([]byte(key)).Set([]byte("v"))
	return errors.Join(b.Finish(Origin{Provisional: true, Known: []string{key}}), b.Close())
}

// crashesDuring returns what a power cut before each operation of work would leave.
func crashesDuring(disk *faultfs.Disk, work func()) (crashed []*faultfs.Disk) {
	var mutex sync.Mutex
	rng := rand.New(rand.NewPCG(1, 2))
	disk.Intercept(func(faultfs.Op) error {
		mutex.Lock()
		defer mutex.Unlock()
		losses := faultfs.Losses()
		crashed = append(crashed, disk.Crash(losses[len(crashed)%len(losses)], rng))
		return nil
	})
	work()
	disk.Intercept(nil)
	mutex.Lock()
	defer mutex.Unlock()
	return append(crashed, disk.Crash(faultfs.Dropped, rng))
}

func originOf(disk *faultfs.Disk) Origin {
	return must.Get(LoadOrigin(disk, testDir, func(time.Time) []string { return nil }))
}

func TestACrashInASecondImportLeavesTheDataThatIsOnRecord(t *testing.T) {
	disk := faultfs.New()
	must.Succeed(t, importKey(disk, "first"))
	must.Succeed(t, must.Get(tryOpen(disk, testDir)).Close())
	for i, crashed := range crashesDuring(disk, func() { must.Succeed(t, importKey(disk, "second")) }) {
		origin := originOf(crashed)
		data := open(t, crashed, testDir).Keyspace()
		if !origin.Provisional || data.Keys() != len(origin.Known) || data.Keys() > 0 && !data.DB(0).PeekString(origin.Known[0]).Exists() {
			t.Fatalf("crash %d leaves %d keys and the origin %+v", i, data.Keys(), origin)
		}
	}
}

func TestNoCrashLeavesAWriteInAProvisionalFolder(t *testing.T) {
	disk := faultfs.New()
	must.Succeed(t, importKey(disk, "imported"))
	r := open(t, disk, testDir)
	crashes := crashesDuring(disk, func() {
		r.Keyspace().DB(0).CreateText([]byte("own")).Set([]byte("v"))
		r.Claim()
		must.Do(r.Commit())
	})
	for i, crashed := range crashes {
		if originOf(crashed).Provisional && open(t, crashed, testDir).Keyspace().Keys() > 1 {
			t.Fatalf("after crash %d an import could replace a write", i)
		}
	}
	if err := importKey(crashes[len(crashes)-1], "later"); !errors.Is(err, ErrInUse) {
		t.Fatalf("a later import gives %v", err)
	}
}
