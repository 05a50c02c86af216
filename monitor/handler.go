package monitor

import (
	"bytes"
	"encoding/json/v2"
	"net/http"
	"strings"
)

// ServeHTTP serves the status page at any path, or the same facts as JSON for the query format=json or a request
// that accepts application/json. It changes nothing. It shows keys and checks nobody's identity, so keep it private.
func (m *Monitor) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h := w.Header()
	if r.Method != http.MethodGet && r.Method != http.MethodHead {
		h.Set("Allow", "GET, HEAD")
		http.Error(w, "the monitor is read-only", http.StatusMethodNotAllowed)
		return
	}
	select {
	case <-m.stopped:
		http.Error(w, "the monitor is closed", http.StatusServiceUnavailable)
		return
	default:
	}

	var body bytes.Buffer
	var err error
	switch format := r.URL.Query().Get("format"); {
	case format == "json", format == "" && strings.Contains(r.Header.Get("Accept"), "application/json"):
		h.Set("Content-Type", "application/json")
		err = json.MarshalWrite(&body, m.status())
	case format == "html", format == "":
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Security-Policy", policy)
		err = page().Execute(&body, m.status())
	default:
		http.Error(w, "format must be html or json", http.StatusBadRequest)
		return
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	h.Set("Cache-Control", "no-store")
	h.Set("X-Content-Type-Options", "nosniff")
	_, _ = body.WriteTo(w) // it fails only if the client has left
}
