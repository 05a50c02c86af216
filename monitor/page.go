package monitor

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"strconv"
	"strings"
	"sync"
	"time"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// policy lets the page run its own style and script, and ask for nothing but itself.
var policy = fmt.Sprintf(
	"default-src 'none'; style-src %s; script-src %s; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
	digest(pageCSS), digest(pageJS))

func digest(source string) string {
	sum := sha256.Sum256([]byte(source))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

var page = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(template.FuncMap{
		"style":   func() template.CSS { return template.CSS(pageCSS) },
		"script":  func() template.JS { return template.JS(pageJS) },
		"chart":   newChart,
		"clock":   func(t time.Time) string { return t.UTC().Format(time.TimeOnly) },
		"percent": func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) },
		"number":  number,
		"shorten": shorten,
		"label":   func(outcome string) string { return outcomeLabels[outcome] },
	}).Parse(pageHTML))
})

var outcomeLabels = map[string]string{
	"local_hit": "Local hit", "redis_hit": "Redis hit", "null_hit": "Cached not-found", "rejected": "Rejected by guard",
	"blocked": "Blocked", "loaded": "Fetched", "absent": "Fetched, no row", "stale": "Served stale", "failed": "Failed",
	"bypassed": "Bypassed",
}

// number writes a count or a rate with separators, and with a decimal only if it is small.
func number(n any) string {
	text := fmt.Sprint(n)
	if f, ok := n.(float64); ok {
		if text = strconv.FormatFloat(f, 'f', 0, 64); f < 10 {
			return strings.TrimSuffix(strconv.FormatFloat(f, 'f', 1, 64), ".0")
		}
	}
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

// shorten cuts a long key's text. The JSON has all of it.
func shorten(text string) string {
	if short := fmt.Sprintf("%.100s", text); short != text {
		return short + "…"
	}
	return text
}
