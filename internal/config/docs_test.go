package config

import (
	"fmt"
	"strings"
	"testing"

	"github.com/millrace/millrace/internal/testkit/doctest"
)

func TestDocs(t *testing.T) {
	const page = "../../docs/configuration.md"

	var tables strings.Builder
	for _, topic := range Topics() {
		fmt.Fprintf(&tables, "### %s\n\n%s", topic.Title, doctest.Header("Directive", "Value", "Default", "CONFIG SET", "Meaning"))
		for _, d := range topic.Directives {
			live := boolean(&d.Live).get()
			if d.Shared {
				live = "cluster"
			}
			tables.WriteString(doctest.Row(doctest.Code(d.Names...), doctest.Code(d.Syntax), doctest.Code(d.Default), live, d.Help))
		}
		tables.WriteString("\n")
	}
	doctest.Check(t, page, "directives", tables.String())

	refused := []string{doctest.Header("Directive", "Accepted value", "Why others are refused")}
	for _, d := range describe(limitedDirectives()) {
		refused = append(refused, doctest.Row(doctest.Code(d.Names...), doctest.Code(d.Default), d.Help))
	}
	doctest.Check(t, page, "refused", strings.Join(refused, ""))

	var ignored []string
	for _, d := range describe(Default().inertDirectives()) {
		ignored = append(ignored, d.Names...)
	}
	doctest.Check(t, page, "ignored", doctest.Code(ignored...)+"\n")
}
