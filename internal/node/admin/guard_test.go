package admin

import (
	"net/http"
	"testing"
)

func TestOnlyLoopbackClientsAreLocal(t *testing.T) {
	for client, want := range map[string]bool{
		"127.0.0.1:1": true, "[::1]:1": true, "[::ffff:127.0.0.1]:1": true,
		"192.0.2.1:1": false, "[2001:db8::1]:1": false, "": false,
	} {
		if got := isLocal(&http.Request{Host: "localhost", RemoteAddr: client}); got != want {
			t.Errorf("%q: got %v, want %v", client, got, want)
		}
	}
}
