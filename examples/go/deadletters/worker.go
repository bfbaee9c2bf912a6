package main

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// work is the worker that every Redis Streams tutorial has: read, handle,
// acknowledge. It knows nothing of retries or dead letters.
func work(ctx context.Context, client *redis.Client, name string, handle func(redis.XMessage)) error {
	for {
		streams, err := client.XReadGroup(ctx, &redis.XReadGroupArgs{
			Group: group, Consumer: name, Streams: []string{stream, ">"}, Count: 1,
		}).Result()
		if err != nil {
			return err
		}
		for _, message := range streams[0].Messages {
			handle(message)
			if err := client.XAck(ctx, stream, group, message.ID).Err(); err != nil {
				return err
			}
		}
	}
}
