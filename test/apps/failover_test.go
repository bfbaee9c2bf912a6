package apps

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace/test/internal/servers"
)

const clusterPassword = "secret"

// A writer adds entries from the time it is started. It returns a function to call once
// the leader is dead, which lets it add 50 more and check all that were confirmed.
type writer func(t *testing.T, addresses []string) (finish func() error)

func TestClientsCarryOnAcrossAKilledLeader(t *testing.T) {
	if testing.Short() || *onRedis {
		t.Skip("starts other programs, and a Millrace cluster")
	}
	writers := map[string]writer{"go-redis": goRedisWriter, "ioredis": programWriter("failover.mjs"), "redis-py": programWriter("failover.py")}
	cluster := servers.StartCluster(t, clusterPassword)
	finishers := map[string]func() error{}
	for name, start := range writers {
		finishers[name+" through Sentinel"] = start(t, cluster.Sentinels)
		finishers[name+" through a follower"] = start(t, []string{cluster.Followers()[0].Addr()})
	}
	cluster.Leader().Kill()
	for name, finish := range finishers {
		if err := finish(); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func programWriter(name string) writer {
	return func(t *testing.T, addresses []string) func() error {
		cmd := program(t, name, append([]string{clusterPassword}, addresses...)...)
		cmd.Stderr = t.Output()
		input, _ := cmd.StdinPipe() // Start fails too if these do
		output, _ := cmd.StdoutPipe()
		if err := cmd.Start(); err != nil {
			t.Fatal(err)
		}
		lines := bufio.NewReader(output)
		if line, err := lines.ReadString('\n'); line != "ready\n" {
			t.Fatalf("%s began with %q (%v)", name, line, err)
		}
		return func() error {
			_ = input.Close()
			rest, _ := io.ReadAll(lines)
			if err := cmd.Wait(); err != nil || string(rest) != "ok\n" {
				return fmt.Errorf("it ended with %q: %w", rest, err)
			}
			return nil
		}
	}
}

func goRedisWriter(t *testing.T, addresses []string) func() error {
	options := &redis.UniversalOptions{Addrs: addresses, Password: clusterPassword, ReadTimeout: time.Minute}
	if len(addresses) > 1 {
		// The default retries end before any election does.
		options.MasterName, options.SentinelPassword, options.MaxRetries = "mymaster", clusterPassword, 50
	}
	client, key := redis.NewUniversalClient(options), fmt.Sprint("go-redis:", len(addresses))
	t.Cleanup(func() { _ = client.Close() })
	var confirmed []string
	add := func() error {
		id, err := client.XAdd(t.Context(), &redis.XAddArgs{Stream: key, Values: []string{"f", "v"}}).Result()
		confirmed = append(confirmed, id)
		return err
	}
	if err := add(); err != nil {
		t.Fatal(err)
	}
	killed, result := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		var err error
		for after := 0; after < 50 && err == nil; after += len(killed) {
			err = add()
		}
		result <- err
	}()
	return func() error {
		killed <- struct{}{}
		if err := <-result; err != nil {
			return err
		}
		stored, err := client.XRange(t.Context(), key, "-", "+").Result()
		ids := map[string]bool{}
		for _, entry := range stored {
			ids[entry.ID] = true
		}
		if lost := slices.DeleteFunc(confirmed, func(id string) bool { return ids[id] }); err == nil && len(lost) > 0 {
			return fmt.Errorf("lost %v", lost)
		}
		return err
	}
}
