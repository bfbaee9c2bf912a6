package bench

import (
	"bufio"
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/redis/resp"
)

// stamped returns the arguments of n requests.
func stamped(t *testing.T, command string, p Params, n int) (requests [][]string) {
	t.Helper()
	c := (&Session{prefix: "p:"}).newLoad("", p).newClient()
	template := c.compile(command)
	for range n {
		c.send(&template)
	}
	in := bufio.NewReader(bytes.NewReader(c.out))
	for range n {
		request, err := resp.ReadReply(in)
		if err != nil {
			t.Fatal(err)
		}
		requests = append(requests, arguments(request))
	}
	return requests
}

func arguments(request resp.Reply) (args []string) {
	for _, element := range request.Elements {
		args = append(args, element.Text)
	}
	return args
}

func TestEntriesHaveTheirSizeAndDiffer(t *testing.T) {
	for _, size := range []int{entrySize, 4 << 10, 3 << 19} {
		payloads := map[string]bool{}
		for _, fields := range stamped(t, "{entry}", Params{Size: size}, 10) {
			if got := len(strings.Join(fields, "")); len(fields) != 8 || got != size || payloads[fields[7]] {
				t.Fatalf("size %d: %d bytes in %.60q", size, got, fields)
			}
			payloads[fields[7]] = true
		}
	}
}

func TestRandomItemsAreThoseThatSetupMakes(t *testing.T) {
	made, chosen := map[string]bool{}, map[string]bool{}
	for _, args := range stamped(t, "@k:{each} @k:{item}", Params{Items: 20}, 500) {
		made[args[0]], chosen[args[1]] = true, true
	}
	if len(made) != 20 || len(chosen) != 20 {
		t.Fatalf("%d made and %d chosen, want 20 of each", len(made), len(chosen))
	}
	for key := range chosen {
		if !made[key] || !strings.HasPrefix(key, "p:k:") {
			t.Errorf("%q was chosen but not made", key)
		}
	}
}

func TestShuffledIDsAreThoseThatSetupMakesEachOnce(t *testing.T) {
	p := Params{Items: 1000}
	made, shuffled := slices.Concat(stamped(t, "{id}", p, p.Items)...), slices.Concat(stamped(t, "{shuffled-id}", p, p.Items)...)
	if slices.IsSorted(shuffled) || !slices.Equal(slices.Sorted(slices.Values(shuffled)), made) {
		t.Errorf("made %q, shuffled %q", made, shuffled)
	}
}
