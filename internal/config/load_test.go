package config

import (
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// inFolder writes files, given as name and content, into a new working directory.
func inFolder(t *testing.T, files ...string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for file := range slices.Chunk(files, 2) {
		if err := os.MkdirAll(filepath.Dir(file[0]), 0o755); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(file[0], []byte(file[1]), 0o640); err != nil {
			t.Fatal(err)
		}
	}
}

func mustLoad(t *testing.T, args ...string) *Config {
	t.Helper()
	c, err := Load(args, Texts{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestFile(t *testing.T) {
	for _, test := range []struct{ file, flags, name, want string }{
		{"# it's a comment\n\n \tPORT\t7000", "", "port", "7000"},
		{"\ufeffport 7000\r\ntimeout 1\r\n", "", "port", "7000"},
		{"\xff\xfeh\x00z\x00 \x007\x00", "", "hz", "7"},
		{"port 1\nport 2", "--port 3", "port", "3"},
		{`requirepass "a \"b\"\x00#"`, "", "requirepass", "a \"b\"\x00#"},
		{`requirepass 'it\'s \n'`, "", "requirepass", `it's \n`},
		{"requirepass caf\xe9", "", "requirepass", "caf\xe9"},
		{"maxmemory 2Gb", "", "maxmemory", "2147483648"},
		{"bind 127.0.0.2 -::1", "", "bind", "127.0.0.2 -::1"},
		{"port 9\ninclude conf.d/*.conf\ninclude none/*", "", "port", "2"},
		{"include conf.d/b.conf\ninclude conf.d/b.conf\nport 9", "", "port", "9"},
		{"dir conf.d\ninclude a.conf", "", "port", "1"},
		{"port 9", "--include conf.d/a.conf", "port", "1"},
		{"appendfsync everysec\nappendonly no", "", "appendfsync", "always"},
		{"appendonly NO\nappendfsync no", "", "appendfsync", "always"},
		{"appendonly yes\nappendfsync everysec", "", "appendfsync", "everysec"},
		{"appendonly no\nappendfsync everysec", "--appendonly yes", "appendfsync", "everysec"},
		{"appendonly no\nappendfsync everysec", "--appendfsync everysec", "appendfsync", "everysec"},
	} {
		inFolder(t, "main.conf", test.file, "conf.d/a.conf", "port 1", "conf.d/b.conf", "port 2", "conf.d/.c.conf", "junk")
		c := mustLoad(t, strings.Fields("main.conf "+test.flags)...)
		if got := c.Get(test.name)[0].Value; got != test.want {
			t.Errorf("%q %s: %s is %q, want %q", test.file, test.flags, test.name, got, test.want)
		}
	}
}

func TestRelativePathsStartAtDir(t *testing.T) {
	inFolder(t, "main.conf", "logfile server.log\ndir data")
	want, _ := filepath.Abs("data/server.log")
	if c := mustLoad(t, "main.conf"); c.LogFile != want || c.PidFile != "" {
		t.Errorf("logfile %q and pidfile %q, want %q and none", c.LogFile, c.PidFile, want)
	}
}

func TestBadFilesAreLocatedAndPasswordsAreNotShown(t *testing.T) {
	for file, want := range map[string]string{
		"\n# note\nprot 1":                `main.conf:3: unknown directive "prot"`,
		"requirepass=hunter2":             `main.conf:1: unknown directive "requirepass"`,
		"port 1\r\nrequirepass \"hunter2": "main.conf:2: unbalanced quotes",
		"requirepass hunter2 # mine":      "main.conf:1: requirepass: takes one value",
		"# note\rrequirepass hunter2":     "main.conf:1: a carriage return",
		"#\x00\n\x00":                     "main.conf:1: the line has a NUL",
		"maxmemory-policy allkeys-lru":    "main.conf:1: maxmemory-policy: Millrace never evicts",
		"tls-replication yes\nadvertise localhost:1\npeers localhost:1": "peers would not use TLS",
		"cluster-enabled yes":                "main.conf:1: cluster-enabled: a cluster is made with the directive shards, in place of this one",
		"loadmodule search.so":               "main.conf:1: loadmodule: modules",
		"rename-command hunter2":             "main.conf:1: rename-command: takes a command",
		"include missing.conf":               "missing.conf",
		"include bad.conf":                   "bad.conf:2: port: argument",
		"include loop.conf":                  "main.conf includes itself",
		strings.Repeat("include ok\n", 1001): "more than 1000 files",
		strings.Repeat("#", 4*MiB+1):         "too large",
	} {
		inFolder(t, "main.conf", file, "bad.conf", "\nport x", "loop.conf", "include m*.conf", "ok", "")
		_, err := Load([]string{"main.conf"}, Texts{})
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.40q: got %v, want an error with %q", file, err, want)
		}
	}
}

func TestTLSClusterRefusesPeersInPlainText(t *testing.T) {
	const both = "tls-cluster yes\nport 1\ntls-port 2\ntls-cert-file c\ntls-key-file k\ntls-auth-clients no\n"
	for file, refused := range map[string]bool{
		"tls-cluster no":               false,
		"tls-cluster yes":              true,
		both + "advertise localhost:1": true,
		both + "advertise localhost:2": false,
	} {
		inFolder(t, "main.conf", file)
		_, err := Load([]string{"main.conf"}, Texts{})
		if refused != (err != nil) || refused && !strings.Contains(err.Error(), "peers would not use TLS") {
			t.Errorf("%q: got %v", file, err)
		}
	}
}

func TestRewrite(t *testing.T) {
	const added = rewriteHeading + "\n"
	for _, test := range []struct {
		file, flags string
		set         Setting
		want        string
	}{
		{"# a\nTIMEOUT 1\n# b\ntimeout 2\n# c\nMaxMemory  1gb\n", "", Setting{"timeout", "3"}, "# a\n# b\ntimeout 3\n# c\nMaxMemory  1gb\n"},
		{"# a\nrequirepass b\n", "", Setting{"requirepass", ""}, "# a\n"},
		{"lua-time-limit 1\r\n", "", Setting{"lua-time-limit", "2"}, "busy-reply-threshold 2\r\n"},
		{"# a", "", Setting{"requirepass", "a\n\"b"}, "# a\n" + added + `requirepass "a\x0a\"b"` + "\n"},
		{"timeout 1\ninclude more.conf\n", "", Setting{"timeout", "0"}, "include more.conf\n" + added + "timeout 0\n"},
		{"", "--ephemeral --port 1 --user a on", Setting{"hz", "10"}, added + "port 1\nuser a on\n"},
		{"appendonly no\nappendfsync everysec\n", "", Setting{"hz", "10"}, "appendonly no\nappendfsync everysec\n"},
		{"appendonly no\nappendfsync everysec\n", "", Setting{"appendfsync", "everysec"}, "appendfsync everysec\n"},
	} {
		inFolder(t, "main.conf", test.file, "more.conf", "timeout 5")
		c := mustLoad(t, strings.Fields("main.conf "+test.flags)...)
		if err := c.Set(test.set); err != nil {
			t.Fatal(err)
		}
		for range 2 {
			err := c.Rewrite()
			if got, _ := os.ReadFile("main.conf"); err != nil || string(got) != test.want {
				t.Errorf("%q: got %q, %v; want %q", test.file, got, err, test.want)
			}
		}
	}
}

func TestRewriteKeepsLinkAndPermissions(t *testing.T) {
	inFolder(t, "real/main.conf", "timeout 1\n")
	if err := os.Symlink("real/main.conf", "link.conf"); err != nil {
		t.Skip(err)
	}
	before, _ := os.Stat("link.conf")
	if err := mustLoad(t, "link.conf", "--timeout", "2").Rewrite(); err != nil {
		t.Fatal(err)
	}
	after, _ := os.Stat("link.conf")
	files, _ := os.ReadDir("real")
	if timeout := mustLoad(t, "real/main.conf").Timeout; timeout != 2 || after.Mode() != before.Mode() || len(files) != 1 {
		t.Errorf("timeout %d, mode %v, files %v; want 2, %v and one file", timeout, after.Mode(), files, before.Mode())
	}
}

// FuzzFile checks that whatever loads can be written out, and loads to the same again.
func FuzzFile(f *testing.F) {
	for _, seed := range []string{
		"port 7000\r\n# note\r\nbind 127.0.0.1 -::1\r\n",
		`requirepass "a \"b\" \xff"` + "\nmasterauth 'it\\'s'\nlogfile \"\"\npidfile pid\ndir /data",
		"save 900 1\nsave \"\"\nappendonly no\nappendfsync everysec\nmaxmemory 1GB",
		"user ada on >\"p q\" ~* +@all\nclient-output-buffer-limit pubsub 1mb 1k 5\nslaveof localhost 1",
		"notify-keyspace-events KEA\ntls-protocols \"TLSv1.2\"\nsupervised auto",
		"port \"1",
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		load := func(text []byte) (*Config, error) {
			l := newLoader(Default())
			l.included = maxIncludes // so that no file is read
			err := l.applyText("fuzz.conf", text)
			l.finish()
			return l.config, err
		}
		c, err := load(text)
		if err != nil || c.Ephemeral {
			return
		}
		written, err := c.rewritten(nil)
		if err != nil {
			t.Fatal(err)
		}
		again, err := load(written)
		if err != nil || !slices.Equal(again.Get("*"), c.Get("*")) || !reflect.DeepEqual(again.Users, c.Users) {
			t.Errorf("%q was written as %q, which loads differently (%v)", text, written, err)
		}
	})
}
