package millrace_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/millrace/millrace"
)

func Example() {
	server, err := millrace.Start(millrace.Options{
		Ephemeral:  true,
		Directives: []millrace.Directive{{Name: "requirepass", Value: "sesame"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	ctx := context.Background()
	client := redis.NewClient(&redis.Options{Addr: server.Addr().String(), Password: "sesame"})
	defer client.Close()
	client.XGroupCreateMkStream(ctx, "orders", "pack", "$")
	client.XAdd(ctx, &redis.XAddArgs{Stream: "orders", Values: []string{"item", "book"}})
	read := client.XReadGroup(ctx, &redis.XReadGroupArgs{Group: "pack", Consumer: "ann", Streams: []string{"orders", ">"}})
	fmt.Println(read.Val()[0].Messages[0].Values)
	// Output: map[item:book]
}

// Data in a folder is there again at the next start.
func ExampleStart() {
	dir, err := os.MkdirTemp("", "queue")
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		server, err := millrace.Start(millrace.Options{Dir: dir})
		if err != nil {
			log.Fatal(err)
		}
		client := redis.NewClient(&redis.Options{Addr: server.Addr().String()})
		fmt.Println(client.Incr(context.Background(), "starts"))
		client.Close()
		if err := server.Close(); err != nil {
			log.Fatal(err)
		}
	}
	os.RemoveAll(dir)
	// Output:
	// incr starts: 1
	// incr starts: 2
}
