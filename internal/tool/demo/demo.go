// Package demo plays a small shop against a server, so that its console has
// something to show: a group that keeps up, one that falls behind, one that
// nobody reads, and an order that no worker can handle. It is an ordinary client.
package demo

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/millrace/millrace/internal/tool/remote"
)

const (
	tick = 100 * time.Millisecond
	// poison is in an order that billing fails on, however often it tries.
	poison = `"currency":"???"`
)

var setUp = [][]string{
	{"XGROUP", "CREATE", "orders", "billing", "0", "MKSTREAM"},
	{"XGROUP", "CONFIG", "orders", "billing", "ACKWAIT", "1000", "BACKOFF", "1.5", "10000", "MAXDELIVER", "3"},
	{"XGROUP", "CREATE", "orders", "shipping", "0"},
	{"XGROUP", "CREATE", "emails", "senders", "0", "MKSTREAM"},
	{"XGROUP", "CREATE", "thumbnails", "resizers", "0", "MKSTREAM"},
	// The demo may be left running, so the streams are capped, read or not.
	{"XCFGSET", "orders", "MAXLEN", "50000", "DELREF"},
	{"XCFGSET", "emails", "MAXLEN", "5000", "DELREF"},
	{"XCFGSET", "thumbnails", "MAXLEN", "500", "DELREF"},
	{"XADD", "orders", "*", "type", "order.placed", "order", `{"id":1000,"customer":"mallory","total":-1,` + poison + `,"items":[]}`},
}

// Run keeps the shop going until ctx ends, or something fails.
func Run(ctx context.Context, address string) error {
	c, err := dial(ctx, address)
	for _, command := range setUp {
		if err == nil {
			_, err = c.Do(command...)
		}
	}
	if err == nil {
		err = runActors(ctx, address)
	}
	if ctx.Err() != nil {
		return nil //nolint:nilerr // stopping is what closed the connections
	}
	return err
}

// An actor takes its nth step.
type actor func(c *remote.Conn, n int) error

func runActors(ctx context.Context, address string) error {
	actors, ctx := errgroup.WithContext(ctx)
	for _, step := range []actor{
		produce,
		worker("orders", "billing", "billing-1", 8), worker("orders", "billing", "billing-2", 8),
		worker("orders", "shipping", "shipping-1", 4), // too slow
		worker("emails", "senders", "sender-1", 10),
	} {
		actors.Go(func() error {
			c, err := dial(ctx, address)
			for n, ticks := 0, time.Tick(tick); err == nil; n++ {
				<-ticks
				err = step(c, n)
			}
			return err
		})
	}
	return actors.Wait()
}

func produce(c *remote.Conn, n int) (err error) {
	add := func(key string, fields ...string) {
		if err == nil {
			_, err = c.Do(append([]string{"XADD", key, "*"}, fields...)...)
		}
	}
	customers := []string{"ada", "grace", "edsger", "barbara", "leslie"}
	for i := range int(6 + 3*math.Sin(float64(n)/35) + rand.Float64()) {
		id, customer := 1001+10*n+i, customers[rand.N(len(customers))]
		add("orders", "type", "order.placed", "order",
			fmt.Sprintf(`{"id":%d,"customer":%q,"total":%.2f,"currency":"EUR"}`, id, customer, 5+95*rand.Float64()))
		if i%3 == 0 {
			add("emails", "to", customer+"@example.com", "subject", fmt.Sprintf("Your order %d", id))
		}
	}
	if n%20 == 0 {
		add("thumbnails", "name", fmt.Sprintf("photo-%d.png", n/20), "image", "\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR\x00\x00\x00\x40\x00\x00\x00\x40\x08\x06")
	}
	return err
}

// worker acknowledges at each step what it read at the one before.
func worker(key, group, name string, batch int) actor {
	var done []string
	return func(c *remote.Conn, _ int) error {
		if len(done) > 0 {
			if _, err := c.Do(append([]string{"XACK", key, group}, done...)...); err != nil {
				return err
			}
		}
		done = done[:0]
		reply, err := c.Do("XREADGROUP", "GROUP", group, name, "COUNT", strconv.Itoa(batch), "STREAMS", key, ">")
		if err != nil || reply.Null {
			return err
		}
		for _, entry := range reply.Elements[0].Elements[1].Elements {
			id, fields := entry.Elements[0].Text, entry.Elements[1].Elements
			if group != "billing" || !strings.Contains(fields[len(fields)-1].Text, poison) {
				done = append(done, id)
			}
		}
		return nil
	}
}

// dial returns a connection that closes when ctx ends.
func dial(ctx context.Context, address string) (*remote.Conn, error) {
	c, err := remote.Server{Address: address}.Dial(ctx)
	if err == nil {
		context.AfterFunc(ctx, c.Close)
	}
	return c, err
}
