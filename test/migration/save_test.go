package migration

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/millrace/millrace/internal/testkit/must"
	"github.com/millrace/millrace/test/internal/servers"
)

const longAgo = "1000000000"

// startOnOldDump starts a server on a dump.rdb that was written longAgo, and that a backup job's group may read.
func startOnOldDump(t *testing.T) (server *servers.Process, dir string) {
	t.Parallel()
	dir = folderWith(t, "dump.rdb", snapshotOf("imported"))
	must.Succeed(t, os.Chmod(filepath.Join(dir, "dump.rdb"), 0o640))
	must.Succeed(t, os.Chtimes(filepath.Join(dir, "dump.rdb"), time.Time{}, time.Unix(1e9, 0)))
	return servers.Millrace(t, "--dir", dir), dir
}

// savedValue returns the key k of the folder's dump.rdb.
func savedValue(t *testing.T, dir string) string {
	return ask(t, servers.Millrace(t, "--dir", folderWith(t, "dump.rdb", string(read(t, dir, "dump.rdb")))), "GET k")
}

func keptFiles(t *testing.T, dir string) (contents []string) {
	paths, err := filepath.Glob(filepath.Join(dir, "*dump.rdb.*"))
	must.Succeed(t, err)
	for _, path := range paths {
		contents = append(contents, string(read(t, path)))
	}
	return contents
}

func TestSaveRefreshesTheDump(t *testing.T) {
	server, dir := startOnOldDump(t)
	put(t, dir, ".dump.rdb.12345", "left by a crash")
	for _, value := range []string{"one", "two"} {
		expect(t, ask(t, server, "SET k "+value, "SAVE"), "+OK\n+OK")
		expect(t, savedValue(t, dir), value)
		restart(server)
		expectNoWarning(t, server)
	}
	if kept := keptFiles(t, dir); len(kept) != 1 || kept[0] != snapshotOf("imported") {
		t.Errorf("beside the dump are %q", kept)
	}
	info, err := os.Stat(filepath.Join(dir, "dump.rdb"))
	must.Succeed(t, err)
	if info.Mode() != fs.FileMode(0o640) {
		t.Errorf("the dump has the mode %v", info.Mode())
	}
}

func TestLastSaveWaitsForTheDump(t *testing.T) {
	server, dir := startOnOldDump(t)
	ask(t, server, "SET k fresh", "BGREWRITEAOF")
	await(t, server, "INFO persistence", "aof_rewrite_in_progress:0")
	expect(t, ask(t, server, "LASTSAVE", "INFO persistence"), longAgo+"\n", "rdb_last_save_time:"+longAgo, "rdb_saves:0")
	expect(t, ask(t, server, "MULTI", "BGSAVE", "LASTSAVE", "INFO persistence", "EXEC"), ", "+longAgo+", ", "rdb_bgsave_in_progress:1")
	ask(t, server, "SET k fresher", "BGSAVE")
	await(t, server, "INFO persistence", "rdb_bgsave_in_progress:0")
	expect(t, savedValue(t, dir), "fresher")
	if got := ask(t, server, "LASTSAVE"); strings.Contains(got, longAgo) {
		t.Errorf("LASTSAVE is still %s", got)
	}
}

func TestAFailedSaveSaysSo(t *testing.T) {
	server, dir := startOnOldDump(t)
	path := filepath.Join(dir, "dump.rdb")
	must.Succeed(t, os.Remove(path))
	must.Succeed(t, os.Mkdir(path, 0o700))
	expect(t, ask(t, server, "SAVE", "LASTSAVE", "INFO persistence"), "-ERR", longAgo+"\n", "rdb_last_bgsave_status:err")
	must.Succeed(t, os.Remove(path))
	put(t, dir, "dump.rdb", "")
	expect(t, ask(t, server, "SAVE", "INFO persistence"), "+OK", "rdb_last_bgsave_status:ok")
	expect(t, savedValue(t, dir), "imported")
}

func TestSaveKeepsAFileThatWasNeverImported(t *testing.T) {
	server, dir := startOnOldDump(t)
	ask(t, server, "SAVE")
	restart(server)
	expectNoWarning(t, server)
	put(t, dir, "dump.rdb", snapshotOf("Redis ran again"))
	ask(t, server, "SAVE")
	expect(t, strings.Join(keptFiles(t, dir), ""), snapshotOf("imported"), snapshotOf("Redis ran again"))
}

func TestOnlySaveTouchesTheDump(t *testing.T) {
	server, dir := startOnOldDump(t)
	ask(t, server, "SET k changed", "BGREWRITEAOF")
	server.Stop()
	ask(t, servers.Millrace(t, "--dir", dir, "--ephemeral"), "SAVE")
	expect(t, ask(t, servers.Millrace(t, "--dir", dir, "--dbfilename", "absent.rdb"), "SAVE"), "+OK")
	names, err := os.ReadDir(dir)
	must.Succeed(t, err)
	if len(names) != 2 || string(read(t, dir, "dump.rdb")) != snapshotOf("imported") {
		t.Errorf("the folder has changed, and holds %v", names)
	}
}
