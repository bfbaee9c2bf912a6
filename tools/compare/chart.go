//go:build linux

package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// The chart has no background, so its colours are ones that show on both white and black.
const (
	inkColour     = "#768089"
	syncingColour = "#2f81f7"
	offColour     = "#d9822b"
)

// The chart's layout, in pixels.
const (
	chartWidth = 800
	plotLeft   = 290
	plotWidth  = 460
	plotTop    = 62
	rowHeight  = 36
	barHeight  = 13
)

// chart draws two bars for each row: Millrace's ratio to peers that sync, and to peers that keep nothing.
func chart(rows []queueRow) string {
	kinds := []struct{ mode, colour, legend string }{
		{always, syncingColour, "peers that sync too"},
		{off, offColour, "peers with persistence off"},
	}
	longest := 1.0
	for _, r := range rows {
		longest = max(longest, math.Ceil(r.ratio(millrace, always)), math.Ceil(r.ratio(millrace, off)))
	}
	x := func(ratio float64) int { return plotLeft + int(ratio/longest*plotWidth) }
	bottom := plotTop + len(rows)*rowHeight

	var svg drawing
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" viewBox="0 0 %[1]d %d" font-family="sans-serif" font-size="14" fill="%s">`+"\n",
		chartWidth, bottom+26, inkColour)
	svg.text(chartWidth/2, 18, `text-anchor="middle" font-weight="bold"`, "Millrace, syncing before every reply: its rate over the faster of Redis and Valkey")
	fmt.Fprintf(&svg, `<path d="M%d %dV%d" stroke="%s" stroke-dasharray="4 3"/>`+"\n", x(1), plotTop-6, bottom, inkColour)
	svg.text(x(1), bottom+18, `text-anchor="middle"`, "1x: as fast")
	for k, kind := range kinds {
		left := plotLeft + k*180
		svg.bar(left, 32, barHeight, kind.colour)
		svg.text(left+barHeight+6, 43, "", kind.legend)
		for i, r := range rows {
			ratio, top := r.ratio(millrace, kind.mode), plotTop+i*rowHeight+k*(barHeight+1)
			svg.bar(plotLeft, top, x(ratio)-plotLeft, kind.colour)
			// A label that would cross the line at 1x goes beyond it.
			svg.text(max(x(ratio), x(1))+5, top+barHeight-2, `font-size="12" font-weight="bold" fill="`+kind.colour+`"`, fmt.Sprintf("%.2fx", ratio))
		}
	}
	for i, r := range rows {
		svg.text(plotLeft-10, plotTop+i*rowHeight+barHeight+5, `text-anchor="end"`, r.work)
	}
	return svg.String() + "</svg>\n"
}

type drawing struct{ strings.Builder }

func (d *drawing) text(x, y int, attributes, text string) {
	fmt.Fprintf(d, `<text x="%d" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(text))
}

func (d *drawing) bar(x, y, width int, colour string) {
	fmt.Fprintf(d, `<rect x="%d" y="%d" width="%d" height="%d" fill="%s"/>`+"\n", x, y, width, barHeight, colour)
}
