package console

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/millrace/millrace/internal/tool/demo"
	"github.com/millrace/millrace/test/internal/wire"
)

var screenshots = flag.String("screenshots", "", "a folder in which to save pictures of the demo's console")

// A browser is a tab of headless Chromium. Its methods wait for what they need.
type browser struct {
	*testing.T
	ctx context.Context
}

func findChromium(t *testing.T) string {
	for _, name := range []string{os.Getenv("MILLRACE_BROWSER"), "chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const advice = "no Chromium: run scripts/install-tools chromium, or set MILLRACE_BROWSER"
	if os.Getenv("CI") != "" {
		t.Fatal(advice)
	}
	t.Skip(advice)
	return ""
}

func browse(t *testing.T, url string) browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(findChromium(t)), chromedp.WSURLReadTimeout(wire.Patience))
	for _, name := range []string{"disable-gpu", "disable-quic", "disable-background-networking", "disable-component-update", "disable-sync"} {
		options = append(options, chromedp.Flag(name, true))
	}
	options = append(options, chromedp.Flag("no-sandbox", os.Geteuid() == 0)) // it won't start as root otherwise
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx, chromedp.EmulateViewport(1320, 900), chromedp.Navigate(url)); err != nil {
		t.Fatal(err)
	}
	return browser{t, ctx}
}

// until evaluates a script until it is true.
func (b browser) until(format string, args ...any) {
	b.Helper()
	script := fmt.Sprintf(format, args...)
	if err := wire.Poll(func() (bool, error) { return chromedp.Run(b.ctx, chromedp.Evaluate[bool](script)) }); err != nil {
		page, _ := chromedp.Run(b.ctx, chromedp.Evaluate[string]("document.body.innerText"))
		b.Fatalf("%s: %v; the page says:\n%s", script, err, page)
	}
}

const findScript = `[...document.querySelectorAll(%q)].find(e => !e.disabled && e.textContent.includes(%q))`

func (b browser) see(selector, text string) {
	b.Helper()
	b.until("!!"+findScript, selector, text)
}

// press focuses a control and presses Enter, so that all of the test is by keyboard.
func (b browser) press(selector, text string) {
	b.Helper()
	b.until("(e => (e?.focus(), document.activeElement === e))("+findScript+")", selector, text)
	b.keys("\r")
}

func (b browser) keys(keys string) {
	b.Helper()
	if err := chromedp.Do(b.ctx, chromedp.KeyEvent(keys)); err != nil {
		b.Fatal(err)
	}
}

func (b browser) confirm(verb, outcome string) {
	b.Helper()
	b.press("#confirm", verb)
	b.see("#toast", outcome)
	b.until(`!document.querySelector("dialog")`)
}

func (b browser) seeNoMarkup() {
	b.Helper()
	b.until(`!window.injected && !document.querySelector("main :is(img, script, b)")`)
}

