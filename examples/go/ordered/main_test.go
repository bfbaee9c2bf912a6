package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/millracetest"
)

func TestEachAccountIsBookedInOrder(t *testing.T) {
	var out strings.Builder
	if err := run(millracetest.Start(t).Addr(), &out); err != nil {
		t.Fatal(err)
	}
	booked := map[string]int{}
	for line := range strings.Lines(out.String()) {
		account, _, _ := strings.Cut(line, " ")
		booked[account]++
		if !strings.HasPrefix(line, fmt.Sprintf("%s %d,", account, booked[account])) {
			t.Fatalf("%q is out of order in:\n%s", line, &out)
		}
	}
	if len(booked) != len(accounts) {
		t.Errorf("the bookings are %v", booked)
	}
}
