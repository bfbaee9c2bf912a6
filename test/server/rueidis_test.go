package server

import (
	"testing"
	"time"

	"github.com/redis/rueidis"

	"github.com/millrace/millrace/test/internal/servers"
	"github.com/millrace/millrace/test/internal/wire"
)

func TestRueidisSeesItsCachedReadInvalidated(t *testing.T) {
	t.Parallel()
	addr := servers.InProcess(t)
	writer := wire.Connect(t, addr)
	client, err := rueidis.NewClient(rueidis.ClientOption{InitAddress: []string{addr}, PipelineMultiplex: -1})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	read := func() (value string, cached bool) {
		result := client.DoCache(t.Context(), client.B().Get().Key("price").Cache(), time.Hour)
		value, err := result.ToString()
		same(t, err, nil)
		return value, result.IsCacheHit()
	}

	writer.Must(t, "SET", "price", "10")
	read()
	if value, cached := read(); value != "10" || !cached {
		t.Fatalf("the second read gave %q (from the cache: %v)", value, cached)
	}
	writer.Must(t, "SET", "price", "12")
	same(t, wire.Poll(func() (bool, error) {
		value, _ := read()
		return value == "12", nil
	}), nil)
}
