package console

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"dunnage.dev/dunnage/internal/sandbox/sandboxtest"
)

// browser is one tab of a headless Chromium. An exception or a breach of the content security policy fails the test.
type browser struct {
	*scene
	ctx context.Context
}

func chromium(t *testing.T) string {
	if named := os.Getenv("DUNNAGE_CHROMIUM"); named != "" {
		return named
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	const why = "the console's browser tests are skipped: Chromium is not on PATH, and DUNNAGE_CHROMIUM names none"
	// go test shows nothing of a package that passes, unless it goes to the terminal itself.
	if terminal, err := os.OpenFile("/dev/tty", os.O_WRONLY, 0); err == nil {
		fmt.Fprintln(terminal, why)
		terminal.Close()
	}
	t.Skip(why)
	return ""
}

// inBrowser runs tests in one Chromium. They take turns, since only the tab in front is kept up to date.
func inBrowser(t *testing.T, tests map[string]func(*browser)) {
	newTab := startChromium(t)
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { test(newTab(t)) })
	}
}

// startChromium returns a function that opens a tab on a new scene.
func startChromium(t *testing.T) func(*testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium(t)), chromedp.DisableGPU, chromedp.WindowSize(1280, 800),
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	allocator, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	first, closeBrowser := chromedp.NewContext(allocator)
	t.Cleanup(closeBrowser)
	if err := chromedp.Do(first); err != nil {
		t.Fatal(err)
	}
	return func(t *testing.T) *browser {
		s := newScene(t)
		tab, closeTab := chromedp.NewContext(first)
		messages, done := chromedp.Console(tab), make(chan struct{})
		go func() {
			defer close(done)
			for message, err := range messages {
				if err != nil {
					return
				}
				if message.IsException() || message.Source == "security" {
					t.Error(message)
				}
			}
		}()
		ctx, cancel := context.WithTimeout(tab, 5*time.Minute)
		t.Cleanup(func() { cancel(); closeTab(); <-done })
		return &browser{s, ctx}
	}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.check(chromedp.Do(b.ctx, steps...))
}

// open returns once the page is live.
func (b *browser) open(path string) {
	b.Helper()
	b.do(chromedp.Navigate(b.url + b.expand(path)))
	b.shows("#live", "Live")
}

// holds waits until an expression is true.
func (b *browser) holds(expression string) {
	b.Helper()
	sandboxtest.Eventually(b, func() error {
		ok, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+b.expand(expression)+")"))
		if !ok {
			return cmp.Or(err, fmt.Errorf("%s is false", expression))
		}
		return nil
	})
}

// shows is await for the text of an element. It asks the server for nothing.
func (b *browser) shows(selector string, texts ...string) {
	b.Helper()
	sandboxtest.Eventually(b, func() error {
		found, err := chromedp.Run(b.ctx, chromedp.Evaluate[[]string](
			fmt.Sprintf("[...document.querySelectorAll(%q)].slice(0, 1).map(element => element.textContent)", b.expand(selector))))
		if len(found) == 0 {
			return cmp.Or(err, fmt.Errorf("the page has no %s", selector))
		}
		return b.match(selector, found[0], texts)
	})
}

// follow activates a link by keyboard.
func (b *browser) follow(selector string) {
	b.Helper()
	b.holds(fmt.Sprintf("(window.old = true, document.querySelector(%q).focus(), document.activeElement.matches(%[1]q))", selector))
	b.do(chromedp.KeyEvent("\r"))
	b.holds("!window.old")
	b.shows("#live", "Live")
}

// types puts text into a field by keyboard, after what is there.
func (b *browser) types(id, text string) {
	b.Helper()
	b.holds(fmt.Sprintf("(document.getElementById(%q).focus(), true)", id))
	b.do(chromedp.KeyEvent(b.expand(text)))
}

// screenshot saves the page for a person to look at, wide and light, and narrow and dark, if DUNNAGE_SCREENSHOTS names a folder.
func (b *browser) screenshot(name string) {
	b.Helper()
	folder := os.Getenv("DUNNAGE_SCREENSHOTS")
	if folder == "" {
		return
	}
	for _, look := range []struct {
		theme string
		width int64
	}{{"dark", 390}, {"light", 1280}} {
		b.do(chromedp.EmulateViewport(look.width, 800))
		b.holds(fmt.Sprintf("document.documentElement.dataset.theme = %q", look.theme))
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		b.check(err)
		b.check(os.WriteFile(filepath.Join(folder, name+"-"+look.theme+".png"), picture, 0o600))
	}
}