func TestOnCallFindsTheLaggingGroupAndRedrivesItsDeadLetter(t *testing.T) {
	t.Parallel()
	const (
		key     = `<img src=x onerror="injected=1">&é#`
		group   = `<b>slow</b>`
		payload = `</pre><script>injected=1</script>`
	)
	s := start(t, "requirepass", "secret")
	s.do("AUTH", "secret")
	s.do("XGROUP", "CREATE", "calm\xff", "idle", "0", "MKSTREAM")
	s.do("XGROUP", "CREATE", key, group, "0", "MKSTREAM")
	s.do("XGROUP", "CONFIG", key, group, "ACKWAIT", "600000", "MAXDELIVER", "3")
	s.do("XADD", key, "1", "html", payload, "json", `{"big":12345678901234567890,"tag":"<b>"}`, "binary", "\x00\xff<b>")
	for i := 2; i <= 40; i++ {
		s.do("XADD", key, fmt.Sprint(i), "n", fmt.Sprint("job ", i))
	}
	s.do("XREADGROUP", "GROUP", group, "<b>worker</b>", "COUNT", "3", "STREAMS", key, ">")
	s.do("XNACK", key, group, "FATAL", "IDS", "1", "1")

	b := browse(t, s.url)
	b.see("dialog", "Sign in to Millrace")
	b.keys("wrong\r")
	b.see("dialog", "WRONGPASS")
	b.keys(strings.Repeat("\b", 5) + "secret\r")
	b.see("tbody tr:first-child", group+key)
	b.seeNoMarkup()
	b.keys("j\r")
	b.see("h1", group)
	b.see("td", "<b>worker</b>")
	b.seeNoMarkup()

	b.press("button", "Acknowledge")
	b.confirm("Acknowledge", "Acknowledged 2-0")
	b.see("tbody tr:first-child code", "3-0")
	b.press("button", "Release")
	b.confirm("Release", "Released 3-0")
	b.see("td", "Released")

	b.press("a", "Open dead letters")
	b.see("h1", key+":"+group+":dead")
	b.see("pre", payload)
	b.see("pre", "{\n  \"big\": 12345678901234567890,\n")
	b.see("pre", "00 ff 3c 62 3e")
	b.seeNoMarkup()
	b.press("button", "Redrive all")
	b.see("dialog", "Redrive the oldest dead letter?")
	if s.do("XLEN", key+":"+group+":dead") != "1" {
		t.Error("the console redrove without asking")
	}
	b.confirm("Redrive", "Redrove 1 dead letter")
	b.see("main", "No dead letters")
	again := s.conn.Must(t, "XREADGROUP", "GROUP", group, "w", "COUNT", "2", "STREAMS", key, ">")
	if !strings.Contains(fmt.Sprint(again), payload) {
		t.Errorf("the group did not get the entry again, but %v", again)
	}

	b.keys("o")
	b.press("td:first-child a", key)
	b.see("pre", "job 40")
	b.keys("]")
	b.see("pre", payload)
	b.keys("o")
	b.press("td a", `calm\xff`)
	b.see("main", "No entries")
	s.do("XADD", "calm\xff", "1", "from", "elsewhere")
	b.see("pre", "elsewhere")
	b.press("button", "Add entry")
	b.keys("from\tthe console")
	b.confirm("Add", "Added")
	if got := s.do("XLEN", "calm\xff"); got != "2" {
		t.Errorf("the stream has %s entries, want 2", got)
	}
	b.keys("s")
	b.see("td", "Leader")
}

func TestScreenshots(t *testing.T) {
	if *screenshots == "" {
		t.Skip("give -screenshots a folder to take them")
	}
	s := start(t)
	b := browse(t, s.url)
	b.see("main", "No streams yet")
	b.photograph("empty")
	go func() { _ = demo.Run(t.Context(), s.running.Addr().String()) }() // a failure shows in the pictures
	time.Sleep(30 * time.Second)                                         // for the charts to fill
	b.see("td", "Falling behind")
	b.photograph("overview")
	for _, view := range []struct{ name, link, sign string }{
		{"group", "group?key=orders&name=billing", "billing-1"},
		{"stream", "stream?key=orders", "order.placed"},
		{"binary", "stream?key=thumbnails", "Binary"},
		{"servers", "servers", "Members"},
		{"dead", "dead?key=orders:billing:dead", "mallory"},
	} {
		b.until(`(location.hash = %q, true)`, "#/"+view.link)
		b.see("main", view.sign)
		b.photograph(view.name)
	}
	b.press("button", "Discard")
	b.photograph("dialog")
}

func (b browser) photograph(name string) {
	for _, theme := range []string{"light", "dark"} {
		b.until(`(document.documentElement.dataset.theme = %q, true)`, theme)
		png, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
		if err = errors.Join(err, os.WriteFile(filepath.Join(*screenshots, name+"-"+theme+".png"), png, 0o644)); err != nil {
			b.Fatal(err)
		}
	}
}
